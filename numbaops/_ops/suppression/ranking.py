"""Ordering scored items, and returning those that are chosen."""

import numpy as np

from ..._algorithms.sorting import argsort
from ..._dispatch.front import (
    Array,
    copy,
    empty,
    inline,
    result,
)


@inline
def best_first(scores: Array) -> Array:
    order = empty(scores.shape, scores, np.int64)
    argsort(scores, order, True)
    return order


@inline
def delivered(indices: Array, out: Array) -> Array:
    y = result(out, indices.shape, indices)
    copy(indices, y)
    return y
