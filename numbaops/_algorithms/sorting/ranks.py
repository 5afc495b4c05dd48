"""Map a sort's keys to integers with the same order."""

from numba import types

from ..._lang import Number, formula, select
from ..._lang.primitives import bits


@formula
def rank_of(key: Number) -> Number:
    """An int64 that grows with `key`. Every NaN gets the same one, above that of infinity."""
    if not key.is_float:
        return key.astype(types.int64)
    magnitude = bits(abs(key))
    above_infinity = bits(key.constant(float("inf"))) + 1
    return select(key != key, above_infinity, select(key < 0, -magnitude, magnitude)).astype(types.int64)
