"""NumPy's ufuncs, and some of SciPy's, on symbols. Each is a primitive, or is written in primitives."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import maths
from ..maths import exp, expm1, log, log1p, sqrt
from ..primitives import copysign, floor, rint, select, smaller
from . import primitives

Function = Callable[..., Any]

_LARGE = 1e9  # its square swamps 1 in either dtype


def _signbit(x: Any) -> Any:
    return copysign(1.0, x) < 0


def _odd(function: Function) -> Function:
    """Extend a function of ``x >= 0``. Unlike ``abs`` and ``copysign``, this keeps the slope at 0."""

    def extended(x: Any) -> Any:
        y = function(select(_signbit(x), -x, x))
        return select(_signbit(x), -y, y)

    return extended


def _half_exp(x: Any) -> Any:
    """``exp(x) / 2``, also where ``exp(x)`` would overflow."""
    root = exp(0.5 * x)
    return 0.5 * root * root


def _sinh(x: Any) -> Any:
    small = expm1(smaller(20.0, x))
    return select(x > 20, _half_exp(x), 0.5 * (small + small / (small + 1)))


def _arcsinh(x: Any) -> Any:
    return select(x > _LARGE, log(x) + math.log(2), log1p(x + x * x / (1 + sqrt(1 + x * x))))


def _arccosh(x: Any) -> Any:
    return select(x > _LARGE, log(x) + math.log(2), log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)))


def _cbrt(x: Any) -> Any:
    root = maths.power(x, 1 / 3)  # a step of Newton's method makes up for the rounding of the exponent
    return select((x == 0) | (x == math.inf), root, root + (x / (root * root) - root) / 3)


def _hypot(a: Any, b: Any) -> Any:
    high, low = select(abs(a) > abs(b), a, b), select(abs(a) > abs(b), b, a)
    ratio = select((a == 0) & (b == 0), 0.0, low / high)
    is_infinite = (abs(a) == math.inf) | (abs(b) == math.inf)
    return select(is_infinite, math.inf, abs(high) * sqrt(1 + ratio * ratio))


def _power(a: Any, b: Any) -> Any:
    return sqrt(a) if b.number == 0.5 else maths.power(a, b)


def _ceil(x: Any) -> Any:
    return -floor(-x)


def _trunc(x: Any) -> Any:
    return select(x < 0, _ceil(x), floor(x))


def _ignoring_nan(function: Function) -> Function:
    return lambda a, b: select(a != a, b, select(b != b, a, function(a, b)))


def _logical(function: Function) -> Function:
    return lambda *args: function(*[x.truth() for x in args])


_SAME = "arctanh cos erf erfc exp expm1 log log1p log2 logaddexp maximum minimum sign sin sqrt tanh"
_OPERATORS = "add add, subtract sub, multiply mul, divide truediv, negative neg, positive pos, absolute abs, \
    fabs abs, conjugate pos, less lt, less_equal le, greater gt, greater_equal ge, equal eq, not_equal ne, \
    bitwise_and and_, bitwise_or or_, bitwise_xor xor, invert invert"

UFUNCS: dict[str, Function] = {
    **{name: getattr(maths, name) for name in _SAME.split()},
    **{pair.split()[0]: getattr(operator, pair.split()[1]) for pair in _OPERATORS.split(",")},
    **{name: getattr(primitives, name) for name in "arcsin arccos arctan arctan2 fmod remainder".split()},
    "floor_divide": primitives.floor_divide,
    "divmod": lambda a, b: (primitives.floor_divide(a, b), primitives.remainder(a, b)),
    "power": _power,
    "float_power": _power,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "cbrt": _odd(_cbrt),
    "hypot": _hypot,
    "exp2": lambda x: maths.power(2.0, x),
    "log10": lambda x: log(x) * math.log10(math.e),
    "logaddexp2": lambda a, b: maths.logaddexp(a * math.log(2), b * math.log(2)) / math.log(2),
    "tan": lambda x: maths.sin(x) / maths.cos(x),
    "sinh": _odd(_sinh),
    "cosh": lambda x: 1 + 2 * _odd(_sinh)(0.5 * x) ** 2,  # the slope of two exponentials would cancel near 0
    "arcsinh": _odd(_arcsinh),
    "arccosh": _arccosh,
    **dict.fromkeys(["deg2rad", "radians"], lambda x: x * (math.pi / 180)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda x: x * (180 / math.pi)),
    "floor": floor,
    "ceil": _ceil,
    "rint": rint,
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
    "expit": maths.sigmoid,
    "log_expit": maths.log_sigmoid,
}
"""By the ufunc's name. Each takes symbols."""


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
