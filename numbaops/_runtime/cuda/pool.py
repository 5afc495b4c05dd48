"""GPU memory for results that no caller's library allocates.

A block that is dropped goes back to the list of its stream. Whatever takes it next is queued behind the work
that still uses it, so neither the host nor the driver is involved.
"""

import collections
import threading
from typing import Any

from .driver import Gpu, call

IDLE_SHARE = 0.25
"""Of a GPU's memory. When idle blocks exceed it, the next miss gives them all back."""

_LEAST = 512
_idle: dict[tuple[Any, int], list[int]] = collections.defaultdict(list)
_releasing = threading.Lock()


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
    home = _idle[place, size]
    try:
        return Block(home.pop(), home, place.keeper)
    except IndexError:
        return Block(_from_driver(size, place.gpu), home, place.keeper)


def _from_driver(size: int, gpu: Gpu) -> int:
    idle = sum(size * len(home) for (place, size), home in list(_idle.items()) if place.gpu is gpu)
    if idle > IDLE_SHARE * gpu.memory:
        release()
    with gpu:
        try:
            return int(call("cuMemAlloc", size))
        except MemoryError:
            release()
            return int(call("cuMemAlloc", size))


def release() -> None:
    """Give the idle blocks back to the driver."""
    with _releasing:
        for (place, _), home in list(_idle.items()):
            with place.gpu:
                while addresses := _popped(home):
                    call("cuCtxSynchronize")  # their stream may still use them
                    for address in addresses:
                        call("cuMemFree", address)


def _popped(home: list[int]) -> list[int]:
    """All that no other thread takes meanwhile."""
    found = []
    try:
        while True:
            found.append(home.pop())
    except IndexError:
        return found
