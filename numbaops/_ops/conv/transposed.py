"""The transpose of convolution."""

from ..._dispatch.front import Array, Floats, Ints, Out, Pair, backward_of, op
from .geometry import stamping
from .ranks import Gradients, convolved, gradients

__all__ = [
    "conv_transpose1d",
    "conv_transpose1d_backward",
    "conv_transpose2d",
    "conv_transpose2d_backward",
    "conv_transpose3d",
    "conv_transpose3d_backward",
]


@op(halves="gpu")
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
    planned = stamping(
        2, x.shape, weight.shape, stride, padding, output_padding, groups, dilation, output_size
    )
    return convolved(planned, True, x, weight, bias, out)


@backward_of(conv_transpose2d, "x", "weight", "bias", skips=True, halves="gpu")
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
    planned = stamping(
        2, x.shape, weight.shape, stride, padding, output_padding, groups, dilation, output_size
    )
    return gradients(planned, True, grad, x, weight, bias, out)


@op(halves="gpu")
def conv_transpose1d(
    x: Floats,
    weight: Floats,
    bias: Floats | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    output_size: Ints | None = None,
    *,
    out: Out = None,
) -> Array:
    """`conv_transpose2d` along one axis: `x` is ``(N, C, L)`` and `weight` is ``(in, out / groups, k)``.

    Starting from ``bias[o]``::

        y[n, o, i s + u d - p] += x[n, c, i] * weight[c, o, u]

    Examples
    --------
    >>> conv_transpose1d([[1.0, 10.0]], [[[1.0, 2.0, 3.0]]], stride=2)
    array([[ 1.,  2., 13., 20., 30.]])
    """
    planned = stamping(
        1, x.shape, weight.shape, stride, padding, output_padding, groups, dilation, output_size
    )
    return convolved(planned, True, x, weight, bias, out)


@backward_of(conv_transpose1d, "x", "weight", "bias", skips=True, halves="gpu")
def conv_transpose1d_backward(
    grad: Floats,
    x: Floats,
    weight: Floats,
    bias: Floats | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    output_size: Ints | None = None,
    *,
    out: Out = None,
) -> Gradients:
    """The gradients of `conv_transpose1d`, derived as in `conv_transpose2d_backward`.

    ::

        dx[n, c, i] = Σ weight[c, o, u] * grad[n, o, i s + u d - p]
        dweight[c, o, u] = Σ x[n, c, i] * grad[n, o, i s + u d - p]
        dbias[o] = Σ grad[n, o, i]
    """
    planned = stamping(
        1, x.shape, weight.shape, stride, padding, output_padding, groups, dilation, output_size
    )
    return gradients(planned, True, grad, x, weight, bias, out)


@op(halves="gpu")
def conv_transpose3d(
    x: Floats,
    weight: Floats,
    bias: Floats | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    output_size: Ints | None = None,
    *,
    out: Out = None,
) -> Array:
    """`conv_transpose2d` over volumes, with `weight` of shape ``(in, out / groups, kd, kh, kw)``.

    Starting from ``bias[o]``::

        y[n, o, i s + u d - p] += x[n, c, i] * weight[c, o, u]

    Examples
    --------
    >>> conv_transpose3d(np.ones((1, 2, 1, 1)), np.ones((1, 1, 2, 1, 1))).ravel()
    array([1., 2., 1.])
    """
    planned = stamping(
        3, x.shape, weight.shape, stride, padding, output_padding, groups, dilation, output_size
    )
    return convolved(planned, True, x, weight, bias, out)


@backward_of(conv_transpose3d, "x", "weight", "bias", skips=True, halves="gpu")
def conv_transpose3d_backward(
    grad: Floats,
    x: Floats,
    weight: Floats,
    bias: Floats | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    output_size: Ints | None = None,
    *,
    out: Out = None,
) -> Gradients:
    """The gradients of `conv_transpose3d`, derived as in `conv_transpose2d_backward`.

    ::

        dx[n, c, i] = Σ weight[c, o, u] * grad[n, o, i s + u d - p]
        dweight[c, o, u] = Σ x[n, c, i] * grad[n, o, i s + u d - p]
        dbias[o] = Σ grad[n, o, i]
    """
    planned = stamping(
        3, x.shape, weight.shape, stride, padding, output_padding, groups, dilation, output_size
    )
    return gradients(planned, True, grad, x, weight, bias, out)
