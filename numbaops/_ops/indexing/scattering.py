"""Combining elements into an array, at their indices along an axis."""

from ..._algorithms.indices import check_indices
from ..._algorithms.items import each
from ..._algorithms.segments import NO_SEGMENT, Segments, gather_by_id, reduce_by_id, segment_sizes
from ..._dispatch.front import (
    Array,
    Floats,
    Indices,
    Out,
    backends,
    backward_of,
    check_shape,
    copy,
    empty,
    fill,
    inline,
    op,
    result,
    several,
    zeros,
)
from .combining import Reduce, gradient_of, reducer_of, tables_of
from .walks import Walk, scatter_walks

__all__ = ["scatter_reduce", "scatter_reduce_backward"]

device = backends(__name__)


@inline
def _checked(x: Array, indices: Array, source: Array, axis: int) -> tuple[Walk, Walk]:
    walks = scatter_walks(x.shape, indices.shape, source.shape, axis)
    check_indices("indices", indices, 0, walks[0].length)
    return walks


@inline
def _is_plain_sum(is_sum: bool, include_self: bool, indices: Array, source: Array) -> bool:
    """Whether it is `x` plus the transpose of `take_along_axis`, which needs no ids."""
    return is_sum and include_self and 0 < indices.size == source.size


@inline
def _as_segments(
    x: Array, indices: Array, source: Array, walks: tuple[Walk, Walk], include_self: bool
) -> tuple[Segments, Array]:
    """Each element of `x` is a segment. Gives the geometry, and the id of each element of `source`."""
    into_x, into_source = walks
    ids = empty((source.size,), indices)
    if indices.size < source.size:
        fill(ids, NO_SEGMENT)
    if indices.size:
        device(x).locate(indices, into_x, into_source, ids)
    return Segments(x.size, 1, into_x.groups, include_self), ids


@op
def scatter_reduce(
    x: Floats,
    indices: Indices,
    source: Floats,
    axis: int,
    reduce: Reduce = "sum",
    include_self: bool = True,
    *,
    out: Out = None,
) -> Array:
    """A copy of `x` into which `source` is combined at `indices`, as `torch.scatter_reduce` does.

    ::

        y[i, l, j] = reduce(x[i, l, j], and source[i, k, j] for k where indices[i, k, j] == l)

    Without `include_self`, an element of `x` is left out wherever anything lands on it. The three
    arrays have one rank, and do not broadcast: `indices` is no longer than `source` along any axis,
    nor than `x` along any but `axis`. No index is negative.

    Examples
    --------
    >>> scatter_reduce([1.0, 2.0, 3.0], [0, 2, 0], [10.0, 20.0, 30.0], 0)
    array([41.,  2., 23.])
    """
    walks, y = _checked(x, indices, source, axis), result(out, x.shape, x)
    if _is_plain_sum(bool(reduce == "sum"), include_self, indices, source):
        device(x).scatter_add(source, indices, walks[0], y, x)
    else:
        segments, ids = _as_segments(x, indices, source, walks, include_self)
        reduce_by_id(reducer_of(reduce), segments, ids, (source,), x, (y,))
    return y


@inline
def _own_id(s: int, sizes: Array) -> None:
    """Replace the size of a segment by the id of its element of `x`, which counts only if that is 0."""
    sizes[s] = NO_SEGMENT if sizes[s] else s


@backward_of(scatter_reduce, "x", "source")
def scatter_reduce_backward(
    grad: Floats,
    x: Floats,
    indices: Indices,
    source: Floats,
    axis: int,
    reduce: Reduce = "sum",
    include_self: bool = True,
    *,
    out: Out = None,
) -> tuple[Array, Array]:
    """The gradients of `scatter_reduce`. An element counts towards one result alone::

        dx = grad * slope,  dsource = take_along_axis(grad, indices, axis) * slope

    The slopes are those of `segment_reduce_backward`. An element of `x` that is left out has none, and
    so takes no share from the elements of `source` that it ties with.

    Examples
    --------
    >>> scatter_reduce_backward([1.0], [3.0], [0, 0, 0], [1.0, 3.0, 3.0], 0, "max", False)
    (array([0.]), array([0. , 0.5, 0.5]))
    """
    walks = _checked(x, indices, source, axis)
    check_shape("grad", grad, x.shape)
    out_x, out_source = several(out, 2)
    dx, dsource = result(out_x, x.shape, x), result(out_source, source.shape, x)
    if _is_plain_sum(bool(reduce == "sum"), include_self, indices, source):
        copy(grad, dx)
        device(x).take(grad, indices, walks[0], dsource)
        return dx, dsource
    segments, ids = _as_segments(x, indices, source, walks, include_self)
    tables = tables_of(reduce)(grad, segments, ids, source, x)
    own_ids = zeros((x.size,), ids) if include_self else segment_sizes(ids, x.size)
    each(_own_id, x.size, 2, (own_ids,))
    gather_by_id(gradient_of(reduce), 1, own_ids, (x,), tables, dx)
    gather_by_id(gradient_of(reduce), 1, ids, (source,), tables, dsource)
    return dx, dsource
