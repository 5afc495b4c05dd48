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


class Passes(NamedTuple):
    """A row function as formulas of elements of `a` and `b`, so that blocks of a GPU can share a row."""

    height: Callable[..., Number]
    """``height(a, b)``, whose maximum over the row is `top`. A NaN is passed over."""
    terms: Callable[..., tuple[Number, Number, Number]]
    """``terms(a, b, top)``, whose totals over the row are `sums`."""
    value: Callable[..., Number]
    """``value(a, b, top, sums)``: the element of `y`."""


IN_PASSES: dict[Callable[..., None], Passes] = {}
"""The row functions that have that form too. The others have at most one block for a row."""
