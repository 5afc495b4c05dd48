"""Sums, means and running sums."""

from functools import partial
from typing import Any

from ..._algorithms.elementwise import map_elements
from ..._algorithms.reduce import MEAN, planned_mean, planned_sum, sum_down
from ..._dispatch.front import (
    Array,
    Flag,
    Floats,
    Ints,
    Out,
    Shape,
    StridedFloats,
    around_axis,
    backward_of,
    broadcasts_to,
    check_shape,
    fail,
    inline,
    op,
    padded,
    result,
)
from ..._lang import times
from .axes import Axes, aligned, device, reduced, reduced_axes


@inline
def _summed(x: Array, axes: Axes, out: Array | None) -> Array:
    y = result(out, axes.shape, x)
    sum_down(x, axes.kept, y, 1.0)
    return y


@inline
def averaged(x: Array, axes: Axes, out: Array | None) -> Array:
    return reduced(MEAN, x, axes, float(axes.length), out)[0]


@inline
def broadcast_back(grad: Array, axes: Axes, divisor: int, dx: Array) -> Array:
    """Fill `dx` with ``grad / divisor``, repeated along the reduced axes."""
    map_elements(times, dx.shape, (aligned(grad, axes),), (1 / (divisor or 1),), (dx,))
    return dx


def _plan(averages: bool, shape: Shape, axis: Shape | None, keepdims: bool) -> Any:
    axes = reduced_axes(shape, axis, keepdims)
    run = (
        planned_mean(shape, axes.kept, float(axes.length)) if averages else planned_sum(shape, axes.kept, 1.0)
    )
    return run and (axes.shape, run)


@op(plan=partial(_plan, False), reduces="any order")
def sum(x: Floats, axis: Ints | None = None, keepdims: Flag = False, *, out: Out = None) -> Array:
    """The sum over `axis`. It is added as a tree, so its error grows as the logarithm of its length.

    Examples
    --------
    >>> sum(np.array([[1.0, 2.0], [3.0, 4.0]]), axis=0)
    array([4., 6.])
    """
    return _summed(x, reduced_axes(x.shape, axis, keepdims), out)


@backward_of(sum, "x")
def sum_backward(
    grad: Floats, x: StridedFloats, axis: Ints | None = None, keepdims: Flag = False, *, out: Out = None
) -> Array:
    """The gradient of `sum`. Every term has slope 1, so ``dx = grad``, repeated along `axis`."""
    return broadcast_back(grad, reduced_axes(x.shape, axis, keepdims), 1, result(out, x.shape, x))


@op(plan=partial(_plan, True), reduces="any order")
def mean(x: Floats, axis: Ints | None = None, keepdims: Flag = False, *, out: Out = None) -> Array:
    """``sum(x) / n`` over `axis`. The mean of no elements is NaN.

    It is finite even where the sum itself would overflow.

    Examples
    --------
    >>> mean(np.array([[1.0, 2.0], [3.0, 4.0]]), axis=1)
    array([1.5, 3.5])
    """
    return averaged(x, reduced_axes(x.shape, axis, keepdims), out)


@backward_of(mean, "x")
def mean_backward(
    grad: Floats, x: StridedFloats, axis: Ints | None = None, keepdims: Flag = False, *, out: Out = None
) -> Array:
    """The gradient of `mean`: ``dx = grad / n``, repeated along `axis`."""
    axes = reduced_axes(x.shape, axis, keepdims)
    return broadcast_back(grad, axes, axes.length, result(out, x.shape, x))


@inline(memoize=True)
def _broadcast_axes(shape: Shape, smaller: Shape) -> Axes:
    if not broadcasts_to(smaller, shape):
        fail(ValueError, "shape {} does not broadcast to the shape of x, {}", smaller, shape)
    return Axes(padded(smaller, shape), smaller, 1)


@op
def sum_to(x: Floats, shape: Ints, *, out: Out = None) -> Array:
    """Sum `x` down to a `shape` that broadcasts to its own: the transpose of that broadcast.

    Examples
    --------
    >>> sum_to(np.ones((4, 2, 3)), (2, 1))
    array([[12.],
           [12.]])
    """
    return _summed(x, _broadcast_axes(x.shape, shape), out)


@backward_of(sum_to, "x")
def sum_to_backward(grad: Floats, x: StridedFloats, shape: Ints, *, out: Out = None) -> Array:
    """The gradient of `sum_to`: ``dx = broadcast_to(grad, x.shape)``."""
    return broadcast_back(grad, _broadcast_axes(x.shape, shape), 1, result(out, x.shape, x))


@inline
def _running_sum(reverse: bool, x: Array, axis: int, out: Array | None) -> Array:
    lines = around_axis(x.shape, axis)
    y = result(out, x.shape, x)
    device(x).accumulate(reverse, x.reshape(lines), y.reshape(lines))
    return y


@op
def cumsum(x: Floats, axis: int = -1, *, out: Out = None) -> Array:
    """The running sum along `axis`: ``y[i] = x[0] + ... + x[i]``. It is compensated, so it never stalls.

    Examples
    --------
    >>> cumsum(np.array([1.0, 2.0, 3.0]))
    array([1., 3., 6.])
    """
    return _running_sum(False, x, axis, out)


@backward_of(cumsum, "x")
def cumsum_backward(grad: Floats, x: Floats, axis: int = -1, *, out: Out = None) -> Array:
    """The gradient of `cumsum`. ``x[i]`` is in every sum from ``i`` on, so ``dx[i] = sum(grad[i:])``."""
    check_shape("grad", grad, x.shape)
    return _running_sum(True, grad, axis, out)
