"""Sums of exponentials. The state is ``(peak, sum(exp(x - peak)) - 1)``: see `maths.shifting`."""

from math import inf
from typing import Any

from ..._lang import Number, exp_nonpositive, formula, log1p, select, shifted
from .reducer import Reducer, State


@formula
def merge_exponentials(a: State, b: State) -> State:
    rises = b[0] > a[0]
    peak = select(rises, b[0], a[0])
    factor = exp_nonpositive(shifted(select(rises, a[0], b[0]), peak))  # the other side's factor is 1
    return peak, (1.0 + select(rises, a[1], b[1])) * factor + select(rises, b[1], a[1]), *a[2:]


@formula
def _add_exponential(state: State, x: Number, seen: Number, position: Number) -> State:
    return merge_exponentials(state, (x, x.constant(0)))


@formula
def log_sum(state: State) -> Number:
    return state[0] + log1p(state[1])


@formula
def peak_and_inverse(state: State, _: Any) -> State:
    """The inverse is that of ``sum(exp(x - peak))``, or 0 if every element is ``-inf``."""
    peak, rest = state[:2]
    return peak, select((peak == -inf) & (rest == rest), 0.0, 1 / (1.0 + rest))


NORMALIZER = Reducer((-inf, -1.0), _add_exponential, merge_exponentials, peak_and_inverse)
"""What a softmax needs: ``softmax(x) = exp(x - peak) * inverse``."""
