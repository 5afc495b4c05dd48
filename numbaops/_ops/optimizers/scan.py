"""The usual case, with no Python per array: entries read straight from NumPy's array objects."""

import numpy as np

from ..._lang import (
    ALIGNED,
    C_CONTIGUOUS,
    WRITEABLE,
    Array,
    array_fields,
    compiled,
    inline,
    is_ndarray,
    scratch,
    tuple_items,
)
from ..._runtime import ceil_div
from .table import ADDRESS, BLOCK, CONTIGUOUS, FIRST_BLOCK, GRAD, PARAM, RANK, SCALE, SIZE


@inline
def _any_overlap(starts: Array, stops: Array) -> bool:
    """Whether any of these ranges meet. Shell's method sorts them on the way."""
    gap = starts.size
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for i in range(gap, starts.size):
            while i >= gap and starts[i - gap] > starts[i]:
                starts[i - gap], starts[i] = starts[i], starts[i - gap]
                stops[i - gap], stops[i] = stops[i], stops[i - gap]
                i -= gap
    for i in range(1, starts.size):
        if starts[i] < stops[i - 1]:
            return True
    return False


@compiled
def scan(columns: int, dtype: int, itemsize: int, entries: Array) -> int:
    """Fill `entries` from the tuple of tuples whose ``id`` is `columns`, and count the blocks.

    Gives -1 unless all are contiguous arrays that lie apart, have their parameter's shape and the
    `dtype` with this ``id``, and can be written where need be.
    """
    count, roles, _ = entries.shape
    starts, stops = scratch(count * roles, np.int64), scratch(count * roles, np.int64)
    blocks = 0
    for role in range(roles):
        column = tuple_items(tuple_items(columns)[role])
        needed = C_CONTIGUOUS | ALIGNED | (0 if role == GRAD else WRITEABLE)
        if column.size != count:
            return -1
        for a in range(count):
            if not is_ndarray(column[a]):
                return -1
            address, shape, its_dtype, flags = array_fields(column[a])
            model = array_fields(tuple_items(tuple_items(columns)[PARAM])[a])[1]
            size, same_shape = 1, shape.size == model.size
            for axis in range(shape.size):
                size, same_shape = size * shape[axis], same_shape and shape[axis] == model[axis]
            if (
                its_dtype != dtype
                or flags & needed != needed
                or not (size == 1 if role == SCALE else same_shape)
            ):
                return -1
            entry = entries[a, role]
            entry[ADDRESS], entry[SIZE], entry[FIRST_BLOCK], entry[RANK] = address, size, blocks, CONTIGUOUS
            starts[role * count + a], stops[role * count + a] = address, address + size * itemsize
            blocks += ceil_div(size, BLOCK) if role == PARAM else 0
    return -1 if _any_overlap(starts, stops) else blocks
