"""GPU memory for results that no caller's library allocates.

A block that is dropped goes back to the list of its stream. Whatever takes it next is queued behind the work
that still uses it, so neither the host nor the driver is involved.
"""

import contextlib
import threading
from typing import Any

from .driver import call

IDLE_SHARE, MOST_LISTS = 0.25, 4096
"""When the idle blocks exceed this share of a GPU's memory, or there are more lists, a miss releases them."""

_LEAST = 512


class _Idle(list[int]):
    """The addresses of the idle blocks of one place and size."""

    total = 0
    """Those in use count too."""


_lists: dict[tuple[Any, int], _Idle] = {}
_changing = threading.RLock()


class Block:
    """The owner of the memory at `address`."""

    __slots__ = "address", "home", "stream"

    def __init__(self, address: int, home: list[int], stream: Any) -> None:
        self.address, self.home, self.stream = address, home, stream

    def __del__(self) -> None:
        self.home.append(self.address)


def take(size: int, place: Any) -> Block:
    """At most an eighth larger than `size`, so that similar sizes share their blocks."""
    if not size:
        return Block(0, [], place.keeper)
    size += -size % max(_LEAST, 1 << size.bit_length() >> 4)
    try:
        home = _lists[place, size]
        return Block(home.pop(), home, place.keeper)
    except LookupError:
        return _from_driver(size, place)


def _from_driver(size: int, place: Any) -> Block:
    with _changing, place.gpu:
        idle = sum(size * len(home) for (other, size), home in _lists.items() if other.gpu is place.gpu)
        if idle > IDLE_SHARE * place.gpu.memory or len(_lists) > MOST_LISTS:
            release()
        try:
            address = int(call("cuMemAlloc", size))
        except MemoryError:
            release()
            address = int(call("cuMemAlloc", size))
        home = _lists.setdefault((place, size), _Idle())
        home.total += 1
        return Block(address, home, place.keeper)


def release() -> None:
    """Give the idle blocks back to the driver, which waits for the work that uses them."""
    with _changing:
        for (place, size), home in list(_lists.items()):
            with place.gpu, contextlib.suppress(IndexError):  # another thread may take the last one
                while True:
                    call("cuMemFree", home.pop())
                    home.total -= 1
            if not home.total:
                del _lists[place, size]
