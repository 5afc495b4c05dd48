"""Sums and means of bags of rows."""

from typing import Literal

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
    fill,
    host,
    inline,
    op,
    result,
)
from .offsets import check_offsets
from .padding import checked_padding, sum_by_id

__all__ = ["embedding_bag", "embedding_bag_backward"]

device = backends(__name__)


Mode = Literal["mean", "sum"]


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
    padding, bounds = checked_padding(ids, table, padding_idx), _bag_bounds(ids, offsets)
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
    padding, bounds = checked_padding(ids, table, padding_idx), _bag_bounds(ids, offsets)
    check_shape("grad", grad, (bounds.size - 1, table.shape[1]))
    dtable = result(out, table.shape, table)
    shares, owners = empty(grad.shape, grad), empty((ids.size,), ids)
    device(table).share_out(
        grad, ids.reshape(ids.size), bounds, padding, bool(mode == "mean"), shares, owners
    )
    sum_by_id(shares, owners, ids, padding, dtable)
    return dtable
