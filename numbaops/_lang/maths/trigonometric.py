"""Sine, cosine and tangent, by subtracting multiples of π held in three parts (Cody and Waite)."""

import math

from ..._compiler.value import Value
from ..floats import flip_sign, rounder
from ..primitives import bits, fma, rarely, select
from ..tracing import Number, formula
from ..vector_variants import beyond
from .coefficients import COSPI, SIN, SINPI, TAN
from .common import by_width, clamp, fitted, real_formula

_PI_SINGLE = (math.pi, -8.742277657347586e-08, -3.4302489988857658e-15)
_PI_DOUBLE = (math.pi, 1.2246467991473532e-16, -2.9947698097183397e-33)


def _unless_huge(name: str, x: Value, usual: Value) -> Number:
    """Call the C library where the rounded 1/π could leave a remainder outside the polynomial's interval."""
    limit = by_width(x, 1e5, 1e13)
    if x.is_vector or x.on_gpu:
        return rarely(abs(x) > limit, lambda: x.call(name), usual)
    return beyond(limit, name, x, usual)


def _remainder(x: Value, n: Value) -> Number:
    """``x - n π``."""
    for part in by_width(x, _PI_SINGLE, _PI_DOUBLE):
        x = fma(n, -part, x)
    return x


def _sin_of_remainder(x: Value, n: Value) -> Number:
    """``sin(x - n π)``."""
    x = _remainder(x, n)
    z = x * x
    return clamp(fma(z * fitted(z, SIN), x, x), -1.0, 1.0)


@real_formula
def sin(x: Number) -> Number:
    """The sine of an angle in radians."""
    shifted = fma(abs(x), 1 / math.pi, rounder(x))
    flips = bits(shifted) ^ (bits(x) >> (x.dtype.bitwidth - 1))
    usual = flip_sign(_sin_of_remainder(abs(x), shifted - rounder(x)), flips)
    return _unless_huge("sin", x, usual)


@real_formula
def cos(x: Number) -> Number:
    """The cosine of an angle in radians."""
    shifted = fma(abs(x), 1 / math.pi, 0.5) + rounder(x)
    usual = flip_sign(_sin_of_remainder(abs(x), shifted - rounder(x) - 0.5), bits(shifted))
    return _unless_huge("cos", x, usual)


@real_formula
def tan(x: Number) -> Number:
    """The tangent of an angle in radians."""
    shifted = fma(abs(x), 2 / math.pi, rounder(x))
    r = _remainder(abs(x), 0.5 * (shifted - rounder(x)))
    t = fma(r * r * fitted(r * r, TAN), r, r)
    usual = select((bits(shifted) & 1) != 0, -1.0 / t, t)
    return _unless_huge("tan", x, flip_sign(usual, bits(x) >> (x.dtype.bitwidth - 1)))


@formula
def sincospi(x: Number) -> tuple[Number, Number]:
    """``sin(πx)`` and ``cos(πx)`` for ``|x| <= 2``."""
    shifted = fma(x, 2.0, rounder(x))
    quadrant = bits(shifted)
    r = fma(shifted - rounder(x), -0.5, x)
    z = r * r
    sine, cosine = r * fitted(z, SINPI), fitted(z, COSPI, 1.0)
    swap = (quadrant & 1) != 0
    return (
        flip_sign(select(swap, cosine, sine), quadrant >> 1),
        flip_sign(select(swap, sine, cosine), (quadrant + 1) >> 1),
    )
