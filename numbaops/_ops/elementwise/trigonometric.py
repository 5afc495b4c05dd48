"""The circular and hyperbolic functions, and their inverses."""

from ..._lang import Number, maths
from .define import builtin, builtin_backward

__all__ = [
    "arccos",
    "arccos_backward",
    "arccosh",
    "arccosh_backward",
    "arcsin",
    "arcsin_backward",
    "arcsinh",
    "arcsinh_backward",
    "arctan",
    "arctan_backward",
    "arctanh",
    "arctanh_backward",
    "cos",
    "cos_backward",
    "cosh",
    "cosh_backward",
    "sin",
    "sin_backward",
    "sinh",
    "sinh_backward",
    "tan",
    "tan_backward",
    "tanh",
    "tanh_backward",
]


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
def tan(x: Number) -> Number:
    """The tangent of an angle in radians.

    Examples
    --------
    >>> tan([0.0, np.pi / 4])
    array([0., 1.])
    """
    return maths.tan(x)


@builtin_backward(tan)
def tan_backward(grad: Number, x: Number) -> Number:
    """The gradient of `tan`: ``dx = grad * (1 + tan(x)²)``.

    By the quotient rule, ``(sin / cos)' = (cos² + sin²) / cos²``.
    """
    return grad * (1 + maths.tan(x) * maths.tan(x))


@builtin
def arcsin(x: Number) -> Number:
    """The inverse of `sin`, in [-π/2, π/2]. NaN beyond ±1.

    Examples
    --------
    >>> arcsin([0.0, 1.0]) / np.pi
    array([0. , 0.5])
    """
    return maths.arcsin(x)


@builtin_backward(arcsin)
def arcsin_backward(grad: Number, x: Number) -> Number:
    """The gradient of `arcsin`: ``dx = grad / √(1 - x²)``.

    From ``x = sin(y)``, the slope is ``1 / cos(y)``. It is inf at ±1.
    """
    return grad * maths.arcsin_slope(x)


@builtin
def arccos(x: Number) -> Number:
    """The inverse of `cos`, in [0, π]. NaN beyond ±1.

    Examples
    --------
    >>> arccos([1.0, -1.0]) / np.pi
    array([0., 1.])
    """
    return maths.arccos(x)


@builtin_backward(arccos)
def arccos_backward(grad: Number, x: Number) -> Number:
    """The gradient of `arccos`: ``dx = -grad / √(1 - x²)``.

    This follows from ``arccos(x) = π/2 - arcsin(x)``.
    """
    return -grad * maths.arcsin_slope(x)


@builtin
def arctan(x: Number) -> Number:
    """The inverse of `tan`, in [-π/2, π/2].

    Examples
    --------
    >>> arctan([1.0, np.inf]) / np.pi
    array([0.25, 0.5 ])
    """
    return maths.arctan(x)


@builtin_backward(arctan)
def arctan_backward(grad: Number, x: Number) -> Number:
    """The gradient of `arctan`: ``dx = grad / (1 + x²)``.

    From ``x = tan(y)``, the slope is ``1 / (1 + tan(y)²)``.
    """
    return grad * maths.arctan_slope(x)


@builtin
def sinh(x: Number) -> Number:
    """The hyperbolic sine, ``(eˣ - e⁻ˣ) / 2``.

    Examples
    --------
    >>> sinh([np.log(2)])
    array([0.75])
    """
    return maths.sinh(x)


@builtin_backward(sinh)
def sinh_backward(grad: Number, x: Number) -> Number:
    """The gradient of `sinh`: ``dx = grad * cosh(x)``.

    Differentiating flips the sign of ``e⁻ˣ``.
    """
    return grad * maths.cosh(x)


@builtin
def cosh(x: Number) -> Number:
    """The hyperbolic cosine, ``(eˣ + e⁻ˣ) / 2``.

    Examples
    --------
    >>> cosh([np.log(2)])
    array([1.25])
    """
    return maths.cosh(x)


@builtin_backward(cosh)
def cosh_backward(grad: Number, x: Number) -> Number:
    """The gradient of `cosh`: ``dx = grad * sinh(x)``.

    Differentiating flips the sign of ``e⁻ˣ``.
    """
    return grad * maths.sinh(x)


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
def arcsinh(x: Number) -> Number:
    """The inverse of `sinh`, ``log(x + √(x² + 1))``.

    Examples
    --------
    >>> arcsinh([0.75]) / np.log(2)
    array([1.])
    """
    return maths.arcsinh(x)


@builtin_backward(arcsinh)
def arcsinh_backward(grad: Number, x: Number) -> Number:
    """The gradient of `arcsinh`: ``dx = grad / √(x² + 1)``.

    From ``x = sinh(y)``, the slope is ``1 / cosh(y)``.
    """
    return grad * maths.arcsinh_slope(x)


@builtin
def arccosh(x: Number) -> Number:
    """The inverse of `cosh`, ``log(x + √(x² - 1))``. NaN below 1.

    Examples
    --------
    >>> arccosh([1.0, 1.25]) / np.log(2)
    array([0., 1.])
    """
    return maths.arccosh(x)


@builtin_backward(arccosh)
def arccosh_backward(grad: Number, x: Number) -> Number:
    """The gradient of `arccosh`: ``dx = grad / √(x² - 1)``.

    From ``x = cosh(y)``, the slope is ``1 / sinh(y)``. It is inf at 1.
    """
    return grad * maths.arccosh_slope(x)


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
