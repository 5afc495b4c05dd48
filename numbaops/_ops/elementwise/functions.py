"""Mathematical functions of one array."""

import builtins
import math

from ..._lang import Number, maths
from .define import builtin, builtin_backward

__all__ = [
    "abs",
    "abs_backward",
    "arctanh",
    "arctanh_backward",
    "cos",
    "cos_backward",
    "erf",
    "erf_backward",
    "exp",
    "exp_backward",
    "expm1",
    "expm1_backward",
    "log",
    "log1p",
    "log1p_backward",
    "log2",
    "log2_backward",
    "log_backward",
    "negative",
    "negative_backward",
    "reciprocal",
    "reciprocal_backward",
    "rsqrt",
    "rsqrt_backward",
    "sign",
    "sign_backward",
    "sin",
    "sin_backward",
    "sqrt",
    "sqrt_backward",
    "square",
    "square_backward",
    "tanh",
    "tanh_backward",
]


@builtin
def negative(x: Number) -> Number:
    """``-x``.

    Examples
    --------
    >>> negative([1.0, -2.0])
    array([-1.,  2.])
    """
    return -x


@builtin_backward(negative)
def negative_backward(grad: Number, x: Number) -> Number:
    """The gradient of `negative`: ``dx = -grad``."""
    return -grad


@builtin
def abs(x: Number) -> Number:
    """``|x|``.

    Examples
    --------
    >>> abs([-2.0, 3.0])
    array([2., 3.])
    """
    return builtins.abs(x)


@builtin_backward(abs)
def abs_backward(grad: Number, x: Number) -> Number:
    """The gradient of `abs`: ``dx = grad * sign(x)``.

    The slope at 0 is 0.
    """
    return grad * maths.sign(x)


@builtin
def sign(x: Number) -> Number:
    """-1, 0 or 1 by the sign of `x`, and NaN for NaN.

    Examples
    --------
    >>> sign([-2.0, 0.0, 3.0])
    array([-1.,  0.,  1.])
    """
    return maths.sign(x)


@builtin_backward(sign)
def sign_backward(grad: Number, x: Number) -> Number:
    """The gradient of `sign`: ``dx = 0``.

    The op is constant on each side of its jump.
    """
    return 0.0


@builtin
def square(x: Number) -> Number:
    """``x²``.

    Examples
    --------
    >>> square([-3.0])
    array([9.])
    """
    return x * x


@builtin_backward(square)
def square_backward(grad: Number, x: Number) -> Number:
    """The gradient of `square`: ``dx = grad * 2x``."""
    return grad * (x + x)


@builtin
def sqrt(x: Number) -> Number:
    """``√x``.

    Examples
    --------
    >>> sqrt([9.0])
    array([3.])
    """
    return maths.sqrt(x)


@builtin_backward(sqrt)
def sqrt_backward(grad: Number, x: Number) -> Number:
    """The gradient of `sqrt`: ``dx = grad / (2 √x)``."""
    return grad * (0.5 / maths.sqrt(x))


@builtin
def rsqrt(x: Number) -> Number:
    """``1 / √x``.

    Examples
    --------
    >>> rsqrt([4.0])
    array([0.5])
    """
    return maths.rsqrt(x)


@builtin_backward(rsqrt)
def rsqrt_backward(grad: Number, x: Number) -> Number:
    """The gradient of `rsqrt`: ``dx = -grad / (2 x √x)``."""
    return grad * maths.rsqrt_slope(x)


@builtin
def reciprocal(x: Number) -> Number:
    """``1 / x``.

    Examples
    --------
    >>> reciprocal([4.0])
    array([0.25])
    """
    return 1 / x


@builtin_backward(reciprocal)
def reciprocal_backward(grad: Number, x: Number) -> Number:
    """The gradient of `reciprocal`: ``dx = -grad / x²``.

    Dividing twice keeps ``x²`` from overflowing.
    """
    return -(grad / x) / x


@builtin
def exp(x: Number) -> Number:
    """``eˣ``.

    Examples
    --------
    >>> exp([0.0])
    array([1.])
    """
    return maths.exp(x)


@builtin_backward(exp)
def exp_backward(grad: Number, x: Number) -> Number:
    """The gradient of `exp`: ``dx = grad * eˣ``."""
    return grad * maths.exp(x)


@builtin
def expm1(x: Number) -> Number:
    """``eˣ - 1``, accurate near 0.

    Examples
    --------
    >>> expm1([1e-20])
    array([1.e-20])
    """
    return maths.expm1(x)


@builtin_backward(expm1)
def expm1_backward(grad: Number, x: Number) -> Number:
    """The gradient of `expm1`: ``dx = grad * eˣ``."""
    return grad * maths.exp(x)


@builtin
def log(x: Number) -> Number:
    """The natural logarithm.

    Examples
    --------
    >>> log([1.0])
    array([0.])
    """
    return maths.log(x)


@builtin_backward(log)
def log_backward(grad: Number, x: Number) -> Number:
    """The gradient of `log`: ``dx = grad / x``."""
    return grad / x


@builtin
def log1p(x: Number) -> Number:
    """``log(1 + x)``, accurate near 0.

    Examples
    --------
    >>> log1p([1e-20])
    array([1.e-20])
    """
    return maths.log1p(x)


@builtin_backward(log1p)
def log1p_backward(grad: Number, x: Number) -> Number:
    """The gradient of `log1p`: ``dx = grad / (1 + x)``."""
    return grad * maths.log1p_slope(x)


@builtin
def log2(x: Number) -> Number:
    """The logarithm to base 2.

    Examples
    --------
    >>> log2([8.0])
    array([3.])
    """
    return maths.log2(x)


@builtin_backward(log2)
def log2_backward(grad: Number, x: Number) -> Number:
    """The gradient of `log2`: ``dx = grad / (x ln 2)``."""
    return grad * (math.log2(math.e) / x)


@builtin
def sin(x: Number) -> Number:
    """The sine of an angle in radians.

    Examples
    --------
    >>> sin([np.pi / 2])
    array([1.])
    """
    return maths.sin(x)


@builtin_backward(sin)
def sin_backward(grad: Number, x: Number) -> Number:
    """The gradient of `sin`: ``dx = grad * cos(x)``."""
    return grad * maths.cos(x)


@builtin
def cos(x: Number) -> Number:
    """The cosine of an angle in radians.

    Examples
    --------
    >>> cos([np.pi])
    array([-1.])
    """
    return maths.cos(x)


@builtin_backward(cos)
def cos_backward(grad: Number, x: Number) -> Number:
    """The gradient of `cos`: ``dx = -grad * sin(x)``."""
    return -grad * maths.sin(x)


@builtin
def tanh(x: Number) -> Number:
    """The hyperbolic tangent.

    Examples
    --------
    >>> tanh([0.0, 50.0])
    array([0., 1.])
    """
    return maths.tanh(x)


@builtin_backward(tanh)
def tanh_backward(grad: Number, x: Number) -> Number:
    """The gradient of `tanh`: ``dx = grad / cosh(x)²``.

    The usual ``1 - tanh²`` would cancel to 0 in the tails.
    """
    return grad * maths.tanh_slope(x)


@builtin
def arctanh(x: Number) -> Number:
    """The inverse of `tanh`.

    Examples
    --------
    >>> arctanh([0.0, 1.0])
    array([ 0., inf])
    """
    return maths.arctanh(x)


@builtin_backward(arctanh)
def arctanh_backward(grad: Number, x: Number) -> Number:
    """The gradient of `arctanh`: ``dx = grad / (1 - x²)``."""
    return grad * maths.arctanh_slope(x)


@builtin
def erf(x: Number) -> Number:
    """The error function, ``2/√π ∫₀ˣ exp(-t²) dt``.

    Examples
    --------
    >>> erf([0.0, 10.0])
    array([0., 1.])
    """
    return maths.erf(x)


@builtin_backward(erf)
def erf_backward(grad: Number, x: Number) -> Number:
    """The gradient of `erf`: ``dx = grad * 2/√π exp(-x²)``."""
    return grad * maths.erf_slope(x)
