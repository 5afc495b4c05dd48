"""Run one function of a line of values along the middle axis of ``(outer, length, inner)`` arrays.

A line function is ``line(across, a, b, y)``: it reads the 1-D `a` and `b` (or None) with `lanes`,
and writes `y`. It reduces a vector with ``across(combine, vector)``. Along the last axis that
folds the lanes. Along another, the line is a strip of `LANES` columns, interleaved so that each
lane is a line of its own, and `across` leaves the lanes apart.
"""

from collections.abc import Callable
from typing import Any

from numba.core import types

from .host import LANES
from .jit.formula import Formula, Number, formula
from .jit.inline import compiled_as, inline
from .jit.kernel import kernel
from .jit.signatures import Array
from .jit.spans import lanes, span
from .jit.static import specialized
from .jit.system import scratch, view_as
from .jit.vectors import fold
from .shapes import ceil_div

TILE_ELEMENTS = 1 << 13  # an input's strips and the result's stay near the first-level cache


@formula
def _each_lane(combine: Formula, vector: Number) -> Number:
    return vector


@inline
def _to_strips(x: Array | None, outer: int, start: int, stop: int, strips: Array) -> None:
    if x is not None:
        for k in range(x.shape[1]):
            for j in lanes(start, stop):
                strips[(j.start - start) // LANES, span(k * LANES, LANES)] = x[outer, k, j]


@specialized
def _rows(line: Callable[..., None]) -> Any:
    @kernel
    def rows(lo: int, hi: int, a: Array, b: Array | None, y: Array) -> None:
        for i in range(lo, hi):
            line(fold, _flat(a, i), _flat(b, i), _flat(y, i))

    return rows


def _flat(x: Array | None, i: int) -> Any:
    """``x[i, :, 0]`` where the last axis has length 1."""


@compiled_as(_flat)
def _compiled_flat(x: Any, i: Any) -> Any:
    return (lambda x, i: None) if x == types.none else (lambda x, i: view_as(x[i], (x.shape[1],)))


@specialized
def _columns(line: Callable[..., None]) -> Any:
    @kernel
    def columns(lo: int, hi: int, a: Array, b: Array | None, y: Array, width: int) -> None:
        _, length, inner = y.shape
        strips = scratch((3, width // LANES, length * LANES), y)
        for item in range(lo, hi):
            outer, start = item // ceil_div(inner, width), item % ceil_div(inner, width) * width
            stop = min(start + width, inner)
            _to_strips(a, outer, start, stop, strips[0])
            _to_strips(b, outer, start, stop, strips[1])
            for s in range(ceil_div(stop - start, LANES)):
                line(_each_lane, strips[0, s], _unless_absent(b, strips[1, s]), strips[2, s])
            for k in range(length):
                for j in lanes(start, stop):
                    y[outer, k, j] = strips[2, (j.start - start) // LANES, span(k * LANES, LANES)]

    return columns


@inline
def _unless_absent(x: Array | None, stand_in: Array) -> Any:
    return None if x is None else stand_in


@inline
def map_lines(line: Callable[..., None], cost: int, a: Array, b: Array | None, y: Array) -> None:
    """Run `line`, whose work is `cost` an element, along the middle axis of these 3-D arrays."""
    outer, length, inner = y.shape
    if inner == 1:
        _rows(line).over(outer, cost * (length + 4 * LANES), a, b, y)
    elif length > 0 and inner > 0:
        width = LANES * min(ceil_div(inner, LANES), ceil_div(TILE_ELEMENTS, length * LANES))
        _columns(line).over(outer * ceil_div(inner, width), cost * length * width, a, b, y, width)
