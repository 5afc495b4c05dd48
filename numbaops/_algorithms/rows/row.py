"""The device-specific loop and reductions that a row function is given."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..._lang import Number


class Row(NamedTuple):
    positions: Callable[[int], Iterable[Any]]
    """``for j in row.positions(n)``: spans on the CPU, and this thread's indices on a GPU."""
    sum: Callable[[Number], Number]
    """The sum of a value over the row's lanes or threads. All threads must reach the call."""
    max: Callable[[Number], Number]
    """The maximum of a value over the row's lanes or threads. It may ignore a NaN."""
    zero: Number
    """A zero with the type of ``x[j]``, to start a sum from."""
