"""Choosing elements by their index, and indices by their element."""

from typing import Any

import numpy as np

from ..._algorithms.indices import check_indices
from ..._dispatch.front import (
    Array,
    DType,
    Floats,
    Grads,
    Indices,
    Out,
    Saved,
    Shape,
    around_axis,
    backends,
    backward_of,
    check_at_least_zero,
    check_saved,
    check_shape,
    checked_axis,
    compiled_as,
    empty,
    fail,
    fill,
    forward_of,
    inline,
    op,
    replaced,
    result,
    several,
    upstream,
)
from .walks import walk_for

__all__ = ["one_hot", "take_along_axis", "take_along_axis_backward", "topk", "topk_backward", "topk_forward"]

device = backends(__name__)


@op
def take_along_axis(x: Floats, indices: Indices, axis: int, *, out: Out = None) -> Array:
    """Pick elements from each line of `x` along `axis`, as `numpy.take_along_axis` does.

    ::

        y[i, k, j] = x[i, indices[i, k, j], j]

    The two arrays have one rank, and their other axes broadcast. Negative indices count from the end.

    Examples
    --------
    >>> take_along_axis([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], [[0], [-1]], axis=1)
    array([[1.],
           [6.]])
    """
    shape, walk = walk_for(x.shape, indices.shape, axis)
    check_indices("indices", indices, -walk.length, walk.length)
    y = result(out, shape, x)
    if y.size:
        device(x).take(x, indices, walk, y)
    return y


@backward_of(take_along_axis, "x")
def take_along_axis_backward(
    grad: Floats, x: Floats, indices: Indices, axis: int, *, out: Out = None
) -> Array:
    """The gradient of `take_along_axis`. Each pick of an element adds to it::

    dx[i, l, j] = sum(grad[i, k, j] for k where indices[i, k, j] == l)
    """
    shape, walk = walk_for(x.shape, indices.shape, axis)
    check_indices("indices", indices, -walk.length, walk.length)
    check_shape("grad", grad, shape)
    dx = result(out, x.shape, x)
    if grad.size:
        device(x).scatter_add(grad, indices, walk, dx)
    else:
        fill(dx, 0)
    return dx


@inline(memoize=True)
def _top_shapes(shape: Shape, k: int, axis: int) -> tuple[Shape, Shape, Shape]:
    """The shape of `topk`'s results; then that of `x` and theirs as ``(outer, axis, inner)``."""
    axis = checked_axis(axis, len(shape))
    outer, length, inner = around_axis(shape, axis)
    if not 0 <= k <= length:
        fail(ValueError, "k is {}, but must be from 0 to {}, the length of axis {}", k, length, axis)
    return replaced(shape, axis, k), (outer, length, inner), (outer, k, inner)


@op(saves=True)
def topk(x: Floats, k: int, axis: int = -1, *, out: Out = None) -> tuple[tuple[Array, Array], Saved]:
    """The `k` largest elements along `axis`, largest first, as ``(values, indices)``.

    Among equal elements the first index wins. NaN counts as the largest.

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


def _storage(dtype: Any) -> tuple[Any, int]:
    """A dtype of the same size that kernels can write, and the number in it that stands for one."""
    if np.dtype(dtype).kind not in "fiub" or np.dtype(dtype).itemsize > 8:
        fail(TypeError, "dtype is {}, but must hold real numbers of up to 64 bits", np.dtype(dtype))
    return (np.uint16, 0x3C00) if dtype is np.float16 else (dtype, 1)


compiled_as(_storage)(lambda dtype: lambda dtype: (dtype, 1))


@op
def one_hot(indices: Indices, num_classes: int, dtype: DType = np.float32, *, out: Out = None) -> Array:
    """Rows of zeros with a one at each index, with shape ``indices.shape + (num_classes,)``.

    Examples
    --------
    >>> one_hot([2, 0], 3)
    array([[0., 0., 1.],
           [1., 0., 0.]], dtype=float32)
    """
    check_at_least_zero("num_classes", num_classes)
    if num_classes >= 2**60:  # NumPy has no longer rows, even in an empty array
        fail(ValueError, "num_classes is {}, but must be under 2**60", num_classes)
    stored, one = _storage(dtype)
    check_indices("indices", indices, 0, num_classes)
    y = result(out, indices.shape + (num_classes,), indices, dtype)
    device(y).mark(indices.reshape(indices.size), one, y.reshape(indices.size, num_classes).view(stored))
    return y
