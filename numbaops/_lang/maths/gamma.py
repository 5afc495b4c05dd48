"""The logarithm of the gamma function, and its derivatives.

Each has a branch-free form for positive arguments. Negative ones are reflected, by the logarithm of
``Γ(x) Γ(1 - x) = π / sin(πx)`` or a derivative of it, in a branch that only their vectors take.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from numpy.polynomial import Polynomial

from ..._compiler.value import Value
from ..floats import frexp
from ..primitives import fma, polynomial, rarely, select
from ..tracing import Number, Symbolic
from .coefficients import COTPI, DIGAMMA, DIGAMMA_TAIL, GAMMALN, STIRLING
from .common import by_width, fitted, in_two_parts, real_formula
from .exponential import LN2
from .logarithm import log, log_mantissa
from .rounding import rint
from .trigonometric import sincospi

BERNOULLI = [Fraction(b) for b in "1/6 -1/30 1/42 -1/30 5/66 -691/2730 7/6 -3617/510 43867/798".split()]
"""B₂, B₄ and so on."""

_ASYMPTOTIC = 3.0  # where the fits in 1/x² take over
_DIGAMMA_ZERO = Fraction("1.461632144968362341262659542325721328468")
_SLOPE_AT_DIGAMMA_ZERO = 0.9676722454476212


def _gammaln_positive(x: Value) -> Number:
    """One logarithm serves both Stirling's series and ``gammaln(x) = gammaln(x + 1) - log(x)``."""
    mantissa, exponent = frexp(x)
    is_small, is_large = x < 0.5, x > _ASYMPTOTIC
    # For the series this is log(x) - 1. Taking 1 from the rounded logarithm would cancel.
    logarithm = fma(exponent, LN2, select(is_large, -1.0, x.constant(0))) + log_mantissa(mantissa)
    inverse = 1.0 / x
    rest = fma(inverse, fitted(inverse * inverse, STIRLING), 0.5 * math.log(2 * math.pi) - 0.5)
    u = select(is_small, x, x - 1.0)
    zeros = fma(u, u, -u)  # those at 1 and 2 are factored out, so the result is accurate near them
    near = fma(zeros, fitted(u + 0.5, GAMMALN), 0.5 * zeros)
    return select(is_large, fma(x - 0.5, logarithm, rest), select(is_small, near - logarithm, near))


@real_formula
def gammaln(x: Number) -> Number:
    """``log|Γ(x)|``: inf at zero and the negative integers."""

    def reflected() -> Number:
        sine, _ = sincospi(x - rint(x))
        y = -log(abs(sine) * (1 / math.pi)) - _gammaln_positive(1.0 - x)
        return select(sine == 0, math.inf, select(x == -math.inf, x, y))

    return rarely(x < 0, reflected, _gammaln_positive(x))


def _digamma_positive(x: Value) -> Number:
    """Below 1, ``digamma(x) = digamma(x + 1) - 1/x``."""
    inverse = 1.0 / x
    z = inverse * inverse
    high, low = in_two_parts(x, _DIGAMMA_ZERO)
    d = x - select(x < 1, high - 1, x.constant(high))  # exact near the zero
    near = fma(d, 0.875, fma(d, fitted(d, DIGAMMA), -low * _SLOPE_AT_DIGAMMA_ZERO))
    far = log(x) + fma(z, fitted(z, DIGAMMA_TAIL), -0.5 * inverse)
    return select(x > _ASYMPTOTIC, far, select(x < 1, near - inverse, near))


def _pi_cot_pi(x: Value) -> Number:
    r = x - rint(x)
    return fma(r, fitted(r * r, COTPI), 1.0 / r)


@real_formula
def digamma(x: Number) -> Number:
    """The derivative of `gammaln`: ∓inf at ±0, and NaN at the negative integers."""

    def reflected() -> Number:
        return select(x == rint(x), math.nan, _digamma_positive(1.0 - x) - _pi_cot_pi(x))

    return rarely(x < 0, reflected, _digamma_positive(x))


def _integer_power(x: Value, n: int) -> Number:
    if n == 1:
        return x
    root = _integer_power(x, n // 2)
    return root * root * x if n % 2 else root * root


@dataclass(frozen=True)
class Polygamma:
    """The derivative of `digamma` of an `order` n >= 1. It is a primitive of expressions for each order."""

    order: int

    def __call__(self, x: Any) -> Any:
        if isinstance(x, Symbolic):
            return x.apply(self, (x,))
        sign = (-1.0) ** (self.order + 1)
        return rarely(
            x < 0, lambda: -self._magnitude(1.0 - x) - self._of_cotangent(x), sign * self._magnitude(x)
        )

    def _magnitude(self, x: Value) -> Number:
        """``n! Σ (x + k)^-(n+1)`` over ``k >= 0``: some terms, and Euler and Maclaurin's sum of the rest."""
        n, (direct, corrections) = self.order, by_width(x, (4, 4), (9, 9))
        root = math.exp(math.lgamma(n + 1) / (n + 1))  # n! goes inside the powers, which then stay in range
        series = [
            float(b * math.comb(2 * j + n, n) / (2 * j + n)) for j, b in enumerate(BERNOULLI[:corrections], 1)
        ]
        inverse = 1.0 / (x + direct)
        rest = fma(inverse, fma(inverse, polynomial(inverse * inverse, series), 0.5), 1 / n)
        total = _integer_power(root * inverse, n) * (root * rest)
        for k in reversed(range(direct)):
            total += _integer_power(root / (x + k if k else x), n + 1)
        return total

    def _of_cotangent(self, x: Value) -> Number:
        """The derivative of ``t = π cot(πx)``, a polynomial in `t` since ``t' = -(π² + t²)``."""
        derivative = Polynomial([0, 1])
        for _ in range(self.order):
            derivative = -derivative.deriv() * Polynomial([math.pi**2, 0, 1])
        t, is_odd = _pi_cot_pi(x), self.order % 2 == 0
        even_part = polynomial(t * t, derivative.coef[int(is_odd) :: 2].tolist())
        return t * even_part if is_odd else even_part


digamma_slope = Polygamma(1)
