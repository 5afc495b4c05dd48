"""Elements by their index along an axis."""

from ..._algorithms.indices import check_indices
from ..._dispatch.front import (
    Array,
    Floats,
    Indices,
    Out,
    Shape,
    backends,
    backward_of,
    check_rank,
    check_shape,
    fill,
    inline,
    op,
    result,
)
from .walks import Walk, walk_for

__all__ = ["take_along_axis", "take_along_axis_backward"]

device = backends(__name__)


@inline
def _walk(x: Array, indices: Array, axis: int | None) -> tuple[Shape, Walk]:
    if axis is None:
        check_rank("indices for axis=None", indices, 1, "(K,)")
        return walk_for((x.size,), (indices.size,), 0)
    return walk_for(x.shape, indices.shape, axis)


@op
def take_along_axis(x: Floats, indices: Indices, axis: int | None, *, out: Out = None) -> Array:
    """Pick elements from each line of `x` along `axis`, as `numpy.take_along_axis` does.

    ::

        y[i, k, j] = x[i, indices[i, k, j], j]

    The two arrays have one rank, and their other axes broadcast. Negative indices count from the end.
    With ``axis=None``, `x` is flattened.

    Examples
    --------
    >>> take_along_axis([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], [[0], [-1]], axis=1)
    array([[1.],
           [6.]])
    """
    shape, walk = _walk(x, indices, axis)
    check_indices("indices", indices, -walk.length, walk.length)
    y = result(out, shape, x)
    if y.size:
        device(x).take(x, indices, walk, y)
    return y


@backward_of(take_along_axis, "x")
def take_along_axis_backward(
    grad: Floats, x: Floats, indices: Indices, axis: int | None, *, out: Out = None
) -> Array:
    """The gradient of `take_along_axis`. Each pick of an element adds to it::

    dx[i, l, j] = sum(grad[i, k, j] for k where indices[i, k, j] == l)
    """
    shape, walk = _walk(x, indices, axis)
    check_indices("indices", indices, -walk.length, walk.length)
    check_shape("grad", grad, shape)
    dx = result(out, x.shape, x)
    if grad.size:
        device(x).scatter_add(grad, indices, walk, dx)
    else:
        fill(dx, 0)
    return dx
