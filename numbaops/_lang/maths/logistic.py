"""The logistic function and its relatives, each with one division.

With ``exp(x) = 2^n A / B`` from `exp_fraction`, ``sigmoid(x) = 2^n A / (2^n A + B)``.
"""

import math

from ..._compiler.value import Value
from ..floats import ldexp, power_of_two, scale_down
from ..primitives import copysign, fma, larger, rarely, select, smaller
from ..tracing import Number, formula
from .coefficients import TANH
from .common import by_width, clamp, fitted, real_formula
from .exponential import (
    LN2,
    LOG2_E,
    exp_and_expm1_nonpositive,
    exp_fraction,
    exp_limit,
    exp_nonpositive,
    ln2_remainder,
    nearest_integer,
    reduce_by_ln2,
)
from .logarithm import log, log1p, log1p_unit


def saturation(x: Value) -> float:
    """Above this, the sigmoid and the slopes of the gates built on it round to 1."""
    return by_width(x, 25.0, 50.0)


def _sigmoid_parts(x: Value) -> tuple[Number, Number, Number, Number]:
    """``n``, ``A``, ``B`` and ``2^n A + B``."""
    n, r = reduce_by_ln2(x)
    above, below = exp_fraction(r)
    return n, above, below, scale_down(above, n) + below


def gate(x: Value, u: Value) -> Number:
    """``x sigmoid(u)`` for `u` above -`exp_limit`. Scaling comes last, for subnormal results."""
    n, above, _, total = _sigmoid_parts(smaller(saturation(u), u))
    return ldexp(x * (above / total), n)


def gate_slope(u: Value, x_du: Value) -> Number:
    """The slope of `gate`, ``sigmoid(u) (1 + x u' sigmoid(-u))``, for a clamped `u`."""
    n, above, below, total = _sigmoid_parts(u)
    return scale_down(above * fma(x_du, below, total) / (total * total), n)


@real_formula
def sigmoid(x: Number) -> Number:
    """``1 / (1 + e**-x)``."""
    n, above, _, total = _sigmoid_parts(clamp(x, -exp_limit(x), saturation(x)))
    return scale_down(above, n) / total


def _bell(x: Value, height: float) -> Number:
    """``height sigmoid(x) sigmoid(-x)``."""
    n, above, below, total = _sigmoid_parts(larger(-exp_limit(x), -abs(x)))
    return scale_down(above, n) * (below * height) / (total * total)


@formula
def sigmoid_slope(x: Number) -> Number:
    """``sigmoid(x) sigmoid(-x)``."""
    return _bell(x, 1.0)


@formula
def sigmoid_and_slope(x: Number) -> tuple[Number, Number]:
    """Both from one exponential. ``s (1 - s)`` of a rounded `s` would lose the slope of a saturated gate."""
    odds = exp_nonpositive(-abs(x))
    large = 1.0 / (1.0 + odds)
    small = odds * large
    return select(x > 0, large, small), small * large


@real_formula
def softplus(x: Number) -> Number:
    """``log(1 + e**x)``."""
    return larger(x, 0.0) + log1p_unit(exp_nonpositive(-abs(x)))


@formula
def softplus_slope(x: Number) -> Number:
    """``sigmoid(x)``."""
    return sigmoid(x)


@formula
def sigmoid_beside_softplus(x: Number) -> Number:
    """`sigmoid`, from the exponential that `softplus` computes. The optimiser then shares that."""
    odds = exp_nonpositive(-abs(x))
    return select(x > 0, 1.0, odds) / (1.0 + odds)


@real_formula
def log_sigmoid(x: Number) -> Number:
    """``log(sigmoid(x))``, which is ``-softplus(-x)``."""
    return smaller(x, 0.0) - log1p_unit(exp_nonpositive(-abs(x)))


@formula
def log_sigmoid_slope(x: Number) -> Number:
    """``sigmoid(-x)``."""
    return sigmoid(-x)


@real_formula
def logit(x: Number) -> Number:
    """``log(x / (1 - x))``, the inverse of `sigmoid`: -inf at 0, inf at 1, and NaN beyond."""
    s = smaller(x, 1.0 - x)  # exact, so the result keeps its digits near 1/2
    usual = copysign(log1p(fma(s, -2.0, 1.0) / s), x - 0.5)
    return rarely(s < 2.0**-120, lambda: log(x) - log(1.0 - x), usual)


@formula
def logit_slope(x: Number) -> Number:
    """``1 / (x (1 - x))``, and NaN outside [0, 1]."""
    product = fma(-x, x, x)
    return select(product < 0, math.nan, 1.0 / abs(product))


_TANH_LIMIT = 20.0


def _tanh_parts(x: Value) -> tuple[Number, Number, Number, Number]:
    """The numerator and the denominator of `tanh`, and the ``2^n`` and ``tanh(r)`` that they are made of."""
    # The addition theorem on x = n ln(2)/2 + r, where tanh(n ln(2)/2) = (2^n - 1) / (2^n + 1).
    x = clamp(x, -_TANH_LIMIT, _TANH_LIMIT)
    n = nearest_integer(x, 2 * LOG2_E)
    r = fma(n, -LN2 / 2, x)
    t = r * fitted(r * r, TANH, 1.0)
    scale = power_of_two(n)
    plus, minus = 1.0 + scale, 1.0 - scale
    return fma(plus, t, -minus), fma(-minus, t, plus), scale, t


@real_formula
def tanh(x: Number) -> Number:
    """The hyperbolic tangent."""
    above, below, _, _ = _tanh_parts(x)
    return above / below


@formula
def slope_beside_tanh(x: Number) -> Number:
    """`tanh_slope`, from what `tanh` computes: ``below² - above²`` is ``4 2^n (1 - tanh(r)²)``."""
    _, below, scale, t = _tanh_parts(x)
    usual = scale * fma(-4.0 * t, t, 4.0) / (below * below)
    if not x.is_single:
        # The reduction leaves out the rounding of ln 2. A saturated tanh does not feel that; its slope does.
        usual = fma(usual, abs(x) * (2 * LOG2_E * ln2_remainder(x)), usual)
    return rarely(abs(x) > _TANH_LIMIT, lambda: tanh_slope(x), usual)


@formula
def tanh_slope(x: Number) -> Number:
    """``1 / cosh(x)²``."""
    return _bell(x + x, 4.0)


@formula
def tanh_and_slope(x: Number) -> tuple[Number, Number]:
    """With ``e = exp(-2|x|)``, these are ``±(1 - e) / (1 + e)`` and ``4 e / (1 + e)²``."""
    e, e_minus_one = exp_and_expm1_nonpositive(-2.0 * abs(x))
    inverse = 2.0 / (1.0 + e)
    return copysign(0.5 * e_minus_one * inverse, x), e * inverse * inverse


@real_formula
def arctanh(x: Number) -> Number:
    """The inverse of `tanh`: ±inf at ±1, NaN beyond."""
    a = abs(x)
    return copysign(0.5 * log1p((a + a) / (1.0 - a)), x)


@formula
def arctanh_slope(x: Number) -> Number:
    """``1 / (1 - x²)``."""
    return 1.0 / (1.0 - x) / (1.0 + x)
