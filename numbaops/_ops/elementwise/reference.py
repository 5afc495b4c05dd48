"""The elementwise ops, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

__all__ = [
    "abs",
    "add",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "cbrt",
    "ceil",
    "clip",
    "cos",
    "cosh",
    "digamma",
    "divide",
    "elu",
    "erf",
    "erfc",
    "erfinv",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "gammaln",
    "gelu",
    "hardsigmoid",
    "hardswish",
    "hypot",
    "leaky_relu",
    "log",
    "log1p",
    "log2",
    "log10",
    "log_ndtr",
    "log_sigmoid",
    "logaddexp",
    "logit",
    "maximum",
    "minimum",
    "mish",
    "multiply",
    "negative",
    "power",
    "prelu",
    "reciprocal",
    "relu",
    "relu6",
    "remainder",
    "rint",
    "rsqrt",
    "sigmoid",
    "sign",
    "silu",
    "sin",
    "sinh",
    "softplus",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "where",
    "xlogy",
]


def _real(x: ArrayLike) -> np.ndarray:
    return np.asarray(x, np.float64)


def _gated(x: ArrayLike, gate: np.ndarray) -> np.ndarray:
    """``x * gate``, where a closed gate also stops an infinity."""
    return np.where(gate == 0, 0.0, _real(x)) * gate


def negative(x: ArrayLike) -> np.ndarray:
    return -_real(x)


def abs(x: ArrayLike) -> np.ndarray:
    return np.abs(_real(x))


def sign(x: ArrayLike) -> np.ndarray:
    return np.sign(_real(x))


def square(x: ArrayLike) -> np.ndarray:
    return _real(x) ** 2


def sqrt(x: ArrayLike) -> np.ndarray:
    return np.sqrt(_real(x))


def rsqrt(x: ArrayLike) -> np.ndarray:
    return 1 / sqrt(x)


def reciprocal(x: ArrayLike) -> np.ndarray:
    return 1 / _real(x)


def exp(x: ArrayLike) -> np.ndarray:
    return np.exp(_real(x))


def expm1(x: ArrayLike) -> np.ndarray:
    return np.expm1(_real(x))


def log(x: ArrayLike) -> np.ndarray:
    return np.log(_real(x))


def log1p(x: ArrayLike) -> np.ndarray:
    return np.log1p(_real(x))


def log2(x: ArrayLike) -> np.ndarray:
    return np.log2(_real(x))


def sin(x: ArrayLike) -> np.ndarray:
    return np.sin(_real(x))


def cos(x: ArrayLike) -> np.ndarray:
    return np.cos(_real(x))


def tanh(x: ArrayLike) -> np.ndarray:
    return np.tanh(_real(x))


def arctanh(x: ArrayLike) -> np.ndarray:
    return np.arctanh(_real(x))


def erf(x: ArrayLike) -> np.ndarray:
    return special.erf(_real(x))


def tan(x: ArrayLike) -> np.ndarray:
    return np.tan(_real(x))


def arcsin(x: ArrayLike) -> np.ndarray:
    return np.arcsin(_real(x))


def arccos(x: ArrayLike) -> np.ndarray:
    return np.arccos(_real(x))


def arctan(x: ArrayLike) -> np.ndarray:
    return np.arctan(_real(x))


def sinh(x: ArrayLike) -> np.ndarray:
    return np.sinh(_real(x))


def cosh(x: ArrayLike) -> np.ndarray:
    return np.cosh(_real(x))


def arcsinh(x: ArrayLike) -> np.ndarray:
    return np.arcsinh(_real(x))


def arccosh(x: ArrayLike) -> np.ndarray:
    return np.arccosh(_real(x))


def cbrt(x: ArrayLike) -> np.ndarray:
    return np.cbrt(_real(x))


def exp2(x: ArrayLike) -> np.ndarray:
    return np.exp2(_real(x))


def log10(x: ArrayLike) -> np.ndarray:
    return np.log10(_real(x))


def floor(x: ArrayLike) -> np.ndarray:
    return np.floor(_real(x))


def ceil(x: ArrayLike) -> np.ndarray:
    return np.ceil(_real(x))


def rint(x: ArrayLike) -> np.ndarray:
    return np.rint(_real(x))


def erfc(x: ArrayLike) -> np.ndarray:
    return special.erfc(_real(x))


def erfinv(x: ArrayLike) -> np.ndarray:
    return special.erfinv(_real(x))


def gammaln(x: ArrayLike) -> np.ndarray:
    return special.gammaln(_real(x))


def digamma(x: ArrayLike) -> np.ndarray:
    return special.digamma(_real(x))


def log_ndtr(x: ArrayLike) -> np.ndarray:
    return special.log_ndtr(_real(x))


def logit(x: ArrayLike) -> np.ndarray:
    return special.logit(_real(x))


def relu(x: ArrayLike) -> np.ndarray:
    return maximum(x, 0)


def sigmoid(x: ArrayLike) -> np.ndarray:
    return special.expit(_real(x))


def log_sigmoid(x: ArrayLike) -> np.ndarray:
    return special.log_expit(_real(x))


def softplus(x: ArrayLike, beta: float = 1.0) -> np.ndarray:
    x = _real(x)
    return np.where(beta * x > 0, x, 0) + np.log1p(np.exp(-abs(beta * x))) / beta


def silu(x: ArrayLike) -> np.ndarray:
    return _gated(x, sigmoid(x))


def leaky_relu(x: ArrayLike, negative_slope: float = 0.01) -> np.ndarray:
    return _gated(x, np.where(_real(x) > 0, 1.0, negative_slope))


def elu(x: ArrayLike, alpha: float = 1.0) -> np.ndarray:
    return relu(x) + alpha * expm1(minimum(x, 0))


def gelu(x: ArrayLike, approximate: str = "none") -> np.ndarray:
    x = _real(x)
    # (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel in the negative tail.
    tanh_form = sigmoid(2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))
    return _gated(x, tanh_form if approximate == "tanh" else special.ndtr(x))


def clip(x: ArrayLike, min: ArrayLike | None = None, max: ArrayLike | None = None) -> np.ndarray:
    return np.clip(_real(x), -np.inf if min is None else min, max)


def add(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    return np.add(_real(a), _real(b))


def subtract(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    return np.subtract(_real(a), _real(b))


def multiply(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    return np.multiply(_real(a), _real(b))


def divide(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    return np.divide(_real(a), _real(b))


def power(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    return np.power(_real(a), _real(b))


def maximum(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    return np.maximum(_real(a), _real(b))


def minimum(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    return np.minimum(_real(a), _real(b))


def logaddexp(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    return np.logaddexp(_real(a), _real(b))


def arctan2(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    return np.arctan2(_real(a), _real(b))


def hypot(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    return np.hypot(_real(a), _real(b))


def xlogy(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    return special.xlogy(_real(a), _real(b))


def remainder(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    return np.remainder(_real(a), _real(b))


def where(condition: ArrayLike, a: ArrayLike, b: ArrayLike) -> np.ndarray:
    return np.where(condition, _real(a), _real(b))


def relu6(x: ArrayLike) -> np.ndarray:
    return np.asarray(x, np.float64).clip(0, 6)


def hardsigmoid(x: ArrayLike) -> np.ndarray:
    return relu6(np.asarray(x, np.float64) + 3) / 6


def hardswish(x: ArrayLike) -> np.ndarray:
    return np.asarray(x, np.float64).clip(-3) * hardsigmoid(x)


def mish(x: ArrayLike) -> np.ndarray:
    x = np.asarray(x, np.float64).clip(-1000)
    return x * np.tanh(softplus(x))


def prelu(x: ArrayLike, weight: ArrayLike) -> np.ndarray:
    x, weight = np.asarray(x, np.float64), np.asarray(weight, np.float64)
    slopes = weight.reshape(() if weight.size == 1 else (weight.size, *[1] * (x.ndim - 2)))
    return np.where(x < 0, slopes * np.where(slopes == 0, 0.0, x), x)
