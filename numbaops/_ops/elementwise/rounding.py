"""Rounding to integers."""

from ..._lang import Number, maths
from .define import builtin, builtin_backward

__all__ = [
    "ceil",
    "ceil_backward",
    "floor",
    "floor_backward",
    "rint",
    "rint_backward",
]


@builtin
def floor(x: Number) -> Number:
    """The largest integer that is at most `x`, as a float.

    Examples
    --------
    >>> floor([-1.5, 1.5])
    array([-2.,  1.])
    """
    return maths.floor(x)


@builtin_backward(floor)
def floor_backward(grad: Number, x: Number) -> Number:
    """The gradient of `floor`: ``dx = 0``.

    The op is constant between its jumps.
    """
    return 0.0


@builtin
def ceil(x: Number) -> Number:
    """The smallest integer that is at least `x`, as a float.

    Examples
    --------
    >>> ceil([-1.5, 1.5])
    array([-1.,  2.])
    """
    return maths.ceil(x)


@builtin_backward(ceil)
def ceil_backward(grad: Number, x: Number) -> Number:
    """The gradient of `ceil`: ``dx = 0``.

    The op is constant between its jumps.
    """
    return 0.0


@builtin
def rint(x: Number) -> Number:
    """The nearest integer, as a float. A tie goes to the even one.

    Examples
    --------
    >>> rint([0.5, 1.5, 2.6])
    array([0., 2., 3.])
    """
    return maths.rint(x)


@builtin_backward(rint)
def rint_backward(grad: Number, x: Number) -> Number:
    """The gradient of `rint`: ``dx = 0``.

    The op is constant between its jumps.
    """
    return 0.0
