"""Average pooling."""

from ..._dispatch.front import (
    Array,
    Floats,
    Ints,
    Out,
    Pair,
    backward_of,
    check_shape,
    fail,
    inline,
    op,
    result,
)
from .._shared.separable import map_volumes
from .windows import Pooling, pooling, sliding_taps, volume_shapes

__all__ = [
    "avg_pool1d",
    "avg_pool1d_backward",
    "avg_pool2d",
    "avg_pool2d_backward",
    "avg_pool3d",
    "avg_pool3d_backward",
]


@inline
def _means(
    plan: Pooling, count_padding: bool, divisor: int | None, transposed: bool, x: Array, y: Array
) -> Array:
    """A window's count is the product of those along its axes, so the axes are averaged apart."""
    if divisor is not None and divisor == 0:
        fail(ValueError, "divisor_override must not be 0")
    if x.size:
        taps = sliding_taps(plan, count_padding, 0 if divisor is None else divisor, transposed)
        shapes = volume_shapes(plan.stages, transposed)
        map_volumes(taps, plan.depth.down[1:4] != (1, 1, 0), shapes, x, y)
    return y


@op
def avg_pool2d(
    x: Floats,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    out: Out = None,
) -> Array:
    """The mean of each window. The windows are those of `max_pool2d`.

    ::

        y[w] = sum(x[w]) / count(w)

    The count includes the padding's zeros if `count_include_pad`, but never what overhangs them.
    `divisor_override` replaces it.

    Examples
    --------
    >>> avg_pool2d(np.arange(8.0).reshape(1, 1, 2, 4), 2)
    array([[[[2.5, 4.5]]]])
    """
    plan, shape = pooling(2, x.shape, kernel_size, stride, padding, ceil_mode, (1,))
    return _means(plan, count_include_pad, divisor_override, False, x, result(out, shape, x))


@backward_of(avg_pool2d, "x")
def avg_pool2d_backward(
    grad: Floats,
    x: Floats,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    out: Out = None,
) -> Array:
    """The gradient of `avg_pool2d`, which is linear, so that this is its transpose.

    ::

        dx[p] = sum(grad[w] / count(w)),  over the windows w that hold p
    """
    plan, shape = pooling(2, x.shape, kernel_size, stride, padding, ceil_mode, (1,))
    check_shape("grad", grad, shape)
    return _means(plan, count_include_pad, divisor_override, True, grad, result(out, x.shape, x))


@op
def avg_pool1d(
    x: Floats,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    out: Out = None,
) -> Array:
    """`avg_pool2d` of ``(N, C, L)`` signals.

    ::

        y[w] = sum(x[w]) / count(w)

    Examples
    --------
    >>> avg_pool1d([[1.0, 3.0, 2.0, 6.0]], 2).ravel()
    array([2., 4.])
    """
    plan, shape = pooling(1, x.shape, kernel_size, stride, padding, ceil_mode, (1,))
    return _means(plan, count_include_pad, divisor_override, False, x, result(out, shape, x))


@backward_of(avg_pool1d, "x")
def avg_pool1d_backward(
    grad: Floats,
    x: Floats,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    out: Out = None,
) -> Array:
    """The gradient of `avg_pool1d`, which is linear, so that this is its transpose.

    ::

        dx[p] = sum(grad[w] / count(w)),  over the windows w that hold p
    """
    plan, shape = pooling(1, x.shape, kernel_size, stride, padding, ceil_mode, (1,))
    check_shape("grad", grad, shape)
    return _means(plan, count_include_pad, divisor_override, True, grad, result(out, x.shape, x))


@op
def avg_pool3d(
    x: Floats,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    out: Out = None,
) -> Array:
    """`avg_pool2d` of ``(N, C, D, H, W)`` volumes.

    ::

        y[w] = sum(x[w]) / count(w)

    Examples
    --------
    >>> avg_pool3d(np.arange(16.0).reshape(1, 4, 2, 2), 2).ravel()
    array([ 3.5, 11.5])
    """
    plan, shape = pooling(3, x.shape, kernel_size, stride, padding, ceil_mode, (1,))
    return _means(plan, count_include_pad, divisor_override, False, x, result(out, shape, x))


@backward_of(avg_pool3d, "x")
def avg_pool3d_backward(
    grad: Floats,
    x: Floats,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    out: Out = None,
) -> Array:
    """The gradient of `avg_pool3d`, which is linear, so that this is its transpose.

    ::

        dx[p] = sum(grad[w] / count(w)),  over the windows w that hold p
    """
    plan, shape = pooling(3, x.shape, kernel_size, stride, padding, ceil_mode, (1,))
    check_shape("grad", grad, shape)
    return _means(plan, count_include_pad, divisor_override, True, grad, result(out, x.shape, x))
