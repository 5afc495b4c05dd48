"""The exponential: ``exp(x) = 2^n exp(r)`` with ``x = n ln 2 + r`` and ``|r| <= ln(2) / 2``."""

import math

from ..._compiler.value import Value
from ..floats import has_avx512, ldexp, power_of_two, rounder, scale_down
from ..primitives import copysign, fma, larger, select, smaller
from ..tracing import Number, formula
from .coefficients import COTH, EXP, EXPM1, HALF_EXP2
from .common import by_width, clamp, exact_product, fitted, real_formula

LN2 = math.log(2)
LOG2_E = 1 / LN2


def ln2_remainder(x: Value) -> float:
    """What rounding ln 2 to the dtype of `x` loses."""
    return by_width(x, -1.904654299957768e-09, 2.3190468138462996e-17)


def exp_limit(x: Value) -> float:
    """Beyond ± this, exp is infinite, or zero even after multiplying it by its argument."""
    return by_width(x, 120.0, 780.0)


def nearest_integer(x: Number, factor: Number) -> Number:
    """``x * factor`` rounded to an integer, as a float. The product must be below 2²²."""
    return fma(x, factor, rounder(x)) - rounder(x)


def reduce_by_ln2(x: Value) -> tuple[Number, Number]:
    """The `n` and `r` of ``x = n ln 2 + r``."""
    n = nearest_integer(x, LOG2_E)
    return n, fma(n, -ln2_remainder(x), fma(n, -LN2, x))


def exp_fraction(r: Value) -> tuple[Number, Number]:
    """``exp(r)`` as ``(c + r) / (c - r)``, ``c = r coth(r/2)``: cheaper where a division follows anyway."""
    c = fitted(r * r, COTH, 2.0)
    return c + r, c - r


def gaussian(a: Value, scale: float) -> tuple[Number, Number]:
    """``exp(-scale a²)`` as ``(p, n)`` for ``p 2^n``, without rounding a². `scale` is a power of two."""
    high, low = exact_product(a * -scale, a)
    n = nearest_integer(high, LOG2_E)
    r = fma(n, -LN2, high) + fma(n, -ln2_remainder(a), low)
    return fitted(r, EXPM1, 1.0, 1.0), n


@real_formula
def exp(x: Number) -> Number:
    """``e**x``."""
    n, r = reduce_by_ln2(clamp(x, -exp_limit(x), exp_limit(x)))
    return ldexp(fitted(r, EXP, 1.0), n)


@formula
def exp_nonpositive(x: Number) -> Number:
    """`exp` for ``x <= 0``, -inf and NaN."""
    if has_avx512(x):
        # Masked scores are common, and Intel's scaling takes a hundred cycles where it underflows.
        n, r = reduce_by_ln2(x)
        return ldexp(select(x < -exp_limit(x), 0.0, fitted(r, EXP, 1.0)), n)
    n, r = reduce_by_ln2(larger(-exp_limit(x), x))
    return scale_down(fitted(r, EXP, 1.0), n)


def _times_exp2(factor: float, x: Value) -> Number:
    x = clamp(x, -exp_limit(x) * LOG2_E, exp_limit(x) * LOG2_E)
    n = nearest_integer(x, 1.0)
    return ldexp(factor * fitted(x - n, HALF_EXP2, 0.5), n + 1.0)


@real_formula
def exp2(x: Number) -> Number:
    """``2**x``, exact for integers."""
    return _times_exp2(1.0, x)


@formula
def exp2_slope(x: Number) -> Number:
    """``2**x ln 2``, which overflows later than ``2**x``."""
    return _times_exp2(LN2, x)


_EXPM1_FLOOR = -40.0  # below this the result rounds to -1


def _expm1_reduced(r: Value) -> Number:
    return fma(r * fitted(r, EXPM1), r, r)


@real_formula
def expm1(x: Number) -> Number:
    """``e**x - 1``, accurate near zero."""
    n, r = reduce_by_ln2(clamp(x, _EXPM1_FLOOR, by_width(x, 89.0, 710.0)))
    # Scaling comes last, and by half of 2^n, which alone overflows before the result does.
    doubled = fma(2.0, _expm1_reduced(r), fma(-2.0, power_of_two(-smaller(100.0, n)), 2.0))
    return copysign(doubled * power_of_two(n - 1.0), x)


@formula
def expm1_nonpositive(x: Number) -> Number:
    """`expm1` for ``x <= 0``, -inf and NaN."""
    x = larger(_EXPM1_FLOOR, x)
    n = nearest_integer(x, LOG2_E)
    scale = power_of_two(n)  # it shrinks the error of the rounded ln 2 faster than n grows it
    return fma(scale, _expm1_reduced(fma(n, -LN2, x)), scale - 1.0)


@formula
def exp_and_expm1_nonpositive(x: Number) -> tuple[Number, Number]:
    """`exp` and `expm1` from one polynomial, for ``x <= 0``, -inf and NaN."""
    n, r = reduce_by_ln2(larger(-exp_limit(x), x))
    scale, reduced = scale_down(x.constant(1), n), _expm1_reduced(r)
    return fma(scale, reduced, scale), fma(scale, reduced, scale - 1.0)
