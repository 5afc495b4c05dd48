"""The reducers, and the gradient of each element given what its reducer kept."""

import operator
from collections.abc import Callable
from math import inf
from typing import Any

from ..._algorithms.reduce import SUM, Reducer, State, add_states, unchanged
from ..._algorithms.reduce.exponentials import NORMALIZER, log_sum, peak_and_inverse
from ..._algorithms.reduce.squares import scaled_total, square_terms, with_square
from ..._dispatch.front import Shape, inline
from ..._lang import (
    Number,
    exp_nonpositive,
    formula,
    identity,
    inverse_total,
    is_finite,
    larger,
    like,
    mean_of_halved,
    select,
    shifted,
    sign,
    smaller,
    sqrt,
    two_sum,
)
from .._shared.powers import length_slope
from . import shortcuts

# Sums


@formula
def _add_square(state: State, x: Number, seen: Number, position: Number) -> State:
    return (state[0] + x * x,)


@formula
def squares_gradient(x: Number, grad: Number) -> Number:
    return x * (2 * grad)


@formula
def _add_magnitude(state: State, x: Number, seen: Number, position: Number) -> State:
    return (state[0] + abs(x),)


@formula
def magnitudes_gradient(x: Number, grad: Number) -> Number:
    return sign(x) * grad


SQUARES, MAGNITUDES = SUM._replace(step=_add_square), SUM._replace(step=_add_magnitude)


# The weighted average. `weight` and `scale` are the `SCALED_SUM` of the weights.


@formula
def quotient(total: Number, weight: Number) -> Number:
    return select(weight == 0, float("nan"), total / weight)


@formula
def plain_average(total: Number, weight: Number, scale: Number) -> Number:
    """Not finite if either sum overflowed."""
    return select(scale == 1, quotient(total, weight), float("nan"))


@formula
def halved_term(x: Number, own_weight: Number, weight: Number, scale: Number) -> Number:
    """Half of an element's part of the average. The sum of these stays in range."""
    return x * quotient(0.5 * own_weight * scale, weight)


@formula
def mended_average(plain: Number, half: Number) -> Number:
    return select(is_finite(plain), plain, mean_of_halved(half))


@formula
def average_gradients(x: Number, own_weight: Number, share: Number, y: Number) -> State:
    return own_weight * share, (x - y) * share


@formula
def scaled_average_gradients(x: Number, own_weight: Number, share: Number, y: Number, scale: Number) -> State:
    return own_weight * scale * share, (x - y) * scale * share


# Extremes. The state is (value, position), and NaN beats any number.


def _first_extreme(worst: float, beats: Callable[..., Any], yields: Callable[..., Any], key: Any) -> Reducer:
    @formula
    def step(state: State, x: Number, seen: Number, position: Number) -> State:
        best, place = state
        wins = (~yields(key(x), best) & (best == best)) | (seen == 0)
        return select(wins, key(x), best), select(wins, position, place)

    @formula
    def merge(a: State, b: State) -> State:
        (left, left_place), (right, right_place) = a, b
        earlier = right_place < left_place
        wins = (
            beats(right, left) | ((right == left) & earlier) | ((right != right) & ((left == left) | earlier))
        )
        return select(wins, right, left), select(wins, right_place, left_place)

    shortcut = shortcuts.first_extreme(smaller if worst > 0 else larger, key)
    return Reducer((worst, 2**63 - 1), step, merge, unchanged, shortcut)


MAXIMUM = _first_extreme(-inf, operator.gt, operator.le, identity)
MINIMUM = _first_extreme(inf, operator.lt, operator.ge, identity)
LARGEST_MAGNITUDE = _first_extreme(0.0, operator.gt, operator.le, abs)


@inline
def index_within(position: int, shape: Shape, kept: Shape) -> int:
    """A flat `position` in an array of this `shape`, as a flat index among the reduced axes alone."""
    index, stride = 0, 1
    for axis in range(len(shape) - 1, -1, -1):
        if shape[axis] > 1:
            outer = position // shape[axis]
            if kept[axis] == 1:
                index, stride = index + (position - outer * shape[axis]) * stride, stride * shape[axis]
            position = outer
    return index


# logsumexp. The state is (peak, sum(exp(x - peak)) - 1), and a spare place for the result.


@formula
def _finish_exponentials(state: State, _: Any) -> State:
    return log_sum(state), *peak_and_inverse(state, None)


@formula
def logsumexp_gradient(x: Number, grad: Number, peak: Number, inverse: Number) -> Number:
    return exp_nonpositive(shifted(x, peak)) * (grad * inverse)


EXPONENTIALS = NORMALIZER._replace(
    identity=(*NORMALIZER.identity, 0.0), finish=_finish_exponentials, shortcut=shortcuts.exponentials
)

# The Euclidean norm. The state is three sums of squares, each at its own scale.


@formula
def _add_square_terms(state: State, x: Number, seen: Number, position: Number) -> State:
    return with_square(state, x, 1.0)


@formula
def _finish_norm(state: State, _: Any) -> State:
    """The norm, and its inverse as two factors, since the inverse itself may be out of range."""
    total, scale = scaled_total(state)
    return sqrt(total) * scale, 1 / scale, inverse_total(sqrt(total))


@formula
def norm_gradient(x: Number, grad: Number, unscale: Number, inverse: Number) -> Number:
    return x * unscale * inverse * grad


@formula
def powers_gradient(x: Number, grad: Number, unit: Number, total: Number, order: Number) -> Number:
    return length_slope(x, unit, total, order) * grad


EUCLIDEAN = Reducer((0.0,) * 3, _add_square_terms, add_states, _finish_norm, shortcuts.sum_of_squares)

# Variance, of x / 2 so that no difference overflows. The state is (count, pivot, offset) and three
# sums of squared deviations. The mean is pivot + offset: as one number it would be rounded by more
# than the deviations of data that lie far from 0.


@formula
def _add_deviation(state: State, x: Number, seen: Number, position: Number) -> State:
    """Welford's update, about the run's first element."""
    count, pivot, offset, *sums = state
    share = 1 / like(seen + 1, x)
    pivot = select(seen == 0, 0.5 * x, pivot)
    deviation = (0.5 * x - pivot) - offset
    return (
        count + 1,
        pivot,
        offset + deviation * share,
        *with_square(tuple(sums), deviation, 1 - share),
    )


@formula
def _merge_deviations(a: State, b: State) -> State:
    """Chan's update. Either side may be empty."""
    count = a[0] + b[0]
    share = b[0] / larger(count, 1.0)
    pivot, offset = select(a[0] == 0, b[1], a[1]), select(a[0] == 0, b[2], a[2])
    gap = select(b[0] == 0, 0.0, (b[1] - pivot) + (b[2] - offset))
    sums = add_states(add_states(a[3:], b[3:]), square_terms(gap, a[0] * share))
    return count, *two_sum(pivot, offset + gap * share), *sums


@formula
def _finish_deviations(state: State, parameter: tuple[Number, Number]) -> State:
    """The variance or its root, the mean, and the slope per unit of deviation as two factors."""
    (count, pivot, offset, *sums), (freedom, root) = state, parameter
    total, scale = scaled_total(tuple(sums))
    y = select(root, 2 * sqrt(total / freedom) * scale, 4 * (total / freedom) * scale * scale)
    slope = select(root, inverse_total(sqrt(total)) / sqrt(freedom), 4 / freedom)
    return y, pivot, offset, select(root, 1 / scale, 1.0), slope, count


@formula
def deviations_gradient(
    x: Number, grad: Number, pivot: Number, offset: Number, unscale: Number, slope: Number
) -> Number:
    return ((0.5 * x - pivot) - offset) * unscale * slope * grad


DEVIATIONS = Reducer((0.0,) * 6, _add_deviation, _merge_deviations, _finish_deviations, shortcuts.deviations)
