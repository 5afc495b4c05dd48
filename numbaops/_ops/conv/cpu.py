"""Convolution on the CPU: the choice of a path."""

from ..._core.cpu import Array, finish, inline, kernel, lanes, vector_sum, view_as
from ..._core.front import Shape, empty, fill, geometry
from . import direct, direct_weight
from .geometry import Window

DIRECT, DOTS, WINOGRAD = range(3)


@geometry
def _path(window: Window, weight: Shape, output: Shape) -> int:
    """The fastest path for a convolution with these shapes. `DOTS` differs only in the weight gradient."""
    return DOTS if weight[0] // window.groups < 12 else DIRECT


@inline
def _flattened(window: Window, x: Array, y: Array) -> tuple[Array, Array]:
    """Under a 1×1 window an image is one long row, which wastes no lanes at the ends of short ones."""
    if window.down[:3] == (1, 1, 0) and window.across[:3] == (1, 1, 0) and x.shape[2:] == y.shape[2:]:
        row = 1, x.shape[2] * x.shape[3]
        return x.reshape(x.shape[:2] + row), y.reshape(y.shape[:2] + row)
    return x, y


@inline
def _or_empty(bias: Array | None, like: Array) -> Array:
    """An absent bias as an empty one, which halves the kernels to compile."""
    if bias is None:
        return empty((0,), like)
    return bias


@inline
def convolve(window: Window, transposed: bool, x: Array, weight: Array, bias: Array | None, y: Array) -> None:
    """``y = bias + conv(x, weight)``, or the same with the transposed convolution."""
    if y.size == 0:
        return
    start = _or_empty(bias, x)
    source, target = _flattened(window, x, y)
    direct.convolve(window, transposed, source, weight, start, target)


@inline
def weight_gradient(window: Window, x: Array, grad: Array, dweight: Array) -> None:
    """The gradient of the weights of the convolution that maps `x` to the shape of `grad`."""
    if grad.size == 0 or dweight.size == 0:
        fill(dweight, 0.0)
        return
    path = _path(window, dweight.shape, grad.shape)
    source, target = _flattened(window, x, grad)
    direct_weight.weight_gradient(window, path == DOTS, source, target, dweight)


@kernel
def _bias_gradient(lo: int, hi: int, grad: Array, dbias: Array) -> None:
    batch, channels, height, width = grad.shape
    planes = view_as(grad, (batch, channels, height * width))
    for c in range(lo, hi):
        total = vector_sum(grad)
        for n in range(batch):
            for j in lanes(height * width):
                total += planes[n, c, j]
        dbias[c] = finish(total)


@inline
def bias_gradient(grad: Array, dbias: Array) -> None:
    _bias_gradient.over(dbias.size, grad.size // max(dbias.size, 1), grad, dbias)
