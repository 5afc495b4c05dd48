"""Convolution."""

from ..._dispatch.front import Array, Floats, Ints, Out, Pair, backward_of, op, public_function, result
from .geometry import Padding, sliding
from .ranks import Gradients, checked_backward, convolve, convolved, gradients, weight_gradient

__all__ = [
    "conv1d",
    "conv1d_backward",
    "conv2d",
    "conv2d_backward",
    "conv2d_backward_input",
    "conv2d_backward_weight",
    "conv3d",
    "conv3d_backward",
]


@op(halves="gpu")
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
    ``"same"``, which keeps the size and puts an odd pixel at the bottom or right. Here and in the
    other convolutions, `x` may lack the batch axis.

    On the CPU, 3×3 filters at stride 1 over many channels use Winograd's algorithm. A tile of results
    takes the direct sum instead if one of its 3×3 windows holds a magnitude over 128 times the largest
    in another. So a fill value, NaN or infinity reaches only the results whose windows hold it.

    Examples
    --------
    >>> conv2d(np.arange(9.0).reshape(1, 1, 3, 3), np.ones((1, 1, 2, 2)))
    array([[[[ 8., 12.],
             [20., 24.]]]])
    """
    planned = sliding(2, x.shape, weight.shape, stride, padding, dilation, groups)
    return convolved(planned, False, x, weight, bias, out)


@backward_of(conv2d, "x", "weight", "bias", skips=True, halves="gpu")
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
    planned = sliding(2, x.shape, weight.shape, stride, padding, dilation, groups)
    return gradients(planned, False, grad, x, weight, bias, out)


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
    geometry = checked_backward(
        sliding(2, x.shape, weight.shape, stride, padding, dilation, groups), grad, bias
    )
    dx = result(out, x.shape, x)
    convolve(geometry, True, (geometry.y, geometry.x), grad, weight, None, dx)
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
    geometry = checked_backward(
        sliding(2, x.shape, weight.shape, stride, padding, dilation, groups), grad, bias
    )
    dweight = result(out, weight.shape, x)
    weight_gradient(geometry, (geometry.x, geometry.y), x, grad, dweight)
    return dweight


@op(halves="gpu")
def conv1d(
    x: Floats,
    weight: Floats,
    bias: Floats | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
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
    planned = sliding(1, x.shape, weight.shape, stride, padding, dilation, groups)
    return convolved(planned, False, x, weight, bias, out)


@backward_of(conv1d, "x", "weight", "bias", skips=True, halves="gpu")
def conv1d_backward(
    grad: Floats,
    x: Floats,
    weight: Floats,
    bias: Floats | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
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
    planned = sliding(1, x.shape, weight.shape, stride, padding, dilation, groups)
    return gradients(planned, False, grad, x, weight, bias, out)


@op(halves="gpu")
def conv3d(
    x: Floats,
    weight: Floats,
    bias: Floats | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    out: Out = None,
) -> Array:
    """`conv2d` over volumes: `x` is ``(N, C, D, H, W)`` and `weight` is ``(out, in / groups, kd, kh, kw)``.

    With ``i`` and ``u`` running over all three axes::

        y[n, o, i] = bias[o] + Σ weight[o, c, u] * x[n, c, i s + u d - p]

    Beside its result, it takes memory for a few slices.

    Examples
    --------
    >>> conv3d(np.arange(12.0).reshape(1, 3, 2, 2), np.ones((1, 1, 2, 2, 2))).ravel()
    array([28., 60.])
    """
    planned = sliding(3, x.shape, weight.shape, stride, padding, dilation, groups)
    return convolved(planned, False, x, weight, bias, out)


@backward_of(conv3d, "x", "weight", "bias", skips=True, halves="gpu")
def conv3d_backward(
    grad: Floats,
    x: Floats,
    weight: Floats,
    bias: Floats | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    *,
    out: Out = None,
) -> Gradients:
    """The gradients of `conv3d`, derived as in `conv2d_backward`.

    ::

        dx[n, c, i s + u d - p] += grad[n, o, i] * weight[o, c, u]
        dweight[o, c, u] = Σ grad[n, o, i] * x[n, c, i s + u d - p]
        dbias[o] = Σ grad[n, o, i]
    """
    planned = sliding(3, x.shape, weight.shape, stride, padding, dilation, groups)
    return gradients(planned, False, grad, x, weight, bias, out)
