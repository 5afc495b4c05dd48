"""Signs, powers, exponentials and logarithms of one array."""

import builtins
import math

from ..._lang import Number, maths
from .define import builtin, builtin_backward

__all__ = [
    "abs",
    "abs_backward",
    "cbrt",
    "cbrt_backward",
    "exp",
    "exp2",
    "exp2_backward",
    "exp_backward",
    "expm1",
    "expm1_backward",
    "log",
    "log1p",
    "log1p_backward",
    "log2",
    "log2_backward",
    "log10",
    "log10_backward",
    "log_backward",
    "negative",
    "negative_backward",
    "reciprocal",
    "reciprocal_backward",
    "rsqrt",
    "rsqrt_backward",
    "sign",
    "sign_backward",
    "sqrt",
    "sqrt_backward",
    "square",
    "square_backward",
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
def cbrt(x: Number) -> Number:
    """The real cube root.

    Examples
    --------
    >>> cbrt([-8.0, 27.0])
    array([-2.,  3.])
    """
    return maths.cbrt(x)


@builtin_backward(cbrt)
def cbrt_backward(grad: Number, x: Number) -> Number:
    """The gradient of `cbrt`: ``dx = grad / (3 cbrt(x)²)``.

    From ``x = y³``, the slope is ``1 / (3 y²)``. It is inf at 0.
    """
    return grad * ((1 / 3) / (maths.cbrt(x) * maths.cbrt(x)))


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
def exp2(x: Number) -> Number:
    """``2ˣ``.

    Examples
    --------
    >>> exp2([-1.0, 3.0])
    array([0.5, 8. ])
    """
    return maths.exp2(x)


@builtin_backward(exp2)
def exp2_backward(grad: Number, x: Number) -> Number:
    """The gradient of `exp2`: ``dx = grad * 2ˣ ln 2``.

    This follows from ``2ˣ = exp(x ln 2)``.
    """
    return grad * maths.exp2_slope(x)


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
def log10(x: Number) -> Number:
    """The logarithm to base 10.

    Examples
    --------
    >>> log10([1000.0])
    array([3.])
    """
    return maths.log10(x)


@builtin_backward(log10)
def log10_backward(grad: Number, x: Number) -> Number:
    """The gradient of `log10`: ``dx = grad / (x ln 10)``.

    This follows from ``log10(x) = log(x) / ln 10``.
    """
    return grad * (math.log10(math.e) / x)
