"""The error function and the tail of the normal distribution."""

from ..._compiler.value import Value
from ..floats import scale_down
from ..primitives import copysign, fma, select, smaller
from ..tracing import Number, formula
from .coefficients import ERF, ERFC, HALF_EXP2, NORMAL_TAIL
from .common import by_width, fitted, real_formula
from .exponential import expm1_nonpositive, gaussian, nearest_integer

_SQRT_PI = 1.772453850905516


@real_formula
def erf(x: Number) -> Number:
    """The error function."""
    a = smaller(by_width(x, 4.0, 6.0), abs(x))
    return copysign(expm1_nonpositive(fma(-a, fitted(a, ERF), -a)), x)


def _magnitude_until_underflow(x: Value) -> Number:
    return smaller(by_width(x, 10.5, 28.0), abs(x))


@formula
def erf_slope(x: Number) -> Number:
    """``2 exp(-x²) / √π``."""
    p, n = gaussian(_magnitude_until_underflow(x), 1.0)
    return scale_down(p * (2 / _SQRT_PI), n)


@real_formula
def erfc(x: Number) -> Number:
    """``1 - erf(x)``, accurate for large `x`."""
    a = _magnitude_until_underflow(x)
    p, n = gaussian(a, 1.0)
    # A second division, because a single ratio of polynomials rounds too much for 4 ULP.
    tail = scale_down(p / fma(a, _SQRT_PI - fitted(a, ERFC), 1.0), n)
    return select(x < 0, 2.0 - tail, tail)


def normal_tail(a: Value) -> tuple[Number, Number]:
    """``(p, n)`` such that ``Φ(-a) = p 2^n``, for `a` from 0 to 14.5 (39 in float64).

    The error grows as a², like the condition number.
    """
    rate = fitted(a, NORMAL_TAIL)
    n = nearest_integer(a, rate)
    return fitted(fma(a, rate, -n), HALF_EXP2, 0.5), n
