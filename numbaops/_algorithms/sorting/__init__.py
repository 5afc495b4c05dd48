"""A stable sort on both devices."""

from ..._lang import Array, inline
from ..._runtime.arrays import backends, empty

_device = backends(__name__)


@inline
def argsort(keys: Array, order: Array, descending: bool) -> None:
    """Write into the int64 `order` the positions that sort `keys` along its last axis.

    Both are C-contiguous, with one shape; `keys` holds floats or int64. Equal keys keep their
    order in either direction. NaN counts as the largest value, and the two zeros as equal.
    """
    if keys.size:
        _device(keys).argsort(keys, order, keys.shape[-1], descending)


@inline
def _transposed(x: Array) -> Array:
    y = empty((x.shape[0], x.shape[2], x.shape[1]), x)
    _device(x).transpose(x, y)
    return y


@inline
def argsort_lines(keys: Array, order: Array) -> None:
    """`argsort`, ascending, along the middle axis of ``(outer, length, inner)`` arrays."""
    if keys.size and keys.shape[2] == 1:
        _device(keys).argsort(keys, order, keys.shape[1], False)
    elif keys.size:
        rows = _transposed(keys)
        row_order = empty(rows.shape, order)
        _device(keys).argsort(rows, row_order, keys.shape[1], False)
        _device(keys).transpose(row_order, order)


@inline
def sort_lines(x: Array, y: Array) -> None:
    """Write to `y` the floats `x` in the order of `argsort_lines`. On the CPU this is faster than that."""
    if x.size and x.shape[2] == 1:
        _device(x).sort(x, y, x.shape[1])
    elif x.size:
        rows = _transposed(x)
        sorted_rows = empty(rows.shape, x)
        _device(x).sort(rows, sorted_rows, x.shape[1])
        _device(x).transpose(sorted_rows, y)
