"""Convolution and its transpose."""

from typing import Any

from ..._algorithms.reduce import sum_down
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Pair,
    Shape,
    backends,
    backward_of,
    check_shape,
    gradient,
    inline,
    op,
    public_function,
    reshaped,
    result,
    several,
)
from .geometry import Length, LengthPadding, Padding, Window, transposed_window, window_1d, window_2d

__all__ = [
    "conv1d",
    "conv1d_backward",
    "conv2d",
    "conv2d_backward",
    "conv2d_backward_input",
    "conv2d_backward_weight",
    "conv_transpose2d",
    "conv_transpose2d_backward",
]

device = backends(__name__)

Gradients = tuple[Array, Array, Array | None]


@inline
def _checked(window_of: Any, x: Array, weight: Array, bias: Array, options: tuple) -> tuple[Window, Shape]:
    """The window and the result's shape, from one of the functions of `geometry`."""
    window, shape = window_of(x.shape, weight.shape, *options)
    check_shape("bias", bias, shape[1:2])
    return window, shape


@inline
def _as_image(x: Array | None, model: Array) -> Array | None:
    """`x`, which has the 3-D shape of `model`, with a height of one."""
    return reshaped(x, (model.shape[0], model.shape[1], 1, model.shape[2]))


@inline
def _allocated(grad: Array, shape: Shape, x: Array, weight: Array, bias: Array, out: Out) -> Gradients:
    check_shape("grad", grad, shape)
    out_x, out_weight, out_bias = several(out, 3)
    return gradient(out_x, x), gradient(out_weight, weight), gradient(out_bias, bias)


@inline
def _differentiate(
    window: Window,
    transposed: bool,
    grad: Array,
    x: Array,
    weight: Array,
    dx: Array,
    dweight: Array,
    dbias: Array,
) -> None:
    if dx is not None:
        device(x).convolve(window, not transposed, grad, weight, None, dx)
    if dweight is not None:
        covered, placed = (grad, x) if transposed else (x, grad)
        device(x).weight_gradient(window, covered, placed, dweight)
    if dbias is not None:
        sum_down(grad, (1, grad.shape[1], 1, 1), dbias, 1.0)


@op
def conv2d(
    x: Floats,
    weight: Floats,
    bias: Floats | None = None,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
    *,
    out: Out = None,
) -> Array:
    """Slide the filters `weight`, ``(out, in / groups, kh, kw)``, over the images `x`.

    With stride ``s``, dilation ``d`` and padding ``p``, and ``c`` running over the group of ``o``::

        y[n, o, i, j] = bias[o] + Σ weight[o, c, u, v] * x[n, c, i s + u d - p, j s + v d - p]

    where `x` is zero beyond its edges. `padding` may be ``"valid"``, which is 0, or at stride 1
    ``"same"``, which keeps the size and puts an odd pixel at the bottom or right.

    On the CPU, 3×3 filters at stride 1 over many channels use Winograd's algorithm. A tile of results
    takes the direct sum instead if one of its 3×3 windows holds a magnitude over 128 times the largest
    in another. So a fill value, NaN or infinity reaches only the results whose windows hold it.

    Examples
    --------
    >>> conv2d(np.arange(9.0).reshape(1, 1, 3, 3), np.ones((1, 1, 2, 2)))
    array([[[[ 8., 12.],
             [20., 24.]]]])
    """
    window, shape = _checked(window_2d, x, weight, bias, (stride, padding, dilation, groups))
    y = result(out, shape, x)
    device(x).convolve(window, False, x, weight, bias, y)
    return y


@backward_of(conv2d, "x", "weight", "bias", skips=True)
def conv2d_backward(
    grad: Floats,
    x: Floats,
    weight: Floats,
    bias: Floats | None = None,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
    *,
    out: Out = None,
) -> Gradients:
    """The gradients of `conv2d`.

    Each term of the forward is one weight times one pixel, and sends `grad` to each times the other::

        dx[n, c, i s + u d - p, j s + v d - p] += grad[n, o, i, j] * weight[o, c, u, v]
        dweight[o, c, u, v] = Σ grad[n, o, i, j] * x[n, c, i s + u d - p, j s + v d - p]
        dbias[o] = Σ grad[n, o, i, j]
    """
    window, shape = _checked(window_2d, x, weight, bias, (stride, padding, dilation, groups))
    dx, dweight, dbias = _allocated(grad, shape, x, weight, bias, out)
    _differentiate(window, False, grad, x, weight, dx, dweight, dbias)
    return dx, dweight, dbias


@public_function
def conv2d_backward_input(
    grad: Floats,
    x: Floats,
    weight: Floats,
    bias: Floats | None = None,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
    *,
    out: Out = None,
) -> Array:
    """The ``dx`` of `conv2d_backward`, alone."""
    window, shape = _checked(window_2d, x, weight, bias, (stride, padding, dilation, groups))
    check_shape("grad", grad, shape)
    dx = result(out, x.shape, x)
    device(x).convolve(window, True, grad, weight, None, dx)
    return dx


@public_function
def conv2d_backward_weight(
    grad: Floats,
    x: Floats,
    weight: Floats,
    bias: Floats | None = None,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
    *,
    out: Out = None,
) -> Array:
    """The ``dweight`` of `conv2d_backward`, alone."""
    window, shape = _checked(window_2d, x, weight, bias, (stride, padding, dilation, groups))
    check_shape("grad", grad, shape)
    dweight = result(out, weight.shape, x)
    device(x).weight_gradient(window, x, grad, dweight)
    return dweight


@op
def conv1d(
    x: Floats,
    weight: Floats,
    bias: Floats | None = None,
    stride: Length = 1,
    padding: LengthPadding = 0,
    dilation: Length = 1,
    groups: int = 1,
    *,
    out: Out = None,
) -> Array:
    """`conv2d` along one axis: `x` is ``(N, C, L)`` and `weight` is ``(out, in / groups, k)``.

    ::

        y[n, o, i] = bias[o] + Σ weight[o, c, u] * x[n, c, i s + u d - p]

    Examples
    --------
    >>> conv1d([[[1.0, 4.0, 9.0]]], [[[-1.0, 1.0]]], padding="same")
    array([[[ 3.,  5., -9.]]])
    """
    window, shape = _checked(window_1d, x, weight, bias, (stride, padding, dilation, groups))
    y = result(out, shape, x)
    device(x).convolve(window, False, _as_image(x, x), _as_image(weight, weight), bias, _as_image(y, y))
    return y


@backward_of(conv1d, "x", "weight", "bias", skips=True)
def conv1d_backward(
    grad: Floats,
    x: Floats,
    weight: Floats,
    bias: Floats | None = None,
    stride: Length = 1,
    padding: LengthPadding = 0,
    dilation: Length = 1,
    groups: int = 1,
    *,
    out: Out = None,
) -> Gradients:
    """The gradients of `conv1d`, derived as in `conv2d_backward`.

    ::

        dx[n, c, i s + u d - p] += grad[n, o, i] * weight[o, c, u]
        dweight[o, c, u] = Σ grad[n, o, i] * x[n, c, i s + u d - p]
        dbias[o] = Σ grad[n, o, i]
    """
    window, shape = _checked(window_1d, x, weight, bias, (stride, padding, dilation, groups))
    dx, dweight, dbias = _allocated(grad, shape, x, weight, bias, out)
    inputs = _as_image(grad, grad), _as_image(x, x), _as_image(weight, weight)
    gradients = _as_image(dx, x), _as_image(dweight, weight), dbias
    _differentiate(window, False, *(inputs + gradients))
    return dx, dweight, dbias


@op
def conv_transpose2d(
    x: Floats,
    weight: Floats,
    bias: Floats | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    output_padding: Pair = 0,
    groups: int = 1,
    dilation: Pair = 1,
    output_size: Pair | None = None,
    *,
    out: Out = None,
) -> Array:
    """The transpose of `conv2d`: each pixel stamps `weight`, ``(in, out / groups, kh, kw)``.

    Starting from ``bias[o]``::

        y[n, o, i s + u d - p, j s + v d - p] += x[n, c, i, j] * weight[c, o, u, v]

    The height is ``(H - 1) s - 2 p + d (kh - 1) + 1`` plus `output_padding`, and the width likewise.
    `output_size` replaces `output_padding`, and may be up to ``s - 1`` larger or smaller.

    Examples
    --------
    >>> conv_transpose2d([[[[1.0, 10.0]]]], [[[[1.0, 2.0, 3.0]]]], stride=2)
    array([[[[ 1.,  2., 13., 20., 30.]]]])
    """
    options = stride, padding, output_padding, groups, dilation, output_size
    window, shape = _checked(transposed_window, x, weight, bias, options)
    y = result(out, shape, x)
    device(x).convolve(window, True, x, weight, bias, y)
    return y


@backward_of(conv_transpose2d, "x", "weight", "bias", skips=True)
def conv_transpose2d_backward(
    grad: Floats,
    x: Floats,
    weight: Floats,
    bias: Floats | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    output_padding: Pair = 0,
    groups: int = 1,
    dilation: Pair = 1,
    output_size: Pair | None = None,
    *,
    out: Out = None,
) -> Gradients:
    """The gradients of `conv_transpose2d`.

    The transpose of a transpose is the convolution itself, so `x` and `grad` trade places::

        dx[n, c, i, j] = Σ weight[c, o, u, v] * grad[n, o, i s + u d - p, j s + v d - p]
        dweight[c, o, u, v] = Σ x[n, c, i, j] * grad[n, o, i s + u d - p, j s + v d - p]
        dbias[o] = Σ grad[n, o, i, j]
    """
    options = stride, padding, output_padding, groups, dilation, output_size
    window, shape = _checked(transposed_window, x, weight, bias, options)
    dx, dweight, dbias = _allocated(grad, shape, x, weight, bias, out)
    _differentiate(window, True, grad, x, weight, dx, dweight, dbias)
    return dx, dweight, dbias
