"""`glu` on a GPU, with `x` as ``(outer, 2, run)``."""

from ..._lang import Array
from ..._runtime.cuda import cuda, divide, grid_range, launch_flat
from .formulas import gated, gated_backward


@cuda.jit
def _glu(x: Array, y: Array) -> None:
    for item in grid_range(y.size):
        i, j = divide(item, y.shape[1])
        y[i, j] = gated(x[i, 0, j], x[i, 1, j])


@cuda.jit
def _glu_backward(grad: Array, x: Array, dx: Array) -> None:
    for item in grid_range(grad.size):
        i, j = divide(item, grad.shape[1])
        dx[i, 0, j], dx[i, 1, j] = gated_backward(grad[i, j], x[i, 0, j], x[i, 1, j])


def glu(x: Array, y: Array) -> None:
    launch_flat(_glu, y.size, x, y)


def glu_backward(grad: Array, x: Array, dx: Array) -> None:
    launch_flat(_glu_backward, grad.size, grad, x, dx)
