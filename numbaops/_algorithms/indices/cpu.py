"""The search for a bad index on the CPU."""

import numpy as np

from ..._lang import Array, Flat, any_lane, broadcast, compiled, lanes, mask_of, scratch
from ..._runtime.kernels import kernel
from .formulas import is_outside

LEAST_SHARED = 1 << 16


@kernel
def _flag_outside(
    lo: int, hi: int, indices: Flat, low: int, high: int, ignore: int | None, flag: Array
) -> None:
    found = broadcast(False)
    for j in lanes(lo, hi):
        found |= mask_of(j) & is_outside(indices[j], low, high, ignore)
    if any_lane(found):
        flag[0] = 1


@compiled
def first_outside(indices: Flat, low: int, high: int, ignore: int | None) -> int:
    """The position of the first bad index, or the number of indices."""
    if indices.size >= LEAST_SHARED:
        flag = scratch(1, np.int64)
        flag[0] = 0
        _flag_outside.over(indices.size, 2, indices, low, high, ignore, flag)
        if not flag[0]:
            return indices.size
    for j in lanes(indices.size):
        if any_lane(mask_of(j) & is_outside(indices[j], low, high, ignore)):
            for position in range(j.start, indices.size):
                if is_outside(indices[position], low, high, ignore):
                    return position
    return indices.size
