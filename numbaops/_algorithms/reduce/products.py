"""Products whose partial results neither overflow nor underflow, so that their order does not matter.

A *scaled* number is two floats ``(m, e)``, which stand for ``m * 2**e``. The exponent is ``-inf`` for
zero, ``inf`` for infinity and NaN for NaN, so adding exponents follows the rules of IEEE products.
"""

from math import inf, nan
from typing import Any

from ..._lang import Number, clamp, copysign, formula, is_finite, larger, maximum, select, shifted
from ..._lang.floats import frexp, ldexp, power_of_two
from .reducer import Reducer, State, add_states, unchanged

ONE, ZERO = (1.0, 0.0), (1.0, -inf)


def _limit(x: Number) -> float:
    """The largest exponent that `ldexp` takes, which is far outside the dtype's range."""
    return 250.0 if x.is_single else 2040.0


@formula
def scaled(x: Number) -> State:
    mantissa, exponent = frexp(abs(x))
    return copysign(mantissa, x), exponent


@formula
def unscaled(a: State) -> Number:
    mantissa, exponent = a
    value = ldexp(mantissa, clamp(exponent, -_limit(exponent), _limit(exponent)))
    return select(exponent != exponent, nan, value)


@formula
def normalized(a: State) -> State:
    """The same number, with a mantissa near 1 again. Some dozens of products may pass between calls."""
    mantissa, exponent = scaled(a[0])
    return mantissa, exponent + a[1]


@formula
def scaled_product(a: State, b: State) -> State:
    return a[0] * b[0], a[1] + b[1]


def _aligned(mantissa: Number, gap: Number) -> Number:
    """``mantissa * 2**gap``, or 0 before that would underflow, which is slow on some processors."""
    least = -90.0 if gap.is_single else -900.0
    return select(gap < least, 0.0, mantissa * power_of_two(larger(gap, least)))


@formula
def scaled_sum(a: State, b: State) -> State:
    exponent = maximum(a[1], b[1])
    left, right = (_aligned(m, shifted(e, exponent)) for m, e in (a, b))
    return normalized((left + right, exponent))


@formula
def _merge_products(a: State, b: State) -> State:
    return *normalized(scaled_product(a, b)), *add_states(a[2:], b[2:])


@formula
def _multiply(state: State, x: Number, seen: Number, position: Number) -> State:
    return _merge_products(state, scaled(x))


@formula
def _finish_product(state: State, _: Any) -> State:
    return unscaled(state), None


PRODUCT = Reducer(ONE, _multiply, _merge_products, _finish_product)


def _as_factor(x: Number) -> State:
    """The state of `FACTORS` for one element. NaN counts as zero times infinity."""
    mantissa, exponent = scaled(x)
    ordinary, one = is_finite(exponent), x.constant(1)
    counts = select(exponent > -inf, 0.0, one), select(exponent < inf, 0.0, one)
    return select(ordinary, mantissa, copysign(one, x)), select(ordinary, exponent, 0.0), *counts


@formula
def _add_factor(state: State, x: Number, seen: Number, position: Number) -> State:
    return _merge_products(state, _as_factor(x))


FACTORS = Reducer((*ONE, 0.0, 0.0), _add_factor, _merge_products, unchanged)
"""The scaled product of the ordinary factors, and the numbers of zeros and of infinities.

Unlike a plain product, this lets any one factor be taken out again.
"""


@formula
def product_gradient(
    x: Number, grad: Number, mantissa: Number, exponent: Number, zeros: Number, infinities: Number
) -> Number:
    """`grad` times the product of all the `FACTORS` but `x`."""
    own, none = _as_factor(x), x.constant(0)
    special = select(zeros > own[2], -inf, none) + select(infinities > own[3], inf, none)
    return unscaled(scaled_product((mantissa / own[0], exponent - own[1] + special), scaled(grad)))
