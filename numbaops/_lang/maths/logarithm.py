"""Logarithms: ``log(x) = e ln 2 + log(1 + f)`` with ``x = (1 + f) 2^e`` and `f` in [-1/4, 1/2)."""

import math

from ..._compiler.value import Value
from ..floats import frexp, ldexp
from ..primitives import copysign, fma, maximum, select, smaller
from ..tracing import Number, formula
from .coefficients import ATANH, ATANH_UNIT, LOG, LOG_UNIT, Table
from .common import fitted, real_formula
from .exponential import LN2, LOG2_E, exp_nonpositive


def _log1p_near_zero(f: Value, single: Table, double: Table) -> Number:
    if f.is_single:
        return fma(f * fitted(f, single), f, f)
    # log(1 + f) = 2 atanh(u/2): a division that halves the degree. As f - u = f u / 2, the
    # rounding of u touches only the correction to f.
    half = 0.5 * f
    u = f / (1.0 + half)
    z = u * u
    return fma(u, fma(z, fitted(z, double), -half), f)


def log_mantissa(mantissa: Value) -> Number:
    """The logarithm of a mantissa from `frexp`."""
    return _log1p_near_zero(mantissa - 1.0, LOG, ATANH)


@real_formula
def log(x: Number) -> Number:
    """The natural logarithm: -inf at zero, NaN below it."""
    mantissa, exponent = frexp(x)
    return fma(exponent, LN2, log_mantissa(mantissa))


@real_formula
def log2(x: Number) -> Number:
    """The logarithm to base 2, exact for powers of two."""
    mantissa, exponent = frexp(x)
    return fma(log_mantissa(mantissa), LOG2_E, exponent)


_LOG10_2 = 1233 / 4096, 4.605038981195214e-06  # the first part is exact in float32


@real_formula
def log10(x: Number) -> Number:
    """The logarithm to base 10, exact for the powers of ten that are floats."""
    mantissa, exponent = frexp(x)
    high, low = _LOG10_2
    return fma(exponent, high, fma(log_mantissa(mantissa), math.log10(math.e), exponent * low))


@real_formula
def log1p(x: Number) -> Number:
    """``log(1 + x)``, accurate near zero."""
    total = 1.0 + x
    mantissa, exponent = frexp(total)
    # What the sum rounded away. `smaller` drops the NaN that an infinite exponent makes.
    lost = smaller(ldexp(x - (total - 1.0), -exponent), 1.0)
    return copysign(fma(exponent, LN2, _log1p_near_zero(mantissa - 1.0 + lost, LOG, ATANH)), x)


@formula
def log1p_slope(x: Number) -> Number:
    """``1 / (1 + x)``."""
    return 1.0 / (1.0 + x)


@formula
def log1p_unit(t: Number) -> Number:
    """`log1p` for `t` in [0, 1], which needs no range reduction."""
    return _log1p_near_zero(t, LOG_UNIT, ATANH_UNIT)


@real_formula
def logaddexp(a: Number, b: Number) -> Number:
    """``log(e**a + e**b)``, without overflow.

    This is ``max(a, b) + log1p(exp(-|a - b|))``. Where the two terms cancel, the error is
    relative to them and not to the result.
    """
    gap = select(a == b, 0.0, -abs(a - b))  # equal infinities have no difference
    return maximum(a, b) + log1p_unit(exp_nonpositive(gap))


@real_formula
def xlogy(a: Number, b: Number) -> Number:
    """``a log(b)``, which is 0 where `a` is, unless `b` is NaN."""
    return select((a == 0) & (b == b), 0.0, a * log(b))
