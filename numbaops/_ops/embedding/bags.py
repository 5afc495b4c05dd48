"""Sums, means and maxima of bags of rows."""

from typing import Literal

from ..._algorithms.items import each
from ..._algorithms.reduce import SUM, unchanged
from ..._algorithms.segments import Segments, group_by_id, reduce_by_id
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
    inline,
    op,
    pick,
    reshaped,
    result,
)
from .offsets import check_offsets
from .padding import NO_PADDING, checked_padding, sum_by_id

__all__ = ["embedding_bag", "embedding_bag_backward"]

device = backends(__name__)


Mode = Literal["mean", "sum", "max"]
_TOTAL = SUM._replace(finish=unchanged)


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
        check_offsets(offsets, ids.size)
        bounds = empty((offsets.size + 1,), ids)
        copy(offsets, bounds[:-1])
        fill(bounds[-1:], ids.size)
    return bounds


@inline
def _checked_weights(weights: Array | None, ids: Array, is_sum: bool) -> Array | None:
    if weights is not None and not is_sum:
        fail(ValueError, "per_sample_weights needs mode='sum'")
    check_shape("per_sample_weights", weights, ids.shape)
    return reshaped(weights, (ids.size,))


@inline
def _sums(
    table: Array, ids: Array, weights: Array, bounds: Array, padding: int, mean: bool, y: Array
) -> None:
    device(table).sum_segments(table, ids, weights, bounds, padding, mean, y)


@inline
def _maxima(table: Array, ids: Array, _: Array, bounds: Array, padding: int, mean: bool, y: Array) -> Array:
    """Also gives the element of the flattened `table` that each is, or `NO_SEGMENT`."""
    sources = empty(y.shape, ids)
    device(table).max_segments(table, ids, bounds, padding, y, sources)
    return sources


@inline
def _route_to_maxima(
    grad: Array, table: Array, ids: Array, _: Array, bounds: Array, padding: int, mean: bool, dtable: Array
) -> None:
    sources = _maxima(table, ids, _, bounds, padding, mean, empty(grad.shape, grad))
    reduce_by_id(_TOTAL, Segments(table.size, 1, 1, False), sources.ravel(), (grad,), None, (dtable,))


@inline
def _share_among_members(
    grad: Array, _: Array, ids: Array, weights: Array, bounds: Array, padding: int, mean: bool, dtable: Array
) -> None:
    shares, owners = empty(grad.shape, grad), empty(ids.shape, ids)
    device(grad).share_out(grad, ids, bounds, padding, mean, shares, owners)
    if weights is None:
        sum_by_id(shares, owners, ids, padding, dtable)
    else:
        order, starts = group_by_id(ids, None, padding, len(dtable))
        picks, factors = empty(ids.shape, ids), empty(ids.shape, grad)
        each(_reorder, ids.size, 16, (order, starts, owners, weights, picks, factors))
        device(grad).sum_segments(shares, picks, factors, starts, NO_PADDING, False, dtable)


@inline
def _reorder(
    p: int, order: Array, starts: Array, owners: Array, weights: Array, picks: Array, factors: Array
) -> None:
    if p < starts[-1]:  # the padding is not listed
        picks[p], factors[p] = owners[order[p]], weights[order[p]]


@op
def embedding_bag(
    ids: Indices,
    table: Floats,
    offsets: Indices | None = None,
    mode: Mode = "mean",
    padding_idx: int | None = None,
    per_sample_weights: Floats | None = None,
    *,
    out: Out = None,
) -> Array:
    """The mean, the sum or the maximum of each bag's rows of `table`, with shape ``(bags, features)``.

    ::

        y[b] = sum(table[ids[p]] for p in bag b) / count[b]

    The bags are the rows of a 2-D `ids`, or the runs of a 1-D `ids` that start at `offsets`. An id
    equal to `padding_idx` joins neither the sum nor the count. An empty bag gives zeros.
    In a sum, `per_sample_weights` scales each id's row, and has a gradient under `grad`.

    Examples
    --------
    >>> embedding_bag([0, 1, 2], [[1.0], [2.0], [8.0]], offsets=[0, 2, 2])
    array([[1.5],
           [0. ],
           [8. ]])
    """
    weights = _checked_weights(per_sample_weights, ids, bool(mode == "sum"))
    padding, bounds = checked_padding(ids, table, padding_idx), _bag_bounds(ids, offsets)
    y = result(out, (bounds.size - 1, table.shape[1]), table)
    pick(mode == "max", _maxima, _sums)(table, ids.ravel(), weights, bounds, padding, bool(mode == "mean"), y)
    return y


@backward_of(embedding_bag, "table")
def embedding_bag_backward(
    grad: Floats,
    ids: Indices,
    table: Floats,
    offsets: Indices | None = None,
    mode: Mode = "mean",
    padding_idx: int | None = None,
    per_sample_weights: Floats | None = None,
    *,
    out: Out = None,
) -> Array:
    """The gradient of `embedding_bag`. Each member of a bag gets an equal share, times its weight::

        dtable[r] = sum(grad[b] * weight[p] / count[b] for each p in a bag b where ids[p] == r)

    A maximum is a copy of the first largest element, or the first NaN, which gets all of its gradient.
    """
    weights = _checked_weights(per_sample_weights, ids, bool(mode == "sum"))
    padding, bounds = checked_padding(ids, table, padding_idx), _bag_bounds(ids, offsets)
    check_shape("grad", grad, (bounds.size - 1, table.shape[1]))
    dtable = result(out, table.shape, table)
    spread = pick(mode == "max", _route_to_maxima, _share_among_members)
    spread(grad, table, ids.ravel(), weights, bounds, padding, bool(mode == "mean"), dtable)
    return dtable
