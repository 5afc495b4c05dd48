"""Looking up rows of a table.

All but the plain look-up are one product with a sparse matrix, `sum_segments`: row ``s`` of the
result adds the rows ``picks[bounds[s] : bounds[s + 1]]`` of a source. A bag picks rows of the
table. A row of the table's gradient picks the upstream rows of its id, in order of position.
"""

from typing import Literal

from ..._algorithms.indices import check_indices
from ..._dispatch.front import (
    Array,
    Floats,
    Indices,
    Out,
    backends,
    backward_of,
    check_rank,
    check_shape,
    copy,
    empty,
    fail,
    fill,
    host,
    inline,
    op,
    public_function,
    result,
    several,
)
from .offsets import check_offsets

__all__ = [
    "embedding",
    "embedding_backward",
    "embedding_backward_sparse",
    "embedding_bag",
    "embedding_bag_backward",
]

device = backends(__name__)

Mode = Literal["mean", "sum"]
NO_PADDING = -1


@inline
def _checked_padding(ids: Array, table: Array, padding_idx: int | None) -> int:
    """Check what every op here takes. Gives the padding row, counted from the front."""
    check_rank("table", table, 2, "(rows, features)")
    rows = table.shape[0]
    check_indices("ids", ids, 0, rows)
    if padding_idx is None:
        return NO_PADDING
    if not -rows <= padding_idx < rows:
        fail(IndexError, "padding_idx is {}, but table has {} rows", padding_idx, rows)
    return padding_idx % rows


@inline
def _sum_by_id(source: Array, owners: Array | None, ids: Array, padding: int, dtable: Array) -> None:
    """Add row ``owners[p]`` of `source`, or row ``p``, to row ``ids[p]`` of a table of zeros."""
    picks, bounds = empty((ids.size,), ids), empty((dtable.shape[0] + 1,), ids)
    device(ids).group_by_row(ids.reshape(ids.size), owners, padding, picks, bounds)
    device(ids).sum_segments(source, picks, bounds, NO_PADDING, False, dtable)


@op
def embedding(ids: Indices, table: Floats, padding_idx: int | None = None, *, out: Out = None) -> Array:
    """The rows of `table` that `ids` name, with shape ``ids.shape + (features,)``.

    ::

        y[p] = table[ids[p]]

    As in PyTorch, the row `padding_idx` is read like any other, and only its gradient is zero.

    Examples
    --------
    >>> embedding([2, 0], [[0.0, 0.5], [1.0, 1.5], [2.0, 2.5]])
    array([[2. , 2.5],
           [0. , 0.5]])
    """
    _checked_padding(ids, table, padding_idx)
    y = result(out, ids.shape + table.shape[1:], table)
    device(table).look_up(ids.reshape(ids.size), table, y.reshape(ids.size, table.shape[1]))
    return y


@backward_of(embedding, "table")
def embedding_backward(
    grad: Floats, ids: Indices, table: Floats, padding_idx: int | None = None, *, out: Out = None
) -> Array:
    """The gradient of `embedding`. Each use of a row adds to it::

    dtable[r] = sum(grad[p] for p where ids[p] == r)
    """
    padding = _checked_padding(ids, table, padding_idx)
    check_shape("grad", grad, ids.shape + table.shape[1:])
    dtable = result(out, table.shape, table)
    _sum_by_id(grad.reshape(ids.size, table.shape[1]), None, ids, padding, dtable)
    return dtable


@public_function
def embedding_backward_sparse(
    grad: Floats, ids: Indices, table: Floats, padding_idx: int | None = None, *, out: Out = None
) -> tuple[Array, Array]:
    """`embedding_backward` as ``(rows, values)``: the sorted rows in use, and their gradients.

    The padding row is left out. The optimizers take `rows` as ``rows=``, and `values` as the gradient.

    Examples
    --------
    >>> embedding_backward_sparse([[1.0], [2.0], [4.0]], [7, 3, 7], np.zeros((10, 1)))
    (array([3, 7]), array([[2.],
           [5.]]))
    """
    padding = _checked_padding(ids, table, padding_idx)
    check_shape("grad", grad, ids.shape + table.shape[1:])
    out_rows, out_values = several(out, 2)
    picks, bounds, used = empty((ids.size,), ids), empty((ids.size + 1,), ids), empty((ids.size,), ids)
    count = device(ids).group_by_used_row(ids.reshape(ids.size), table.shape[0], padding, picks, bounds, used)
    rows, values = result(out_rows, (count,), ids), result(out_values, (count, table.shape[1]), table)
    copy(used[:count], rows)
    source = grad.reshape(ids.size, table.shape[1])
    device(ids).sum_segments(source, picks, bounds[: count + 1], NO_PADDING, False, values)
    return rows, values


@inline
def _bag_bounds(ids: Array, offsets: Array | None) -> Array:
    """Where each bag starts in the flattened `ids`, and then where the last one ends."""
    if offsets is None:
        check_rank("ids without offsets", ids, 2, "(bags, length)")
        bounds = empty((ids.shape[0] + 1,), ids)
        device(ids).multiples(ids.shape[-1], bounds)
    else:
        check_rank("ids with offsets", ids, 1, "(total,)")
        check_rank("offsets", offsets, 1, "(bags,)")
        check_offsets(host(offsets), ids.size)
        bounds = empty((offsets.size + 1,), ids)
        copy(offsets, bounds[:-1])
        fill(bounds[-1:], ids.size)
    return bounds


@op
def embedding_bag(
    ids: Indices,
    table: Floats,
    offsets: Indices | None = None,
    mode: Mode = "mean",
    padding_idx: int | None = None,
    *,
    out: Out = None,
) -> Array:
    """The mean or the sum of each bag's rows of `table`, with shape ``(bags, features)``.

    ::

        y[b] = sum(table[ids[p]] for p in bag b) / count[b]

    The bags are the rows of a 2-D `ids`, or the runs of a 1-D `ids` that start at `offsets`. An id
    equal to `padding_idx` joins neither the sum nor the count. An empty bag gives zeros.

    Examples
    --------
    >>> embedding_bag([0, 1, 2], [[1.0], [2.0], [8.0]], offsets=[0, 2, 2])
    array([[1.5],
           [0. ],
           [8. ]])
    """
    padding, bounds = _checked_padding(ids, table, padding_idx), _bag_bounds(ids, offsets)
    y = result(out, (bounds.size - 1, table.shape[1]), table)
    device(table).sum_segments(table, ids.reshape(ids.size), bounds, padding, bool(mode == "mean"), y)
    return y


@backward_of(embedding_bag, "table")
def embedding_bag_backward(
    grad: Floats,
    ids: Indices,
    table: Floats,
    offsets: Indices | None = None,
    mode: Mode = "mean",
    padding_idx: int | None = None,
    *,
    out: Out = None,
) -> Array:
    """The gradient of `embedding_bag`. Each member of a bag gets an equal share::

    dtable[r] = sum(grad[b] / count[b] for each p in a bag b where ids[p] == r)
    """
    padding, bounds = _checked_padding(ids, table, padding_idx), _bag_bounds(ids, offsets)
    check_shape("grad", grad, (bounds.size - 1, table.shape[1]))
    dtable = result(out, table.shape, table)
    shares, owners = empty(grad.shape, grad), empty((ids.size,), ids)
    device(table).share_out(
        grad, ids.reshape(ids.size), bounds, padding, bool(mode == "mean"), shares, owners
    )
    _sum_by_id(shares, owners, ids, padding, dtable)
    return dtable
