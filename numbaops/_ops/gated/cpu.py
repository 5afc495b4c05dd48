"""`glu` on the CPU, with `x` as ``(outer, 2, run)``. An item is a chunk of one run."""

from ..._lang import LANES, Array, inline, lanes
from ..._runtime import ceil_div, kernel
from .formulas import gated, gated_backward

CHUNK = 4096


@inline
def _chunk(item: int, run: int) -> tuple[int, int, int]:
    row, part = (item, 0) if run <= CHUNK else divmod(item, ceil_div(run, CHUNK))
    return row, part * CHUNK, min(run, part * CHUNK + CHUNK)


@kernel
def _glu(lo: int, hi: int, x: Array, y: Array) -> None:
    for item in range(lo, hi):
        i, start, stop = _chunk(item, y.shape[1])
        for j in lanes(start, stop):
            y[i, j] = gated(x[i, 0, j], x[i, 1, j])


@kernel
def _glu_backward(lo: int, hi: int, grad: Array, x: Array, dx: Array) -> None:
    for item in range(lo, hi):
        i, start, stop = _chunk(item, grad.shape[1])
        for j in lanes(start, stop):
            dx[i, 0, j], dx[i, 1, j] = gated_backward(grad[i, j], x[i, 0, j], x[i, 1, j])


@inline
def glu(x: Array, y: Array) -> None:
    _glu.over(len(y) * ceil_div(y.shape[1], CHUNK), 4 * (min(y.shape[1], CHUNK) + LANES), x, y)


@inline
def glu_backward(grad: Array, x: Array, dx: Array) -> None:
    outer, run = grad.shape
    _glu_backward.over(outer * ceil_div(run, CHUNK), 6 * (min(run, CHUNK) + LANES), grad, x, dx)
