"""A running total in two numbers."""

from ..._lang import Number, formula, is_finite, select, two_sum
from ..reduce import State


@formula
def carried(high: Number, low: Number, term: Number) -> State:
    """A compensated running total, ``high + low``, after one more term."""
    high, error = two_sum(high, term)
    return high, select(is_finite(high), low + error, 0.0)


@formula
def renormalized(high: Number, low: Number) -> State:
    """The same total with `low` moved into `high`. Left to grow, `low` would be rounded in its turn."""
    return carried(high, low.constant(0), low)
