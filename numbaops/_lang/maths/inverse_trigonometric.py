"""Angles from their sine, cosine or tangent."""

import math

from ..._compiler.value import Value
from ..primitives import bits, copysign, fma, select, sqrt
from ..tracing import Number, formula
from .coefficients import ARCSIN, ARCTAN
from .common import by_width, fitted, real_formula


def _reduced_arcsin(a: Value) -> Number:
    """``arcsin(a)`` up to 1/2, and above that ``arccos(a) / 2``, which is ``arcsin(√((1 - a) / 2))``."""
    z = select(a > 0.5, fma(a, -0.5, 0.5), a * a)
    s = select(a > 0.5, sqrt(z), a)
    return fma(z * fitted(z, ARCSIN), s, s)


@real_formula
def arcsin(x: Number) -> Number:
    """The inverse of `sin`, in [-π/2, π/2]. NaN beyond ±1."""
    angle = _reduced_arcsin(abs(x))
    return copysign(select(abs(x) > 0.5, fma(angle, -2.0, math.pi / 2), angle), x)


@real_formula
def arccos(x: Number) -> Number:
    """The inverse of `cos`, in [0, π]. NaN beyond ±1."""
    angle = copysign(_reduced_arcsin(abs(x)), x)
    outer = fma(angle, 2.0, select(x < 0, math.pi, x.constant(0)))
    return select(abs(x) > 0.5, outer, math.pi / 2 - angle)


@formula
def arcsin_slope(x: Number) -> Number:
    """``1 / √(1 - x²)``."""
    return 1.0 / sqrt(fma(-x, x, 1.0))


def _angle(ratio: Value, is_steep: Value) -> Number:
    """``arctan(ratio)`` for a `ratio` in [0, 1], or where `is_steep` that of its reciprocal."""
    z = ratio * ratio
    angle = fma(z * fitted(z, ARCTAN), ratio, ratio)
    return select(is_steep, math.pi / 2 - angle, angle)


@real_formula
def arctan(x: Number) -> Number:
    """The inverse of `tan`, in [-π/2, π/2]."""
    a = abs(x)
    return copysign(_angle(select(a > 1, 1.0 / a, a), a > 1), x)


@formula
def arctan_slope(x: Number) -> Number:
    """``1 / (1 + x²)``, which is subnormal where ``x²`` first overflows."""
    scale = select(abs(x) > 2.0**60, by_width(x, 2.0**-60, 2.0**-500), x.constant(1))
    return scale * scale / fma(x * scale, x * scale, scale * scale)


@real_formula
def arctan2(y: Number, x: Number) -> Number:
    """The angle of the point ``(x, y)``, in [-π, π]."""
    is_steep = abs(y) > abs(x)
    low, high = select(is_steep, abs(x), abs(y)), select(is_steep, abs(y), abs(x))
    on_diagonal = select(high == 0, high, 1.0)  # two zeros or two infinities have no quotient
    angle = _angle(select(low == high, on_diagonal, low / high), is_steep)
    return copysign(select(bits(x) < 0, math.pi - angle, angle), y)
