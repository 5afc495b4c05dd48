"""The search for a bad index on the CPU."""

from ..._lang import Flat, any_lane, compiled, lanes, mask_of
from .formulas import is_outside


@compiled
def first_outside(indices: Flat, low: int, high: int, ignore: int | None) -> int:
    """The position of the first bad index, or the number of indices."""
    for j in lanes(indices.size):
        if any_lane(mask_of(j) & is_outside(indices[j], low, high, ignore)):
            for position in range(j.start, indices.size):
                if is_outside(indices[position], low, high, ignore):
                    return position
    return indices.size
