"""The error function, its inverse, and the tail of the normal distribution."""

import math
from collections.abc import Callable

from ..._compiler.value import Value
from ..floats import scale_down
from ..primitives import copysign, fma, rarely, select, smaller, sqrt
from ..tracing import Number, formula
from .coefficients import ERF, ERFC, ERFINV, ERFINV_TAIL, HALF_EXP2, NORMAL_TAIL
from .common import by_width, fitted, real_formula
from .exponential import expm1_nonpositive, gaussian, nearest_integer
from .logarithm import log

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


def _gaussian_over_erfc(a: Value) -> Number:
    return fma(a, _SQRT_PI - fitted(a, ERFC), 1.0)


@real_formula
def erfc(x: Number) -> Number:
    """``1 - erf(x)``, accurate for large `x`."""
    a = _magnitude_until_underflow(x)
    p, n = gaussian(a, 1.0)
    # A second division, because a single ratio of polynomials rounds too much for 4 ULP.
    tail = scale_down(p / _gaussian_over_erfc(a), n)
    return select(x < 0, 2.0 - tail, tail)


def _inverse(x: Value, rest: Value, finish: Callable[[Value], Number] = lambda y: y) -> Number:
    """``finish(erfinv(x))``, given ``rest = 1 - |x|``."""
    w = -log(fma(-rest, rest, rest + rest))  # of 1 - x²

    def tail() -> Number:
        s = sqrt(-log(rest))
        return finish(copysign(select(rest == 0, math.inf, s + fitted(s, ERFINV_TAIL)), x))

    return rarely(w > 5, tail, finish(copysign(fma(x, fitted(w - 2.5, ERFINV), x), x)))


def _inverse_slope(x: Value, rest: Value, factor: float) -> Number:
    """``factor exp(erfinv(x)²)``, through ``rest = erfc(|y|)``: `exp` would magnify the error of `y`."""
    return _inverse(
        x, rest, lambda y: factor / _gaussian_over_erfc(_magnitude_until_underflow(y)) / abs(rest)
    )


@real_formula
def erfinv(x: Number) -> Number:
    """The inverse of `erf`: ±inf at ±1, NaN beyond."""
    return _inverse(x, 1.0 - abs(x))


@formula
def erfinv_slope(x: Number) -> Number:
    """``√π exp(erfinv(x)²) / 2``."""
    return _inverse_slope(x, 1.0 - abs(x), _SQRT_PI / 2)


@real_formula
def erfcinv(x: Number) -> Number:
    """The inverse of `erfc`, accurate for tiny `x`."""
    return _inverse(1.0 - x, smaller(x, 2.0 - x))


@formula
def erfcinv_slope(x: Number) -> Number:
    """``-√π exp(erfcinv(x)²) / 2``."""
    return _inverse_slope(1.0 - x, smaller(x, 2.0 - x), -_SQRT_PI / 2)


def normal_tail(a: Value) -> tuple[Number, Number]:
    """``(p, n)`` such that ``Φ(-a) = p 2^n``, for `a` from 0 to 14.5 (39 in float64).

    The error grows as a², like the condition number.
    """
    rate = fitted(a, NORMAL_TAIL)
    n = nearest_integer(a, rate)
    return fitted(fma(a, rate, -n), HALF_EXP2, 0.5), n
