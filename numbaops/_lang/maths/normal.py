"""The logarithm of the normal distribution function Φ, and its slope ``φ / Φ``."""

import math

from ..._compiler.value import Value
from ..floats import scale_down
from ..primitives import fma, rarely, select, smaller
from ..tracing import Number, formula
from .coefficients import INVERSE_MILLS
from .common import by_width, fitted, real_formula
from .exponential import gaussian
from .logarithm import log, log1p

_SQRT_2PI = math.sqrt(2 * math.pi)


def hazard_excess(a: Number, terms: int) -> Number:
    """``φ(a) / Φ(-a) - a`` for a large `a`, by Laplace's fraction ``1 / (a + 2 / (a + 3 / ...))``."""
    excess = terms / a
    for k in range(terms - 1, 0, -1):
        excess = k / (a + excess)
    return excess


def _underflow(x: Value) -> float:
    return by_width(x, 14.5, 39.0)


def _far_hazard(a: Value) -> Number:
    return a + hazard_excess(a, by_width(a, 3, 6))


def _tail_parts(x: Value) -> tuple[Number, Number, Number]:
    """``(p, n, d)`` such that ``exp(-x²/2) = p 2^n`` and ``Φ(-|x|) = p 2^n / d``, up to `_underflow`."""
    a = smaller(_underflow(x), abs(x))
    return *gaussian(a, 0.5), fma(a, 2.5, fma(a, fitted(a, INVERSE_MILLS), 2.0))


@real_formula
def log_ndtr(x: Number) -> Number:
    """``log(Φ(x))``, where Φ is the standard normal distribution function. Accurate in both tails."""
    p, n, divisor = _tail_parts(x)
    logarithm = log1p(select(x < 0, divisor - 1.0, -scale_down(p / divisor, n)))
    usual = select(x < 0, fma(-0.5 * x, x, -logarithm), logarithm)
    return rarely(x < -_underflow(x), lambda: fma(-0.5 * x, x, -log(_SQRT_2PI * _far_hazard(-x))), usual)


@formula
def log_ndtr_slope(x: Number) -> Number:
    """``φ(x) / Φ(x)``, which tends to ``-x`` on the left."""
    p, n, divisor = _tail_parts(x)
    left = divisor * (1 / _SQRT_2PI)
    right = scale_down(p * left / (divisor - scale_down(p, n)), n)  # there Φ is (d - p 2^n) / d
    return rarely(x < -_underflow(x), lambda: _far_hazard(-x), select(x < 0, left, right))
