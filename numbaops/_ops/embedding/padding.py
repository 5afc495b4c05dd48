"""The padding id, and the sum of a gradient's rows by id."""

from ..._algorithms.indices import check_indices
from ..._algorithms.segments import group_by_id
from ..._dispatch.front import (
    Array,
    backends,
    check_rank,
    fail,
    inline,
)

device = backends(__name__)


NO_PADDING = -1


@inline
def checked_padding(ids: Array, table: Array, padding_idx: int | None) -> int:
    """Check what every op here takes. Gives the padding row, counted from the front."""
    check_rank("table", table, 2, "(rows, features)")
    return padding_row(ids, table.shape[0], padding_idx)


@inline
def padding_row(ids: Array, rows: int, padding_idx: int | None) -> int:
    check_indices("ids", ids, 0, rows)
    if padding_idx is None:
        return NO_PADDING
    if not -rows <= padding_idx < rows:
        fail(IndexError, "padding_idx is {}, but table has {} rows", padding_idx, rows)
    return padding_idx % rows


@inline
def sum_by_id(source: Array, owners: Array | None, ids: Array, padding: int, dtable: Array) -> None:
    """Add row ``owners[p]`` of `source`, or row ``p``, to row ``ids[p]`` of a table of zeros."""
    picks, bounds = group_by_id(ids, owners, padding, dtable.shape[0])
    device(ids).sum_segments(source, picks, None, bounds, NO_PADDING, False, dtable)
