"""Activations."""

import math
from typing import Any, Literal

from ..._algorithms.elementwise import map_elements, mapped, mapped_backward
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Shape,
    backward_of,
    check_shape,
    fail,
    gradient,
    inline,
    length_of,
    op,
    product,
    reshaped,
    result,
    several,
)
from ..._lang import Number, formula, maths, select
from .define import builtin, builtin_backward

__all__ = [
    "elu",
    "elu_backward",
    "gelu",
    "gelu_backward",
    "hardsigmoid",
    "hardsigmoid_backward",
    "hardswish",
    "hardswish_backward",
    "leaky_relu",
    "leaky_relu_backward",
    "log_sigmoid",
    "log_sigmoid_backward",
    "mish",
    "mish_backward",
    "prelu",
    "prelu_backward",
    "relu",
    "relu6",
    "relu6_backward",
    "relu_backward",
    "sigmoid",
    "sigmoid_backward",
    "silu",
    "silu_backward",
    "softplus",
    "softplus_backward",
]


@builtin
def relu(x: Number) -> Number:
    """``max(x, 0)``, and NaN for NaN.

    Examples
    --------
    >>> relu([-1.0, 2.0])
    array([0., 2.])
    """
    return maths.relu(x)


@builtin_backward(relu)
def relu_backward(grad: Number, x: Number) -> Number:
    """The gradient of `relu`: ``dx = grad if x > 0 else 0``.

    The slope at 0 is 0.
    """
    return select(x <= 0, 0.0, grad)


@builtin
def sigmoid(x: Number) -> Number:
    """``σ(x) = 1 / (1 + exp(-x))``.

    Examples
    --------
    >>> sigmoid([0.0])
    array([0.5])
    """
    return maths.sigmoid(x)


@builtin_backward(sigmoid)
def sigmoid_backward(grad: Number, x: Number) -> Number:
    """The gradient of `sigmoid`: ``dx = grad * σ(x) σ(-x)``.

    The usual ``σ (1 - σ)`` would cancel to 0 for large `x`.
    """
    return grad * maths.sigmoid_slope(x)


@builtin
def log_sigmoid(x: Number) -> Number:
    """``log σ(x) = min(x, 0) - log(1 + exp(-|x|))``.

    Examples
    --------
    >>> log_sigmoid([-1000.0])
    array([-1000.])
    """
    return maths.log_sigmoid(x)


@builtin_backward(log_sigmoid)
def log_sigmoid_backward(grad: Number, x: Number) -> Number:
    """The gradient of `log_sigmoid`: ``dx = grad * σ(-x)``."""
    return grad * maths.log_sigmoid_slope(x)


@formula
def _softplus(x: Number, beta: Number) -> Number:
    return select(beta * x == math.inf, x, maths.softplus(beta * x) * (1 / beta))


@formula
def _softplus_backward(grad: Number, x: Number, beta: Number) -> Number:
    return grad * maths.softplus_slope(beta * x)


@inline
def _sharpness(beta: float) -> tuple[float]:
    if not 0 < abs(beta) < math.inf:
        fail(ValueError, "beta is {}, but must be finite and not 0", beta)
    return (beta,)


def _symbolic_softplus(x: Number, beta: Any) -> Number:
    is_plain = isinstance(beta, float) and _sharpness(beta) == (1,)
    return maths.softplus(x) if is_plain else _softplus(x, beta)


@op(elementwise=True, formula=_symbolic_softplus)
def softplus(x: Floats, beta: float = 1.0, *, out: Out = None) -> Array:
    """``log(1 + eᶻ) / beta`` for ``z = beta * x``, as ``max(z, 0) + log(1 + exp(-|z|))``.

    Examples
    --------
    >>> softplus([1000.0])
    array([1000.])
    """
    return mapped(_softplus, x, _sharpness(beta), out)


@backward_of(softplus, "x", formula=_softplus_backward)
def softplus_backward(grad: Floats, x: Floats, beta: float = 1.0, *, out: Out = None) -> Array:
    """The gradient of `softplus`: ``dx = grad * σ(beta * x)``."""
    return mapped_backward(_softplus_backward, grad, x, _sharpness(beta), out)


@builtin
def silu(x: Number) -> Number:
    """``x σ(x)``, which is 0 at ``-inf``.

    Examples
    --------
    >>> silu([0.0, 100.0])
    array([  0., 100.])
    """
    return maths.silu(x)


@builtin_backward(silu)
def silu_backward(grad: Number, x: Number) -> Number:
    """The gradient of `silu`: ``dx = grad * σ(x) (1 + x σ(-x))``."""
    return grad * maths.silu_slope(x)


@builtin
def relu6(x: Number) -> Number:
    """``min(max(x, 0), 6)``, and NaN for NaN.

    Examples
    --------
    >>> relu6([-1.0, 2.0, 7.0])
    array([0., 2., 6.])
    """
    return select(x >= 6, 6.0, maths.relu(x))


@builtin_backward(relu6)
def relu6_backward(grad: Number, x: Number) -> Number:
    """The gradient of `relu6`: ``dx = grad if 0 < x < 6 else 0``."""
    return select((x <= 0) | (x >= 6), 0.0, grad)


def _ramp(x: Number) -> Number:
    return select(x >= 3, 1.0, maths.relu(x + 3.0) * (1 / 6))


@builtin
def hardsigmoid(x: Number) -> Number:
    """``relu6(x + 3) / 6``.

    Examples
    --------
    >>> hardsigmoid([-4.0, 0.0, 4.0])
    array([0. , 0.5, 1. ])
    """
    return _ramp(x)


@builtin_backward(hardsigmoid)
def hardsigmoid_backward(grad: Number, x: Number) -> Number:
    """The gradient of `hardsigmoid`: ``dx = grad / 6 if -3 < x < 3 else 0``."""
    return select(abs(x) >= 3, 0.0, grad * (1 / 6))


@builtin
def hardswish(x: Number) -> Number:
    """``x hardsigmoid(x)``, which is 0 at ``-inf``.

    Examples
    --------
    >>> hardswish([1.5, 4.0])
    array([1.125, 4.   ])
    """
    return select(x <= -3, 0.0, x * _ramp(x))


@builtin_backward(hardswish)
def hardswish_backward(grad: Number, x: Number) -> Number:
    """The gradient of `hardswish`: ``dx = grad (x / 3 + 1 / 2)`` within ±3, 0 below and `grad` above."""
    return select(x <= -3, 0.0, select(x >= 3, grad, grad * (x * (1 / 3) + 0.5)))


def _mish_parts(x: Number) -> tuple[Number, Number, Number]:
    """`x` where it still matters, ``e = eˣ``, and the n of ``tanh(softplus(x)) = n / (n + 2)``."""
    x = select(x < -800, -800.0, select(x > 21, 21.0, x))
    e = maths.exp(x)
    return x, e, e * (e + 2.0)


@builtin
def mish(x: Number) -> Number:
    """``x tanh(softplus(x))``, which is 0 at ``-inf``.

    Examples
    --------
    >>> mish([0.0, 100.0])
    array([  0., 100.])
    """
    bounded, _, n = _mish_parts(x)
    return select(x > 21, x, bounded * (n / (n + 2.0)))


@builtin_backward(mish)
def mish_backward(grad: Number, x: Number) -> Number:
    """The gradient of `mish`.

    With ``e = eˣ`` and ``n = e (e + 2)``, the op is ``x n / (n + 2)``, and ``n' = 2 e (e + 1)``. So::

        dx = grad * (n + 4 x e (e + 1) / (n + 2)) / (n + 2)
    """
    x, e, n = _mish_parts(x)
    inverse = 1.0 / (n + 2.0)
    return grad * ((n + 4.0 * x * (e * (e + 1.0) * inverse)) * inverse)


@op(elementwise=True, formula=maths.leaky_relu)
def leaky_relu(x: Floats, negative_slope: float = 0.01, *, out: Out = None) -> Array:
    """`x` where it is positive, else ``negative_slope * x``.

    Examples
    --------
    >>> leaky_relu([-1.0, 2.0], 0.5)
    array([-0.5,  2. ])
    """
    return mapped(maths.leaky_relu, x, (negative_slope,), out)


@formula
def _leaky_relu_backward(grad: Number, x: Number, negative_slope: Number) -> Number:
    return select(x > 0, grad, grad * negative_slope)


@backward_of(leaky_relu, "x", formula=_leaky_relu_backward)
def leaky_relu_backward(grad: Floats, x: Floats, negative_slope: float = 0.01, *, out: Out = None) -> Array:
    """The gradient of `leaky_relu`: ``dx = grad if x > 0 else grad * negative_slope``."""
    return mapped_backward(_leaky_relu_backward, grad, x, (negative_slope,), out)


@inline(memoize=True)
def _around_channels(x: Shape, weight: Shape) -> Shape:
    """The shape of `x` as ``(N, weights, rest)``."""
    channels, count = length_of(x, 1) if len(x) > 1 else 1, product(weight, 0, len(weight))
    if len(weight) > 1 or (count != 1 and count != channels):
        fail(ValueError, "weight has shape {}, but x of shape {} takes one slope, or {}", weight, x, channels)
    return (1, 1, product(x, 0, len(x))) if count == 1 else (length_of(x, 0), count, product(x, 2, len(x)))


@op(halves=True)
def prelu(x: Floats, weight: Floats, *, out: Out = None) -> Array:
    """`leaky_relu` with a learned slope: one, or one for each channel of ``(N, C, ...)``.

    ::

        y = x if x > 0 else weight[c] * x

    Examples
    --------
    >>> prelu([[-1.0, -1.0], [2.0, 2.0]], [0.5, 0.25])
    array([[-0.5 , -0.25],
           [ 2.  ,  2.  ]])
    """
    shape, y = _around_channels(x.shape, weight.shape), result(out, x.shape, x)
    map_elements(
        maths.leaky_relu, shape, (x.reshape(shape), weight.reshape((weight.size, 1))), (), (y.reshape(shape),)
    )
    return y


@formula
def _prelu_backward(grad: Number, x: Number, weight: Number) -> tuple[Number, Number]:
    return _leaky_relu_backward(grad, x, weight), select(x > 0, 0.0, grad * x)


@backward_of(prelu, "x", "weight", skips=True, halves=True)
def prelu_backward(grad: Floats, x: Floats, weight: Floats, *, out: Out = None) -> tuple[Array, Array]:
    """The gradients of `prelu`, which is a product where `x` is not positive.

    ::

        dx = grad if x > 0 else grad * weight[c],  dweight[c] = sum(grad * min(x, 0))
    """
    shape, column = _around_channels(x.shape, weight.shape), (weight.size, 1)
    check_shape("grad", grad, x.shape)
    out_x, out_weight = several(out, 2)
    dx, dweight = gradient(out_x, x), gradient(out_weight, weight)
    inputs = grad.reshape(shape), x.reshape(shape), weight.reshape(column)
    map_elements(_prelu_backward, shape, inputs, (), (reshaped(dx, shape), reshaped(dweight, column)))
    return dx, dweight


@op(elementwise=True, formula=maths.elu)
def elu(x: Floats, alpha: float = 1.0, *, out: Out = None) -> Array:
    """`x` where it is positive, else ``alpha * (eˣ - 1)``.

    Examples
    --------
    >>> elu([-np.inf, 2.0])
    array([-1.,  2.])
    """
    return mapped(maths.elu, x, (alpha,), out)


@formula
def _elu_backward(grad: Number, x: Number, alpha: Number) -> Number:
    return grad * maths.elu_slope(x, alpha)


@backward_of(elu, "x", formula=_elu_backward)
def elu_backward(grad: Floats, x: Floats, alpha: float = 1.0, *, out: Out = None) -> Array:
    """The gradient of `elu`: ``dx = grad if x > 0 else grad * alpha * eˣ``."""
    return mapped_backward(_elu_backward, grad, x, (alpha,), out)


Approximation = Literal["none", "tanh"]


@op(elementwise=True, formula=lambda x, kind: (maths.gelu_tanh if kind == "tanh" else maths.gelu)(x))
def gelu(x: Floats, approximate: Approximation = "none", *, out: Out = None) -> Array:
    """``x Φ(x)``, where Φ is the standard normal distribution function. It is 0 at ``-inf``.

    With ``approximate="tanh"``, Φ is replaced by ``σ(u)``, ``u = √(8/π) (x + 0.044715 x³)``.

    Examples
    --------
    >>> gelu([0.0, 1.0]).round(4)
    array([0.    , 0.8413])
    """
    if approximate == "tanh":
        return mapped(maths.gelu_tanh, x, (), out)
    return mapped(maths.gelu, x, (), out)


@formula
def _gelu_backward(grad: Number, x: Number) -> Number:
    return grad * maths.gelu_slope(x)


@formula
def _gelu_tanh_backward(grad: Number, x: Number) -> Number:
    return grad * maths.gelu_tanh_slope(x)


def _either_gelu_backward(grad: Number, x: Number, approximate: str) -> Number:
    return (_gelu_tanh_backward if approximate == "tanh" else _gelu_backward)(grad, x)


@backward_of(gelu, "x", formula=_either_gelu_backward)
def gelu_backward(grad: Floats, x: Floats, approximate: Approximation = "none", *, out: Out = None) -> Array:
    """The gradient of `gelu`, by the product rule, with φ the normal density::

    dx = grad * (Φ(x) + x φ(x))
    dx = grad * σ(u) (1 + x u' σ(-u))    for "tanh"
    """
    if approximate == "tanh":
        return mapped_backward(_gelu_tanh_backward, grad, x, (), out)
    return mapped_backward(_gelu_backward, grad, x, (), out)
