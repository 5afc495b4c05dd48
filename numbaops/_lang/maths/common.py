"""What the elementary functions share: argument promotion, clamping and coefficient tables."""

import functools
from fractions import Fraction
from typing import Any

import numpy as np
from numba import types

from ..._compiler.value import Value, unify
from ..primitives import fma, larger, polynomial, rounded_product, smaller
from ..tracing import Formula, Number, formula
from .coefficients import Table


def real_formula(function: Formula) -> Formula:
    """A `formula` whose arguments arrive as floats of one type: float64 if all were integers."""

    @functools.wraps(function)
    def promoted(*args: Any) -> Any:
        if not any(isinstance(arg, Value) and arg.is_float for arg in args):
            args = tuple(arg.astype(types.float64) if isinstance(arg, Value) else arg for arg in args)
        return function(*unify(*args))

    return formula(promoted)


def by_width(x: Value, single: Any, double: Any) -> Any:
    """`single` if `x` is float32, else `double`."""
    return single if x.is_single else double


def clamp(x: Value, low: float, high: float) -> Number:
    """`x` limited to an interval. NaN stays NaN."""
    return smaller(high, larger(low, x))


def fitted(x: Value, table: Table, *leading: float) -> Number:
    """Evaluate at `x` the polynomial, or the ratio of polynomials, that `table` holds for its dtype.

    `leading` gives exact coefficients of the numerator's lowest powers, which the table leaves out.
    """
    numerator, *denominator = table[x.dtype.bitwidth]
    value = polynomial(x, leading + numerator)
    return value / polynomial(x, denominator[0]) if denominator else value


def in_two_parts(x: Value, number: Fraction) -> tuple[float, float]:
    """`number` rounded to the dtype of `x`, and what that loses."""
    high = float(by_width(x, np.float32, np.float64)(float(number)))
    return high, float(number - Fraction(high))


def exact_product(a: Number, b: Number) -> tuple[Number, Number]:
    """``a * b`` rounded, and its rounding error."""
    high = rounded_product(a, b)
    return high, fma(a, b, -high)


def exact_sum(large: Number, small: Number) -> tuple[Number, Number]:
    """``large + small`` rounded, and its rounding error, if ``|large| >= |small|`` or `large` is zero."""
    high = large + small
    return high, small - (high - large)
