"""Sums of squares that neither overflow nor underflow, in one pass.

This is Blue's method: tiny, ordinary and huge values are summed separately, each at its own scale.
"""

from ..._lang import Number, any_lane, formula, select, sqrt
from ..._lang.primitives import when
from .reducer import State, add_states


def limits(x: Number) -> tuple[float, float]:
    """The threshold of huge values, and the factor that scales them down. Each sum can hold 2⁴⁰ squares."""
    return (2.0**43, 2.0**-86) if x.is_single else (2.0**300, 2.0**-600)


@formula
def square_terms(x: Number, weight: Number) -> State:
    """``weight * x²``, as a term for each of the three sums."""
    edge, shrink = limits(x)
    tiny, huge = abs(x) < 1 / edge, abs(x) > edge
    scaled = x * select(huge, shrink, select(tiny, 1 / shrink, x.constant(1)))
    square = scaled * scaled * weight
    # Adding -0 changes nothing, so the compiler can mask the addition instead.
    return select(tiny, square, -0.0), select(tiny | huge, -0.0, square), select(huge, square, -0.0)


@formula
def with_square(sums: State, x: Number, weight: Number) -> State:
    """`sums` plus the `square_terms`, which are worked out only if some lane is tiny or huge."""
    edge, _ = limits(x)
    extreme = (abs(x) > edge) | ((abs(x) < 1 / edge) & (x != 0))
    usual = sums[0], sums[1] + x * weight * x, sums[2]
    return when(any_lane(extreme), lambda: add_states(sums, square_terms(x, weight)), usual)


@formula
def scaled_total(sums: State) -> tuple[Number, Number]:
    """``(total, scale)``, where the sum of the squares is ``total * scale²``."""
    tiny, ordinary, huge = sums
    _, shrink = limits(tiny)
    upper, lower = select(huge > 0, huge, ordinary), select(huge > 0, ordinary, tiny)
    total = select(upper == 0, tiny, upper + lower * shrink * shrink)
    return total, select(huge > 0, 1 / shrink, select(upper == 0, shrink, tiny.constant(1)))


@formula
def root_of(sums: State) -> Number:
    """The square root of the sum of the squares."""
    total, scale = scaled_total(sums)
    return sqrt(total) * scale
