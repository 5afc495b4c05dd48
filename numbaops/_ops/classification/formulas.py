"""The per-element mathematics of the classification losses.

A *position* is one line of class scores. The forward kernels fill a table with a column for each,
and these rows; `nll_loss` and `accuracy` need only the first two.

====== =====================================================================================
TERM   its loss, or for `accuracy` whether it is right
COUNT  its part of the mean's divisor
PEAK   its largest logit
REST   ``sum(exp(x - PEAK)) - 1``: without the 1, a confident prediction keeps its tiny loss
MASS   the sum of `class_mass`, but for MINOR
MINOR  the part of that sum below the peak, which MASS would round away; 0 for a one-hot target
====== =====================================================================================
"""

from ..._lang import Flat, Number, exp_nonpositive, formula, inverse_total, log_total, select, shifted

TERM, COUNT, PEAK, REST, MASS, MINOR = range(6)

Lines = tuple[int, int, int]
"""``(outer, classes, inner)``."""

Mix = tuple[float, float]
"""Label smoothing, as ``(kept, floor)``: a target probability `t` becomes ``kept * t + floor``."""

Target = tuple[Flat, Flat, Flat, int, Mix]
"""``(labels, probabilities, weight, ignore_index, mix)``. `weight` may be None; one of the first two is."""

Scaled = tuple[Number, Number]
"""A sum as ``(sum * scale, scale)``, where `scale` is 1 unless the sum overflows."""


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
def split_mass(mass: Number, x: Number, peak: Number) -> tuple[Number, Number]:
    """A class's addends to MASS and to MINOR."""
    return select(x == peak, mass, 0.0), select(x == peak, 0.0, mass)


@formula
def position_loss(counted: Number, mass: Number, rest: Number, shifted_penalty: Number) -> Number:
    """The loss, given the sum of ``penalty(class_mass, x - peak)``."""
    return select(counted, mass * log_total(rest) + shifted_penalty, 0.0)


@formula
def position_gain(grad: Number, scale: Number, rest: Number) -> Number:
    """The factor that the gradients of a position share."""
    return grad * scale * inverse_total(1.0 + rest)


@formula
def logit_gradient(
    x: Number, mass: Number, peak: Number, rest: Number, masses: tuple[Number, Number]
) -> Number:
    """``(sum(masses) * p - mass) * (1 + rest)``, in an order that is exact for a confident prediction."""
    e = exp_nonpositive(shifted(x, peak))
    return ((masses[0] * e - mass) + masses[1] * e) - mass * rest


@formula
def outranks(score: Number, number: Number, label_score: Number, label: Number) -> Number:
    """Whether a class comes before the label. The first of equals does, and NaN never favours the label."""
    return ~(score <= label_score) | ((score == label_score) & (number < label))


@formula
def mean_of(total: Number, count: Number) -> Number:
    """``total / count``, or 0 for the mean of nothing."""
    return select(count == 0, 0.0, total / count)


@formula
def scaled_mean(total: Scaled, count: Scaled) -> Number:
    """`mean_of` two sums that are scaled to stay in range."""
    return mean_of(total[0], count[0]) * (count[1] / total[1])
