"""Quantising the rows that multiply an integer weight: a block becomes a scale and 32 levels up to ±127."""

from numba import types

from ..._lang import Number, formula, larger
from ..._lang.floats import rounder
from ..._lang.primitives import bits, fma


@formula
def wider(magnitude: Number, x: Number) -> Number:
    """Update the bits of the largest magnitude. As integers, those of NaN are above all others."""
    return larger(bits(abs(x)), magnitude)


@formula
def least_magnitude(like: Number) -> Number:
    """Where `wider` starts, so that a block's factor never overflows."""
    return bits(like.constant(2.0 ** (-118 if like.is_single else -1014)))


@formula
def block_scales(magnitude: Number) -> tuple[Number, Number]:
    """The value of one level, and the factor that gives levels."""
    largest = magnitude.view(types.float32 if magnitude.dtype == types.int32 else types.float64)
    return largest * (1 / 127), 127.0 / largest


@formula
def level_of(x: Number, factor: Number) -> Number:
    """The nearest int32 level. If the block is not finite, neither is its scale, and any level will do."""
    return bits(fma(x, factor, rounder(x))).astype(types.int8).astype(types.int32)
