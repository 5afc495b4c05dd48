"""The search for a bad index on a GPU."""

import numpy as np

from ..._lang import Array
from ..._runtime.arrays import full
from ..._runtime.cuda import cuda, grid_range, launch_flat, outcome
from .formulas import is_outside


@cuda.jit
def _first_outside(indices: Array, low: int, high: int, ignore: int | None, first: Array) -> None:
    for position in grid_range(indices.size):
        if is_outside(indices[position], low, high, ignore):
            cuda.atomic.min(first, 0, position)


def first_outside(indices: Array, low: int, high: int, ignore: int | None) -> int:
    """The position of the first bad index, or the number of indices."""
    first = full((1,), indices.size, indices, np.int64)
    launch_flat(_first_outside, indices.size, indices.ravel(), low, high, ignore, first)
    return outcome(first, indices.size)
