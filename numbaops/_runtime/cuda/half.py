"""float16 conversions on the bit patterns, so that kernels hold float16 arrays as uint16."""

from numba import types

from ..._lang.primitives import bits, select, smaller
from ..._lang.tracing import Number, formula

_REBIAS = 2.0**112  # between the exponent biases, 127 and 15
_DROPPED_BITS = 13  # of float32's 23 fraction bits


@formula
def from_half(pattern: Number) -> Number:
    """The float32 that equals the float16 with these bits."""
    pattern = pattern.astype(types.int32)
    magnitude = (pattern & 0x7FFF) << _DROPPED_BITS
    finite = bits(magnitude.view(types.float32) * _REBIAS)
    unsigned = select((pattern & 0x7C00) == 0x7C00, magnitude | 0x7F800000, finite)
    return (unsigned | (pattern >> 15 << 31)).view(types.float32)


@formula
def to_half(x: Number) -> Number:
    """The bits of the float16 nearest to `x`, ties to even."""
    if not x.is_float:
        x = x.astype(types.float32)  # exact for every integer that float16 can hold
    fraction_bits = 23 if x.is_single else 52
    magnitude = smaller(abs(x), 65536.0)  # which encodes as infinity
    binade = (bits(magnitude) >> fraction_bits << fraction_bits).view(x.dtype)
    # A sum with `shift` has float16's spacing in its last place, so the addition does the rounding.
    shift = select(binade > 2.0**-14, binade, 2.0**-14) * 2.0 ** (fraction_bits - 10)
    rounded = (magnitude + shift - shift).astype(types.float32)
    unsigned = select(x != x, 0x7E00, bits(rounded * (1 / _REBIAS)) >> _DROPPED_BITS)
    return select(bits(x) < 0, unsigned | 0x8000, unsigned).astype(types.uint16)
