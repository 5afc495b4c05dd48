"""Convolution on the CPU: the choice of a path."""

from ..._lang import Array, inline
from ..._runtime import Shape, ceil_div, fill, or_empty
from . import direct, direct_weight, unfolded, winograd
from .geometry import Axis, Window

DIRECT, DOTS, WINOGRAD, UNFOLDED = range(4)


@inline
def _is_plain_3(axis: Axis) -> bool:
    return axis.taps == 3 and axis.stride == 1 and axis.dilation == 1 and axis.padding <= 2


@inline(memoize=True)
def _path(window: Window, weight: Shape, output: Shape) -> int:
    """The fastest path for a convolution with these shapes. `DOTS` differs only in the weight gradient."""
    plain = window.groups == 1 and _is_plain_3(window.down) and _is_plain_3(window.across)
    tiles = output[0] * ceil_div(output[2], 4) * ceil_div(output[3], 4)
    # With fewer channels the transforms of the images dominate, and with fewer tiles that of the filters.
    if plain and min(weight[0], weight[1]) >= 16 and tiles >= 12 and min(output[2], output[3]) >= 3:
        return WINOGRAD
    pixels, wide = output[2] * output[3], min(weight[0], weight[1] * weight[2] * weight[3])
    if window.groups == 1 and wide >= 32 and ((pixels < 64 and output[0] > 1) or window.across.stride > 2):
        return UNFOLDED
    # Below this many filters per group, vectors that run along them would be mostly empty.
    return DOTS if weight[0] // window.groups < 12 else DIRECT


@inline
def _flattened(window: Window, x: Array, y: Array) -> tuple[Array, Array]:
    """Under a 1×1 window an image is one long row, which wastes no lanes at the ends of short ones."""
    if window.down[:3] == (1, 1, 0) and window.across[:3] == (1, 1, 0) and x.shape[2:] == y.shape[2:]:
        row = 1, x.shape[2] * x.shape[3]
        return x.reshape(x.shape[:2] + row), y.reshape(y.shape[:2] + row)
    return x, y


@inline
def convolve(window: Window, transposed: bool, x: Array, weight: Array, bias: Array | None, y: Array) -> None:
    """``y = bias + conv(x, weight)``, or the same with the transposed convolution."""
    if y.size == 0:
        return
    start, path = or_empty(bias, x), _path(window, weight.shape, x.shape if transposed else y.shape)
    if path == UNFOLDED:
        unfolded.convolve(window, transposed, x, weight, start, y)
    elif path != WINOGRAD or winograd.convolve(window, transposed, x, weight, start, y):
        source, target = _flattened(window, x, y)
        direct.convolve(window, transposed, source, weight, start, target)


@inline
def weight_gradient(window: Window, x: Array, grad: Array, dweight: Array) -> None:
    """The gradient of the weights of the convolution that maps `x` to the shape of `grad`."""
    if grad.size == 0 or dweight.size == 0:
        fill(dweight, 0.0)
        return
    path = _path(window, dweight.shape, grad.shape)
    if path == UNFOLDED:
        unfolded.weight_gradient(window, x, grad, dweight)
    elif path != WINOGRAD or winograd.weight_gradient(window, x, grad, dweight):
        source, target = _flattened(window, x, grad)
        direct_weight.weight_gradient(window, path == DOTS, source, target, dweight)
