"""The largest or smallest elements along an axis."""

import numpy as np

from ..._dispatch.front import (
    Array,
    Floats,
    Grads,
    Indices,
    Out,
    Saved,
    Shape,
    around_axis,
    backends,
    backward_of,
    check_saved,
    checked_axis,
    empty,
    fail,
    forward_of,
    inline,
    op,
    replaced,
    result,
    several,
    upstream,
)

__all__ = ["topk", "topk_backward", "topk_forward"]

device = backends(__name__)


@inline(memoize=True)
def _top_shapes(shape: Shape, k: int, axis: int) -> tuple[Shape, Shape, Shape]:
    """The shape of `topk`'s results; then that of `x` and theirs as ``(outer, axis, inner)``."""
    axis = checked_axis(axis, len(shape))
    outer, length, inner = around_axis(shape, axis)
    if not 0 <= k <= length:
        fail(ValueError, "k is {}, but must be from 0 to {}, the length of axis {}", k, length, axis)
    return replaced(shape, axis, k), (outer, length, inner), (outer, k, inner)


@op(saves=True)
def topk(x: Floats, k: int, axis: int = -1, *, out: Out = None) -> tuple[tuple[Array, Indices], Saved]:
    """The `k` largest elements along `axis`, largest first, as ``(values, indices)``.

    Among equal elements the first index wins. NaN counts as the largest. Only the `k` are sorted, so
    the time is linear in the length of the axis.

    Examples
    --------
    >>> topk([1.0, 5.0, 2.0, 5.0], 3)
    (array([5., 5., 2.]), array([1, 3, 2]))
    """
    shape, lines, tops = _top_shapes(x.shape, k, axis)
    out_values, out_indices = several(out, 2)
    values, indices = result(out_values, shape, x), result(out_indices, shape, x, np.int64)
    if values.size:
        device(x).select_top(x.reshape(lines), values.reshape(tops), indices.reshape(tops))
    return (values, indices), indices


@backward_of(topk, "x")
def topk_backward(
    grad: Grads, x: Floats, k: int, axis: int = -1, *, saved: Saved = None, out: Out = None
) -> Array:
    """The gradient of `topk`: ``grad[0]`` at the chosen indices, and zero elsewhere."""
    shape, lines, tops = _top_shapes(x.shape, k, axis)
    grad_values = upstream(several(grad, 2)[0], shape, x)
    dx = result(out, x.shape, x)
    if saved is None:
        indices = empty(tops, x, np.int64)
        if indices.size:
            device(x).select_top(x.reshape(lines), empty(tops, x), indices)
    else:
        check_saved(saved, shape, x, np.int64)
        indices = saved.reshape(tops)
    device(x).place(grad_values.reshape(tops), indices, dx.reshape(lines))
    return dx


topk_forward = forward_of(topk)
