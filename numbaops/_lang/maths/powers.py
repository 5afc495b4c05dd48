"""Powers and roots."""

import math

from ..._compiler.value import Value
from .. import primitives
from ..floats import frexp, ldexp
from ..primitives import copysign, fma, is_finite, rint, select
from ..tracing import Number, formula
from .coefficients import ATANH, EXPM1
from .common import clamp, exact_product, exact_sum, fitted, real_formula
from .exponential import LN2, LOG2_E, exp_limit, ln2_remainder, nearest_integer


@real_formula
def sqrt(x: Number) -> Number:
    """The correctly rounded square root."""
    return primitives.sqrt(x)


@real_formula
def rsqrt(x: Number) -> Number:
    """``1 / sqrt(x)``."""
    return 1.0 / sqrt(x)


@formula
def rsqrt_slope(x: Number) -> Number:
    """``-1 / (2 x sqrt(x))``."""
    return -0.5 / sqrt(x) / x


def _log_in_two_parts(x: Value) -> tuple[Number, Number]:
    """``log(x)`` as ``(high, low)``, whose sum is more precise than the dtype. Zero and inf give NaN."""
    mantissa, exponent = frexp(x)
    f = mantissa - 1.0
    reciprocal = 1.0 / fma(f, 0.5, 1.0)
    u = primitives.rounded_product(f, reciprocal)
    u_low = fma(-0.5 * f, u, f - u) * reciprocal
    z = u * u
    whole, whole_low = exact_product(exponent, LN2)
    high, low = exact_sum(whole, u)
    low += fma(exponent, ln2_remainder(x), whole_low) + fma(u * z, fitted(z, ATANH), u_low)
    return exact_sum(high, low)


def _exp_of_two_parts(high: Value, low: Value) -> Number:
    """``exp(high + low)``, with little more error than its last rounding."""
    bounded = clamp(high, -exp_limit(high), exp_limit(high))
    n = nearest_integer(bounded, LOG2_E)
    r_high = fma(n, -LN2, bounded)
    r_low = fma(n, -ln2_remainder(high), select(bounded == high, low, 0.0))
    r = r_high + r_low
    head, tail = exact_sum(1.0, r_high)
    return ldexp(head + fma(r * r, fitted(r, EXPM1), tail + r_low), n)


@real_formula
def power(a: Number, b: Number) -> Number:
    """``a**b``, with NumPy's special cases. A negative `a` gives NaN unless `b` is an integer."""
    base = abs(a)
    log_high, log_low = _log_in_two_parts(base)
    log_high = select(base == 0, -math.inf, select(is_finite(a), log_high, base))
    high, low = exact_product(b, log_high)
    result = _exp_of_two_parts(high, fma(b, log_low, low))
    whole = rint(b) == b
    result = select(whole & (rint(0.5 * b) != 0.5 * b), copysign(result, a), result)
    result = select((a < 0) & is_finite(a) & ~whole, math.nan, result)
    return select((a == 1) | (b == 0) | ((a == -1) & (abs(b) == math.inf)), 1.0, result)
