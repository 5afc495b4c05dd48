"""Recording what a function queues, so that later calls on arrays of the same layouts only replay it.

While a function is recorded nothing runs, and its arrays have no memory. One that needs their values raises
`NeedsValues`. A check of the input is the exception: it is assumed to pass, and the replay verifies that.
"""

import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any

from ..._compiler.errors import fail
from ..._lang.random import OpenSeed
from ..arena import fitted
from ..device_array import DeviceArray
from ..placeholders import NeedsValues
from .commands import Command
from .driver import check_not_captured, gpu_count, order
from .places import Place, place_of

ALIGNMENT = 256
_NOWHERE = 1 << 60  # where the memory of a recording's arrays pretends to start


class NeedsAddresses(NeedsValues):
    """A kernel finds its arrays through a table of their addresses, so only a `pinned` recording serves."""


class Operand:
    """Memory whose address each replay supplies. It is the `origin` of its views."""

    def __init__(self, address: int, size: int) -> None:
        self.address, self.size = address, size


recordings: dict[int, "Recording"] = {}
"""By thread."""


def recording() -> "Recording | None":
    return recordings.get(threading.get_ident()) if recordings else None


class Recording:
    def __init__(self, place: Place, pinned: bool = False) -> None:
        self.place, self.pinned = place, pinned
        """With `pinned`, the arrays are real, and the plan holds for those alone."""
        self.commands: list[Command] = []
        self.operands: list[Operand] = []
        """Those that the caller supplies. All others are temporaries."""
        self.streams: set[int] = set()
        self.held: list[Any] = []
        self.owner: Any = None
        """That of the first operand, which new arrays are allocated like."""
        self._end = _NOWHERE

    def run(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        recordings[threading.get_ident()] = self
        try:
            return function(*args, **keywords)
        finally:
            del recordings[threading.get_ident()]

    def given(self, x: DeviceArray) -> DeviceArray:
        """`x` as the next of the `operands`."""
        self.owner = self.owner if self.operands else x.owner
        self.operands.append(origin := Operand(x.address, x.nbytes))
        self.streams |= other_streams(self.place, [x])
        return DeviceArray(x.geometry, x.owner, x.stream, origin)

    def open_seed(self) -> OpenSeed:
        """The next of the `operands`, as a seed. A replay takes its value in the place of an address."""
        self.operands.append(Operand(0, 0))
        return OpenSeed(len(self.operands) - 1)

    def allocate(self, shape: tuple[int, ...], dtype: Any, size: int, owner: Any) -> DeviceArray:
        x = DeviceArray.at(self._end, shape, None, dtype, owner, self.place.stream)
        x.origin, self._end = Operand(self._end, size), self._end + size + -size % ALIGNMENT
        return x

    def add(self, command: Command, reaches: Collection[DeviceArray]) -> None:
        if reaches and not self.pinned:
            raise NeedsAddresses
        self.commands.append(command)
        own = [x for x in (*command.arrays.values(), *reaches) if x.origin is None]
        self.streams |= other_streams(self.place, own)
        self.held += own


def other_streams(place: Place, arrays: Collection[DeviceArray]) -> set[int]:
    """Those of the `arrays` that work at `place` must be ordered against."""
    if gpu_count() == 1:  # an optimizer has hundreds, which lie alike
        arrays = {(type(x.owner), x.stream): x for x in arrays if x.size}.values()
    places = [place_of(x) for x in arrays if x.size]
    for other in places:
        if other.gpu is not place.gpu:
            numbers = sorted([place.gpu.number, other.gpu.number])
            fail(ValueError, "arrays must be on one GPU, but these are on GPUs {} and {}", *numbers)
    return {other.stream for other in places} - {place.stream}


def in_order(place: Place, others: Collection[int], queue: Callable[..., Any], *args: Any) -> Any:
    """Call `queue` on the GPU of `place`. Its work is ordered both ways against the `others`."""
    with place.gpu:
        check_not_captured(place.stream)
        for other in others:
            order(other, place.stream)
        result = queue(*args)
        for other in others:
            order(place.stream, other)
    return result


class Plan:
    """A finished recording. A replay takes the addresses of its operands, and then of `scratch` bytes."""

    def __init__(self, recorded: Recording) -> None:
        self.place, self.streams, self.commands = recorded.place, recorded.streams, recorded.commands
        numbers = {operand: number for number, operand in enumerate(recorded.operands)}
        uses = [
            (position, word, x.origin, x.address - x.origin.address)
            for position, command in enumerate(self.commands)
            for word, x in command.arrays.items()
            if x.size and x.origin is not None and not recorded.pinned
        ]
        lives: dict[Operand, list[int]] = {}
        for position, _, origin, _ in uses:
            if origin not in numbers:
                lives.setdefault(origin, [position, position])[1] = position
        self.scratch, offsets = fitted(lives)
        self._moves = [
            (self.commands[position].words, word, numbers.get(origin, -1), offset + offsets.get(origin, 0))
            for position, word, origin, offset in uses
        ]
        self._moves += [
            (c.words, word, seed.operand, 0) for c in self.commands for word, seed in c.seeds.items()
        ]
        self._held = [x.owner for x in recorded.held]
        for command in self.commands:  # they would keep the caller's arrays alive
            command.arrays = {}
        self.obeys_guard = all(command.obeys_guard for command in self.commands)
        self._lock = threading.Lock()

    def load(self) -> None:
        for command in self.commands:
            command.load(self.place.gpu)

    def queue(self, addresses: Sequence[int], stream: int, guard: int = 0) -> bool:
        """False if a check failed. The GPU must be current."""
        gpu = self.place.gpu
        with self._lock:
            for words, word, operand, offset in self._moves:
                words[word] = addresses[operand] + offset
            for command in self.commands:
                if not command.queue(gpu, stream, guard):
                    return False
        return True
