"""Maxima and means over the windows of ``(N, C, H, W)`` images."""

import numpy as np

from ..._algorithms.reduce import MEAN, reduce
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Pair,
    Saved,
    Shape,
    backends,
    backward_of,
    check_saved,
    check_shape,
    empty,
    forward_of,
    inline,
    op,
    result,
)
from .._shared.images import check_sides, image_shape
from .._shared.separable import map_planes
from .windows import Windows, adaptive_taps, pooling_windows, sliding_taps

__all__ = [
    "adaptive_avg_pool2d",
    "adaptive_avg_pool2d_backward",
    "avg_pool2d",
    "avg_pool2d_backward",
    "max_pool2d",
    "max_pool2d_backward",
    "max_pool2d_forward",
]

device = backends(__name__)


@inline
def _codes_shape(windows: Windows, shape: Shape) -> Shape:
    return windows.digits, shape[0] * shape[1] * shape[2], shape[3]


@inline
def _find_maxima(windows: Windows, x: Array, y: Array) -> Array:
    """Fill `y`, and give the place of each maximum in its window: one byte, up to 16×16."""
    codes = empty(_codes_shape(windows, y.shape), x, np.uint8)
    device(x).max_pool(windows, x, y, codes)
    return codes


@op(saves=True)
def max_pool2d(
    x: Floats,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    *,
    out: Out = None,
) -> tuple[Array, Saved]:
    """The largest value in each window, or NaN if it holds one.

    ::

        y[i, j] = max(x[i * stride - padding + a, j * stride - padding + b]),  over a, b < kernel_size

    `stride` defaults to `kernel_size`. `padding` is at most half of it, and never wins. With
    `ceil_mode`, a last window may overhang the padding, as long as it starts inside the image.

    Examples
    --------
    >>> max_pool2d(np.arange(8.0).reshape(1, 1, 2, 4), 2)
    array([[[[5., 7.]]]])
    """
    windows, shape = pooling_windows(x.shape, kernel_size, stride, padding, ceil_mode)
    y = result(out, shape, x)
    return y, _find_maxima(windows, x, y)


@backward_of(max_pool2d, "x")
def max_pool2d_backward(
    grad: Floats,
    x: Floats,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `max_pool2d`.

    A window's result is one of its inputs: the first maximum in row-major order, or the first NaN::

        dx[p] = sum(grad[w]),  over the windows w that chose p
    """
    windows, shape = pooling_windows(x.shape, kernel_size, stride, padding, ceil_mode)
    check_shape("grad", grad, shape)
    dx = result(out, x.shape, x)
    if saved is None:
        codes = _find_maxima(windows, x, empty(shape, x))
    else:
        check_saved(saved, _codes_shape(windows, shape), x, np.uint8)
        codes = saved
    device(x).max_pool_backward(windows, grad, codes, dx)
    return dx


@op
def avg_pool2d(
    x: Floats,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    out: Out = None,
) -> Array:
    """The mean of each window. The windows are those of `max_pool2d`.

    ::

        y[w] = sum(x[w]) / count(w)

    The count includes the padding's zeros if `count_include_pad`, but never what overhangs them.

    Examples
    --------
    >>> avg_pool2d(np.arange(8.0).reshape(1, 1, 2, 4), 2)
    array([[[[2.5, 4.5]]]])
    """
    windows, shape = pooling_windows(x.shape, kernel_size, stride, padding, ceil_mode)
    y = result(out, shape, x)
    if x.size:
        map_planes(sliding_taps(windows, count_include_pad, False), x, y)
    return y


@backward_of(avg_pool2d, "x")
def avg_pool2d_backward(
    grad: Floats,
    x: Floats,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    out: Out = None,
) -> Array:
    """The gradient of `avg_pool2d`, which is linear, so that this is its transpose.

    ::

        dx[p] = sum(grad[w] / count(w)),  over the windows w that hold p
    """
    windows, shape = pooling_windows(x.shape, kernel_size, stride, padding, ceil_mode)
    check_shape("grad", grad, shape)
    dx = result(out, x.shape, x)
    if x.size:
        map_planes(sliding_taps(windows, count_include_pad, True), grad, dx)
    return dx


@op
def adaptive_avg_pool2d(x: Floats, output_size: Pair, *, out: Out = None) -> Array:
    """The means of windows that cut each image into `output_size`. Size 1 is global average pooling.

    Along an axis of n inputs and m outputs::

        y[i] = mean(x[floor(i n / m) : ceil((i + 1) n / m)])

    Examples
    --------
    >>> adaptive_avg_pool2d(np.arange(3.0).reshape(1, 1, 1, 3), (1, 2))
    array([[[[0.5, 1.5]]]])
    """
    batch, channels, height, width = image_shape(x.shape)
    check_sides("output_size", output_size)
    y = result(out, (batch, channels) + output_size, x)
    if output_size == (1, 1):
        planes, area = batch * channels, height * width
        reduce(MEAN, x.reshape((planes, area, 1)), (planes, 1, 1), y.reshape((planes, 1)), float(area))
    elif x.size:
        map_planes(adaptive_taps((height, width), output_size, False), x, y)
    return y


@backward_of(adaptive_avg_pool2d, "x")
def adaptive_avg_pool2d_backward(grad: Floats, x: Floats, output_size: Pair, *, out: Out = None) -> Array:
    """The gradient of `adaptive_avg_pool2d`, which is linear, so that this is its transpose.

    ::

        dx[p] = sum(grad[w] / size(w)),  over the windows w that hold p
    """
    batch, channels, height, width = image_shape(x.shape)
    check_sides("output_size", output_size)
    check_shape("grad", grad, (batch, channels) + output_size)
    dx = result(out, x.shape, x)
    if output_size == (1, 1):
        device(x).share_out(grad, dx, height * width)
    elif x.size:
        map_planes(adaptive_taps((height, width), output_size, True), grad, dx)
    return dx


max_pool2d_forward = forward_of(max_pool2d)
