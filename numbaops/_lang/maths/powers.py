"""Powers and roots."""

import math

from ..._compiler.value import Value
from .. import primitives
from ..floats import frexp, ldexp, power_of_two
from ..primitives import copysign, fma, is_finite, larger, select
from ..tracing import Number, formula
from .coefficients import ATANH, CBRT, EXPM1
from .common import by_width, clamp, exact_product, exact_sum, fitted, real_formula
from .exponential import LN2, LOG2_E, exp_limit, ln2_remainder, nearest_integer
from .rounding import rint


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


@real_formula
def cbrt(x: Number) -> Number:
    """The real cube root, exact for cubes."""
    mantissa, exponent = frexp(abs(x))
    n = nearest_integer(exponent, 1 / 3)
    left = fma(n, -3.0, exponent)  # -1, 0 or 1
    cube = mantissa * power_of_two(left)
    factor = select(left == 0, 1.0, select(left < 0, 2 ** (-1 / 3), x.constant(2 ** (1 / 3))))
    root = factor * fitted(mantissa - 1.0, CBRT, 1.0)
    square, square_low = exact_product(root, root)
    residual = fma(-square_low, root, fma(-square, root, cube))
    root = fma(residual / square, 1 / 3, root)  # Newton's step
    return select(is_finite(exponent), copysign(root * power_of_two(n), x), x)


def _hypot_scales(a: Value, b: Value) -> tuple[Number, Number]:
    """`hypot_scale` and its reciprocal."""
    top = larger(abs(a), abs(b))
    huge, down, tiny, up = by_width(a, (63, -65, -62, 88), (511, -513, -510, 565))

    def power(sign: int) -> Number:
        unless_huge = select(top < 2.0**tiny, 2.0 ** (sign * up), a.constant(1))
        return select(top > 2.0**huge, 2.0 ** (sign * down), unless_huge)

    return power(1), power(-1)


@real_formula
def hypot_scale(a: Number, b: Number) -> Number:
    """A power of two that, as a factor of `a` and `b`, makes ``a² + b²`` a normal number."""
    return _hypot_scales(a, b)[0]


@real_formula
def hypot(a: Number, b: Number) -> Number:
    """``√(a² + b²)``, without overflow or underflow. It is inf if either is infinite, even beside NaN."""
    scale, inverse = _hypot_scales(a, b)
    length = sqrt(fma(a * scale, a * scale, (b * scale) * (b * scale))) * inverse
    return select((abs(a) == math.inf) | (abs(b) == math.inf), math.inf, length)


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
