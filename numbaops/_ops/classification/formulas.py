"""The per-element mathematics of the classification losses.

A *position* is one line of class scores. The forward kernels fill a table with a column for each,
and these rows; `nll_loss` and `accuracy` need only the first two.

====== =====================================================================================
TERM   its loss, or for `accuracy` whether it is right
COUNT  its part of the mean's divisor
PEAK   its largest logit
REST   ``sum(exp(x - PEAK)) - 1``: without the 1, a confident prediction keeps its tiny loss
MASS   the sum of `class_mass`
====== =====================================================================================
"""

from ..._lang import Flat, Number, exp_nonpositive, formula, inverse_total, larger, log1p, select, shifted

TERM, COUNT, PEAK, REST, MASS = range(5)

Lines = tuple[int, int, int]
"""``(outer, classes, inner)``."""

Mix = tuple[float, float]
"""Label smoothing, as ``(kept, floor)``: a target probability `t` becomes ``kept * t + floor``."""

Target = tuple[Flat, Flat, Flat, int, Mix]
"""``(labels, probabilities, weight, ignore_index, mix)``. `weight` may be None; one of the first two is."""


@formula
def class_mass(
    x: Number,
    number: Number,
    label: Number | None,
    probability: Number | None,
    weight: Number | None,
    mix: Mix,
) -> Number:
    """The factor on ``-log p`` of the class with this `number`. `x` only gives the dtype."""
    kept, floor = mix
    mass = select(number == label, kept + floor, floor) if probability is None else kept * probability + floor
    return mass if weight is None else mass * weight


@formula
def weight_or_one(weight: Number | None, like: Number) -> Number:
    return like.constant(1) if weight is None else weight


@formula
def counts(label: Number | None, ignore_index: Number) -> Number:
    """Whether a position takes part. One with probabilities always does."""
    return ignore_index == ignore_index if label is None else label != ignore_index


@formula
def penalty(mass: Number, log_probability: Number) -> Number:
    """``-mass * log_probability``, where no mass costs nothing even at ``-inf``."""
    return select(mass == 0, 0.0, -mass * log_probability)


@formula
def split_exp(x: Number, peak: Number) -> tuple[Number, Number]:
    """``exp(x - peak)`` as two addends: its value below the peak, and its 1 at the peak."""
    return select(x == peak, 0.0, exp_nonpositive(x - peak)), select(x == peak, x.constant(1), 0.0)


@formula
def rest_of(below: Number, ties: Number) -> Number:
    """REST from the sums of `split_exp`. It is -1 where every class is masked."""
    return below + (ties - 1.0)


@formula
def position_loss(counted: Number, mass: Number, rest: Number, shifted_penalty: Number) -> Number:
    """The loss, given the sum of ``penalty(class_mass, x - peak)``."""
    return select(counted, mass * log1p(larger(0.0, rest)) + shifted_penalty, 0.0)


@formula
def position_gain(grad: Number, scale: Number, rest: Number) -> Number:
    """The factor that the gradients of a position share."""
    return grad * scale * inverse_total(1.0 + rest)


@formula
def logit_gradient(x: Number, mass: Number, peak: Number, rest: Number, total_mass: Number) -> Number:
    """``(total_mass * p - mass) * (1 + rest)``, in an order that is exact for a confident prediction."""
    return (total_mass * exp_nonpositive(shifted(x, peak)) - mass) - mass * rest


@formula
def outranks(score: Number, number: Number, label_score: Number, label: Number) -> Number:
    """Whether a class comes before the label. The first of equals does, and NaN never favours the label."""
    return ~(score <= label_score) | ((score == label_score) & (number < label))


@formula
def mean_of(total: Number, count: Number) -> Number:
    return select(count == 0, 0.0, total / count)
