"""Rectifiers and gated units, with their derivatives."""

import math

from ..._compiler.value import Value
from .. import primitives
from ..floats import scale_down
from ..primitives import copysign, fma, larger, select, smaller
from ..tracing import Number, formula
from .coefficients import MILLS
from .common import by_width, clamp, fitted, real_formula
from .error_function import normal_tail
from .exponential import exp_limit, exp_nonpositive, expm1_nonpositive, gaussian
from .logistic import gate, gate_slope, saturation


@real_formula
def maximum(a: Number, b: Number) -> Number:
    """The larger value, or NaN if either is NaN."""
    return primitives.maximum(a, b)


@real_formula
def minimum(a: Number, b: Number) -> Number:
    """The smaller value, or NaN if either is NaN."""
    return primitives.minimum(a, b)


@real_formula
def sign(x: Number) -> Number:
    """-1, 0 or 1, or NaN for NaN."""
    return select(abs(x) > 0, copysign(1.0, x), abs(x))


@real_formula
def relu(x: Number) -> Number:
    """``max(x, 0)``, or NaN for NaN."""
    return larger(0.0, x)


@real_formula
def leaky_relu(x: Number, slope: Number) -> Number:
    """`x` where it is positive, else ``slope * x``."""
    return select(x < 0, select(slope == 0, 0.0, slope * x), x)  # a zero slope also flattens -inf


@real_formula
def elu(x: Number, alpha: Number) -> Number:
    """`x` where it is positive, else ``alpha * (e**x - 1)``."""
    return select(x < 0, alpha * expm1_nonpositive(x), x)


@formula
def elu_slope(x: Number, alpha: Number) -> Number:
    """1 where `x` is positive, else ``alpha * e**x``."""
    return select(x > 0, 1.0, alpha * exp_nonpositive(x))


@real_formula
def silu(x: Number) -> Number:
    """``x * sigmoid(x)``."""
    x = larger(-exp_limit(x), x)
    return gate(x, x)


@formula
def silu_slope(x: Number) -> Number:
    """``sigmoid(x) (1 + x sigmoid(-x))``."""
    x = clamp(x, -exp_limit(x), saturation(x))
    return gate_slope(x, x)


@real_formula
def gelu(x: Number) -> Number:
    """``x * Φ(x)``, where Φ is the standard normal distribution function."""
    a = smaller(by_width(x, 14.5, 39.0), abs(x))
    p, n = normal_tail(a)
    return larger(x, 0.0) - scale_down(a * p, n)


@formula
def gelu_slope(x: Number) -> Number:
    """``Φ(x) + x φ(x)``. The derivatives at `x` and `-x` add up to 1."""
    a = smaller(by_width(x, 15.0, 39.0), abs(x))
    p, n = gaussian(a, 0.5)
    left = scale_down(p * fma(a, fitted(a, MILLS) - 1 / math.sqrt(2 * math.pi), 0.5), n)
    return select(x > 0, 1.0 - left, left)


# (1 + tanh(v)) / 2 = sigmoid(2 v), so the approximation is a gate on a cubic.
_LINEAR = math.sqrt(8 / math.pi)
_CUBIC = 0.044715 * _LINEAR


def _above_gelu_tanh_underflow(x: Value) -> Number:
    return larger(by_width(x, -11.0, -22.0), x)


@real_formula
def gelu_tanh(x: Number) -> Number:
    """``x * (1 + tanh(√(2/π) (x + 0.044715 x³))) / 2``, an approximation of `gelu`."""
    x = _above_gelu_tanh_underflow(x)
    return gate(x, x * fma(x * x, _CUBIC, _LINEAR))


@formula
def gelu_tanh_slope(x: Number) -> Number:
    """The derivative of `gelu_tanh`."""
    x = smaller(by_width(x, 6.0, 8.0), _above_gelu_tanh_underflow(x))
    z = x * x
    return gate_slope(x * fma(z, _CUBIC, _LINEAR), x * fma(z, 3 * _CUBIC, _LINEAR))
