"""Max pooling."""

from ..._dispatch.front import (
    Array,
    Flag,
    Floats,
    Ints,
    Out,
    Pair,
    Saved,
    backward_of,
    check_shape,
    forward_of,
    op,
    result,
)
from .stages import in_planes, in_volumes, planes_gradient, volumes_gradient
from .windows import pooling

__all__ = [
    "max_pool1d",
    "max_pool1d_backward",
    "max_pool1d_forward",
    "max_pool2d",
    "max_pool2d_backward",
    "max_pool2d_forward",
    "max_pool3d",
    "max_pool3d_backward",
    "max_pool3d_forward",
]


@op(saves=True)
def max_pool2d(
    x: Floats,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    dilation: Pair = 1,
    return_indices: Flag = False,
    *,
    out: Out = None,
) -> tuple[Array, Saved]:
    """The largest value in each window, or NaN if it holds one.

    ::

        y[i, j] = max(x[i * stride - padding + a d, j * stride - padding + b d]),  over a, b < kernel_size

    d is the `dilation`. `stride` defaults to `kernel_size`. `padding` is at most half a window, and never
    wins. With `ceil_mode`, a last window may overhang the padding, as long as it starts inside the image.
    With `return_indices` the result is ``(y, indices)``, with each maximum's place in its flattened plane.

    Examples
    --------
    >>> max_pool2d(np.arange(8.0).reshape(1, 1, 2, 4), 2)
    array([[[[5., 7.]]]])
    """
    plan, shape = pooling(2, x.shape, kernel_size, stride, padding, ceil_mode, dilation)
    y = result(out, shape, x)
    return y, in_planes(plan, x, y)


@backward_of(max_pool2d, "x")
def max_pool2d_backward(
    grad: Floats,
    x: Floats,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    dilation: Pair = 1,
    return_indices: Flag = False,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `max_pool2d`.

    A window's result is one of its inputs: the first maximum in row-major order, or the first NaN::

        dx[p] = sum(grad[w]),  over the windows w that chose p
    """
    plan, shape = pooling(2, x.shape, kernel_size, stride, padding, ceil_mode, dilation)
    check_shape("grad", grad, shape)
    return planes_gradient(plan, grad, x, saved, result(out, x.shape, x))


@op(saves=True)
def max_pool1d(
    x: Floats,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    dilation: Ints = 1,
    return_indices: Flag = False,
    *,
    out: Out = None,
) -> tuple[Array, Saved]:
    """`max_pool2d` of ``(N, C, L)`` signals.

    ::

        y[i] = max(x[i * stride - padding + a * dilation]),  over a < kernel_size

    Examples
    --------
    >>> max_pool1d([[1.0, 3.0, 2.0, 6.0]], 2).ravel()
    array([3., 6.])
    """
    plan, shape = pooling(1, x.shape, kernel_size, stride, padding, ceil_mode, dilation)
    y = result(out, shape, x)
    return y, in_planes(plan, x, y)


@backward_of(max_pool1d, "x")
def max_pool1d_backward(
    grad: Floats,
    x: Floats,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    dilation: Ints = 1,
    return_indices: Flag = False,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `max_pool1d`.

    A window's result is one of its inputs: the first maximum in row-major order, or the first NaN::

        dx[p] = sum(grad[w]),  over the windows w that chose p
    """
    plan, shape = pooling(1, x.shape, kernel_size, stride, padding, ceil_mode, dilation)
    check_shape("grad", grad, shape)
    return planes_gradient(plan, grad, x, saved, result(out, x.shape, x))


@op(saves=True)
def max_pool3d(
    x: Floats,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    dilation: Ints = 1,
    return_indices: Flag = False,
    *,
    out: Out = None,
) -> tuple[Array, Saved]:
    """`max_pool2d` of ``(N, C, D, H, W)`` volumes.

    ::

        y[i] = max(x[i * stride - padding + a * dilation]),  over a < kernel_size on each axis

    Examples
    --------
    >>> max_pool3d(np.arange(16.0).reshape(1, 4, 2, 2), 2).ravel()
    array([ 7., 15.])
    """
    plan, shape = pooling(3, x.shape, kernel_size, stride, padding, ceil_mode, dilation)
    y = result(out, shape, x)
    return y, in_volumes(plan, x, y)


@backward_of(max_pool3d, "x")
def max_pool3d_backward(
    grad: Floats,
    x: Floats,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    dilation: Ints = 1,
    return_indices: Flag = False,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `max_pool3d`.

    A window's result is one of its inputs: the first maximum in row-major order, or the first NaN::

        dx[p] = sum(grad[w]),  over the windows w that chose p
    """
    plan, shape = pooling(3, x.shape, kernel_size, stride, padding, ceil_mode, dilation)
    check_shape("grad", grad, shape)
    return volumes_gradient(plan, grad, x, saved, result(out, x.shape, x))


max_pool1d_forward = forward_of(max_pool1d)
max_pool2d_forward = forward_of(max_pool2d)
max_pool3d_forward = forward_of(max_pool3d)
