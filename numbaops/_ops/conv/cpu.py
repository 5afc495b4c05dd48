"""Convolution on the CPU: the choice of a path."""

from ..._lang import Array, inline
from ..._runtime import Shape, ceil_div, fill, or_empty
from . import depthwise, direct, direct_tiles, direct_weight, unfolded, winograd
from .contrast import high_contrast_tiles
from .cpu_patches import fold, unfold  # noqa: F401
from .geometry import Axis, Window
from .winograd_transforms import Tiling

DIRECT, DOTS, WINOGRAD, UNFOLDED, DEPTHWISE = range(5)


@inline
def _is_plain_3(axis: Axis) -> bool:
    return axis.taps == 3 and axis.stride == 1 and axis.dilation == 1 and axis.padding <= 2


@inline(memoize=True)
def _path(window: Window, weight: Shape, image: Shape, output: Shape) -> int:
    """The fastest path for a convolution with these shapes. `DOTS` differs only in the weight gradient."""
    if depthwise.suits(window, weight, image, output):
        return DEPTHWISE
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
def _by_winograd(window: Window, transposed: bool, x: Array, weight: Array, bias: Array, y: Array) -> bool:
    """Winograd's path, then the direct path on tiles of high contrast. False if all of `y` needs that."""
    report = winograd.convolve(window, transposed, x, weight, bias, y)
    if report != winograd.HIGH_CONTRAST:
        return report == winograd.ACCURATE
    tiling = winograd.tiling_of(window, transposed, y.shape)
    tiles = high_contrast_tiles(x, tiling, y.shape)
    if 2 * tiles.size > len(x) * tiling.down * tiling.across:
        return False
    direct_tiles.convolve(tiling, tiles, transposed, x, weight, bias, y)
    return True


@inline
def _weight_gradient_by_winograd(window: Window, x: Array, grad: Array, dweight: Array) -> bool:
    """Whether Winograd's path was accurate. Every tile adds to every result, so all of them must be."""
    report = winograd.weight_gradient(window, x, grad, dweight)
    if report != winograd.HIGH_CONTRAST:
        return report == winograd.ACCURATE
    tiling = winograd.tiling_of(window, False, grad.shape)
    return (
        high_contrast_tiles(x, tiling, grad.shape).size == 0
        and high_contrast_tiles(grad, Tiling(tiling.down, tiling.across, 1, 1), grad.shape).size == 0
    )


@inline
def convolve(window: Window, transposed: bool, x: Array, weight: Array, bias: Array | None, y: Array) -> None:
    """``y = bias + conv(x, weight)``, or the same with the transposed convolution."""
    if y.size == 0:
        return
    image, output = (y.shape, x.shape) if transposed else (x.shape, y.shape)
    start, path = or_empty(bias, x), _path(window, weight.shape, image, output)
    if path == DEPTHWISE:
        depthwise.convolve(window, transposed, x, weight, start, y)
    elif path == UNFOLDED:
        unfolded.convolve(window, transposed, x, weight, start, y)
    elif path != WINOGRAD or not _by_winograd(window, transposed, x, weight, start, y):
        source, target = _flattened(window, x, y)
        direct.convolve(window, transposed, source, weight, start, target)


@inline
def weight_gradient(window: Window, x: Array, grad: Array, dweight: Array) -> None:
    """The gradient of the weights of the convolution that maps `x` to the shape of `grad`."""
    if grad.size == 0 or dweight.size == 0:
        fill(dweight, 0.0)
        return
    path = _path(window, dweight.shape, x.shape, grad.shape)
    if path == DEPTHWISE:
        depthwise.weight_gradient(window, x, grad, dweight)
    elif path == UNFOLDED:
        unfolded.weight_gradient(window, x, grad, dweight)
    elif path != WINOGRAD or not _weight_gradient_by_winograd(window, x, grad, dweight):
        source, target = _flattened(window, x, grad)
        direct_weight.weight_gradient(window, path == DOTS, source, target, dweight)
