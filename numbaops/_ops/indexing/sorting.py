"""Elements in order along an axis."""

import numpy as np

from ..._algorithms.sorting import argsort_lines, sort_lines
from ..._dispatch.front import (
    Array,
    Floats,
    Indices,
    Out,
    Saved,
    Shape,
    Targets,
    around_axis,
    backends,
    backward_of,
    check_saved,
    check_shape,
    checked_axis,
    empty,
    forward_of,
    inline,
    op,
    result,
)

__all__ = ["argsort", "sort", "sort_backward", "sort_forward"]

device = backends(__name__)


@inline(memoize=True)
def _lines(shape: Shape, axis: int) -> tuple[int, int, int]:
    return around_axis(shape, checked_axis(axis, len(shape)))


@inline
def _order(x: Array, lines: Shape, order: Array) -> Array:
    argsort_lines(x.reshape(lines), order.reshape(lines))
    return order


@op
def argsort(x: Targets, axis: int = -1, *, out: Out = None) -> Indices:
    """The positions that sort each line of `x` along `axis`, which may hold floats or integers.

    The sort is stable: equal elements keep their order. NaN comes last, and -0.0 equals 0.0.

    Examples
    --------
    >>> argsort([3.0, np.nan, 1.0, 3.0])
    array([2, 0, 3, 1])
    """
    return _order(x, _lines(x.shape, axis), result(out, x.shape, x, np.int64))


@op
def sort(x: Floats, axis: int = -1, *, out: Out = None) -> Array:
    """Each line of `x` along `axis` in ascending order, with NaN last.

    ::

        y = take_along_axis(x, argsort(x, axis), axis)

    Examples
    --------
    >>> sort([3.0, np.nan, 1.0, 2.0])
    array([ 1.,  2.,  3., nan])
    """
    lines, y = _lines(x.shape, axis), result(out, x.shape, x)
    sort_lines(x.reshape(lines), y.reshape(lines))
    return y


def _sort_saving(x: Floats, axis: int = -1, *, out: Out = None) -> tuple[Array, Saved]:
    lines, y = _lines(x.shape, axis), result(out, x.shape, x)
    order = _order(x, lines, empty(x.shape, x, np.int64))
    device(x).pick_lines(x.reshape(lines), order.reshape(lines), y.reshape(lines))
    return y, order


sort_forward = forward_of(sort, _sort_saving)


@backward_of(sort, "x")
def sort_backward(grad: Floats, x: Floats, axis: int = -1, *, saved: Saved = None, out: Out = None) -> Array:
    """The gradient of `sort`. Each result is a copy of one element, so ``dx[argsort(x)[k]] = grad[k]``."""
    lines = _lines(x.shape, axis)
    check_shape("grad", grad, x.shape)
    dx = result(out, x.shape, x)
    if saved is None:
        order = _order(x, lines, empty(lines, x, np.int64))
    else:
        check_saved(saved, x.shape, x, np.int64)
        order = saved.reshape(lines)
    device(x).place(grad.reshape(lines), order, dx.reshape(lines))
    return dx
