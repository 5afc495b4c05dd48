"""Max pooling."""

import numpy as np

from ..._dispatch.front import (
    Array,
    Floats,
    Ints,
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
    saved_parts,
)
from .windows import Pooling, Windows, pooling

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

device = backends(__name__)


@inline
def _codes_shape(windows: Windows, shape: Shape) -> Shape:
    return windows.digits, shape[0] * shape[1] * shape[2], shape[3]


@inline
def _find_maxima(windows: Windows, x: Array, y: Array) -> Array:
    """Fill the images `y`, and give the place of each maximum in its window: one byte, up to 16×16."""
    codes = empty(_codes_shape(windows, y.shape), x, np.uint8)
    device(x).max_pool(windows, x, y, codes)
    return codes


@inline
def _in_planes(plan: Pooling, x: Array, y: Array) -> Array:
    return _find_maxima(plan.planes, x.reshape(plan.stages.x), y.reshape(plan.stages.pooled_slices))


@inline
def _in_volumes(plan: Pooling, x: Array, y: Array) -> tuple[Array, Array]:
    """The first maximum of a window is in the first slice that has it."""
    between = empty(plan.stages.slices_as_rows, x)
    codes = _in_planes(plan, x, between)
    return codes, _find_maxima(plan.depth, between, y.reshape(plan.stages.y))


@inline
def _planes_gradient(plan: Pooling, grad: Array, x: Array, saved: Saved, dx: Array) -> Array:
    if saved is None:
        codes = _in_planes(plan, x, empty(grad.shape, x))
    else:
        check_saved(saved, _codes_shape(plan.planes, plan.stages.pooled_slices), x, np.uint8)
        codes = saved
    device(x).max_pool_backward(plan.planes, grad, codes, dx)
    return dx


@inline
def _volumes_gradient(plan: Pooling, grad: Array, x: Array, saved: Saved, dx: Array) -> Array:
    codes = _in_volumes(plan, x, empty(grad.shape, x)) if saved is None else saved_parts(saved, 2)
    check_saved(codes[1], _codes_shape(plan.depth, plan.stages.y), x, np.uint8)
    between = empty(plan.stages.slices_as_rows, x)
    device(x).max_pool_backward(plan.depth, grad, codes[1], between)
    return _planes_gradient(plan, between, x, codes[0], dx)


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
    plan, shape = pooling(2, x.shape, kernel_size, stride, padding, ceil_mode)
    y = result(out, shape, x)
    return y, _in_planes(plan, x, y)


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
    plan, shape = pooling(2, x.shape, kernel_size, stride, padding, ceil_mode)
    check_shape("grad", grad, shape)
    return _planes_gradient(plan, grad, x, saved, result(out, x.shape, x))


@op(saves=True)
def max_pool1d(
    x: Floats,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    *,
    out: Out = None,
) -> tuple[Array, Saved]:
    """`max_pool2d` of ``(N, C, L)`` signals.

    ::

        y[i] = max(x[i * stride - padding + a]),  over a < kernel_size

    Examples
    --------
    >>> max_pool1d([[1.0, 3.0, 2.0, 6.0]], 2).ravel()
    array([3., 6.])
    """
    plan, shape = pooling(1, x.shape, kernel_size, stride, padding, ceil_mode)
    y = result(out, shape, x)
    return y, _in_planes(plan, x, y)


@backward_of(max_pool1d, "x")
def max_pool1d_backward(
    grad: Floats,
    x: Floats,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `max_pool1d`.

    A window's result is one of its inputs: the first maximum in row-major order, or the first NaN::

        dx[p] = sum(grad[w]),  over the windows w that chose p
    """
    plan, shape = pooling(1, x.shape, kernel_size, stride, padding, ceil_mode)
    check_shape("grad", grad, shape)
    return _planes_gradient(plan, grad, x, saved, result(out, x.shape, x))


@op(saves=True)
def max_pool3d(
    x: Floats,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    *,
    out: Out = None,
) -> tuple[Array, Saved]:
    """`max_pool2d` of ``(N, C, D, H, W)`` volumes.

    ::

        y[i] = max(x[i * stride - padding + a]),  over a < kernel_size on each axis

    Examples
    --------
    >>> max_pool3d(np.arange(16.0).reshape(1, 4, 2, 2), 2).ravel()
    array([ 7., 15.])
    """
    plan, shape = pooling(3, x.shape, kernel_size, stride, padding, ceil_mode)
    y = result(out, shape, x)
    return y, _in_volumes(plan, x, y)


@backward_of(max_pool3d, "x")
def max_pool3d_backward(
    grad: Floats,
    x: Floats,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `max_pool3d`.

    A window's result is one of its inputs: the first maximum in row-major order, or the first NaN::

        dx[p] = sum(grad[w]),  over the windows w that chose p
    """
    plan, shape = pooling(3, x.shape, kernel_size, stride, padding, ceil_mode)
    check_shape("grad", grad, shape)
    return _volumes_gradient(plan, grad, x, saved, result(out, x.shape, x))


max_pool1d_forward = forward_of(max_pool1d)
max_pool2d_forward = forward_of(max_pool2d)
max_pool3d_forward = forward_of(max_pool3d)
