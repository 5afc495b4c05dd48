"""What a row function knows of the device that runs it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..._lang import Number


class Row(NamedTuple):
    positions: Callable[[int], Iterable[Any]]
    """``for j in row.positions(n)``: spans on the CPU, and this thread's indices on a GPU."""
    sum: Callable[[Number], Number]
    """Add up what each lane or thread holds. Every one of them must reach the call."""
    max: Callable[[Number], Number]
    """The largest of what each lane or thread holds. It may pass over a NaN."""
    zero: Number
    """The type of ``x[j]``, to start a sum from."""
