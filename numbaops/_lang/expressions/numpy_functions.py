"""NumPy's ufuncs and functions on symbols. Each is a primitive, or is written in primitives."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import maths
from ..maths import ceil, floor, rint, sqrt
from ..primitives import copysign, select
from . import scipy_functions

Function = Callable[..., Any]


def _signbit(x: Any) -> Any:
    return copysign(1.0, x) < 0


def _power(a: Any, b: Any) -> Any:
    return sqrt(a) if b.number == 0.5 else maths.power(a, b)


def _trunc(x: Any) -> Any:
    return select(x < 0, ceil(x), floor(x))


def _ignoring_nan(function: Function) -> Function:
    return lambda a, b: select(a != a, b, select(b != b, a, function(a, b)))


def _logical(function: Function) -> Function:
    return lambda *args: function(*[x.truth() for x in args])


_SAME = "arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt ceil cos cosh exp exp2 expm1 floor \
    floor_divide fmod hypot log log10 log1p log2 logaddexp maximum minimum remainder rint sign sin sinh \
    sqrt tan tanh"
_OPERATORS = "add add, subtract sub, multiply mul, divide truediv, negative neg, positive pos, absolute abs, \
    fabs abs, conjugate pos, less lt, less_equal le, greater gt, greater_equal ge, equal eq, not_equal ne, \
    bitwise_and and_, bitwise_or or_, bitwise_xor xor, invert invert"

UFUNCS: dict[str, Function] = {
    **{name: getattr(maths, name) for name in _SAME.split()},
    **{pair.split()[0]: getattr(operator, pair.split()[1]) for pair in _OPERATORS.split(",")},
    "divmod": lambda a, b: (maths.floor_divide(a, b), maths.remainder(a, b)),
    "power": _power,
    "float_power": _power,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "logaddexp2": lambda a, b: maths.logaddexp(a * math.log(2), b * math.log(2)) / math.log(2),
    **dict.fromkeys(["deg2rad", "radians"], lambda x: x * (math.pi / 180)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda x: x * (180 / math.pi)),
    "trunc": _trunc,
    "modf": lambda x: (select(abs(x) == math.inf, 0.0, x - _trunc(x)), _trunc(x)),
    "copysign": copysign,
    "heaviside": lambda x, at_zero: select(x == 0, at_zero, select(x != x, x, x > 0)),
    "fmax": _ignoring_nan(maths.maximum),
    "fmin": _ignoring_nan(maths.minimum),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf,
    "signbit": _signbit,
    "logical_and": _logical(operator.and_),
    "logical_or": _logical(operator.or_),
    "logical_xor": _logical(operator.xor),
    "logical_not": _logical(operator.invert),
    **scipy_functions.UFUNCS,
}
"""NumPy's and SciPy's, by the ufunc's name. Each takes symbols."""


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    """On a bound the slope is 1. NaN stays."""
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = a if low is None else select((a < low) | (low != low), low, a)
    return a if high is None else select((a > high) | (high != high), high, a)


def rounded(a: Any, decimals: int = 0) -> Any:
    scale = 10.0 ** abs(decimals)
    return rint(a * scale) / scale if decimals >= 0 else rint(a / scale) * scale


def _sinc(x: Any) -> Any:
    """Near 0 it is Taylor's series, since the slope of the quotient would cancel."""
    angle, series = math.pi * x, 1.0
    for k in range(14, 0, -2):
        series = 1 - angle * angle * (series * (1 / (k * (k + 1))))
    return select(abs(x) < 0.15, series, maths.sin(angle) / angle)


FUNCTIONS: dict[Any, Function] = {
    np.where: select,
    np.clip: clip,
    np.round: rounded,
    np.around: rounded,
    np.sinc: _sinc,
    np.real: operator.pos,
    np.zeros_like: lambda a: a.constant(0),
    np.ones_like: lambda a: a.constant(1),
    np.full_like: lambda a, fill_value: a.of(fill_value),
}
