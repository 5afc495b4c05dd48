"""The mathematics that every norm shares, on both devices.

Each norm splits its input into groups, standardises each, and applies a weight and a bias::

    z = (x - mean) / max(sqrt(variance + eps), floor),    y = z * weight + bias

A `GroupLayout` says which elements form a group, and a `Scaling` which of these terms there are.

One pass sums ``d = x * scale - center`` and ``d²``, at first with scale 1 and centre 0. That
settles ordinary data. Where the squares overflow or vanish, or the mean is so large that the
variance cancels, `refined` asks for another pass with a better scale or centre.
"""

from typing import NamedTuple

from ..._lang import Array, Number, formula, inline, is_finite, larger, maximum, rounded_product, select, sqrt

ATTEMPTS = 5  # a change of scale, then enough moves for the centre to reach a constant group's value


class GroupLayout(NamedTuple):
    """The input as ``(batch, outer, groups, inner)``, where ``x[b, :, g, :]`` is one group.

    The element at the flat position ``e`` meets ``weight[e // run % channels]``.
    """

    batch: int
    outer: int
    groups: int
    inner: int
    run: int
    channels: int


class Scaling(NamedTuple):
    share: float
    """What a group's sums are multiplied by: one over its size for a mean, 1 for a norm."""
    eps: float
    floor: float
    centered: bool
    """Whether the mean is subtracted."""
    fixed: bool
    """Whether the statistics are given, and so do not depend on the input."""


class Stats(NamedTuple):
    """The mean and variance of ``x * scale - center``. The scale is a power of two."""

    scale: Number
    center: Number
    mean: Number
    variance: Number


class Standard(NamedTuple):
    """The constants of ``z = (x * scale - center) * inverse - shift``."""

    scale: Number
    center: Number
    inverse: Number
    shift: Number


class Slope(NamedTuple):
    """The constants of ``dx = gain * (dz - mean - z * projection)``."""

    gain: Number
    mean: Number
    projection: Number


@inline
def load_stats(saved: Array, group: Number) -> Stats:
    """The statistics at an index or a span of the ``(4, groups)`` array that a forward saves."""
    return Stats(saved[0, group], saved[1, group], saved[2, group], saved[3, group])


@inline
def store_stats(saved: Array, group: Number, stats: Stats) -> None:
    saved[0, group], saved[1, group], saved[2, group], saved[3, group] = stats


@formula
def given(mean: Number, variance: Number) -> Stats:
    return Stats(mean.constant(1), mean, mean.constant(0), variance)


@formula
def unmeasured(like: Number) -> Stats:
    return given(like.constant(0), like.constant(0))


@formula
def framed(x: Number, stats: Stats | Standard) -> Number:
    return x * stats.scale - stats.center


@formula
def refined(
    stats: Stats, total: Number, squares: Number, first: Number, rule: Scaling
) -> tuple[Stats, Number]:
    """The statistics from the sums of `framed` values and their squares, and whether to measure again."""
    step, least = (2.0**84, 2.0**-76) if total.is_single else (2.0**600, 2.0**-900)
    mean, power = select(rule.centered, total * rule.share, 0.0), squares * rule.share
    variance = larger(0.0, power - mean * mean)
    overflowed = first & ~is_finite(power)
    vanished = first & (power + rule.floor * rule.floor < least)
    scale = select(overflowed, 1 / step, select(vanished, step, stats.scale))
    # The subtraction above has lost at most two bits while the squared mean is under three variances.
    cancelled = (mean * mean > 3.0 * variance) & (stats.center + mean != stats.center)
    center = select(cancelled & ~(overflowed | vanished), stats.center + mean, stats.center)
    again = overflowed | vanished | cancelled
    return Stats(scale, center, mean - (center - stats.center), variance), again


@formula
def _deviation(stats: Stats, rule: Scaling) -> Number:
    return sqrt(stats.variance + rule.eps * stats.scale * stats.scale)


@formula
def standard(stats: Stats, rule: Scaling) -> Standard:
    """A group with no deviation at all, as when eps is 0, standardises to zeros."""
    deviation = maximum(_deviation(stats, rule), rule.floor * stats.scale)
    inverse = select(deviation == 0.0, 0.0, 1.0 / deviation)
    return Standard(stats.scale, stats.center, inverse, stats.mean * inverse)


@formula
def standardized(x: Number, constants: Standard) -> Number:
    return framed(x, constants) * constants.inverse - constants.shift


@formula
def weighted(grad: Number, weight: Number) -> Number:
    """``dz``. It is never fused into a sum, so that it cancels exactly against its own mean."""
    return rounded_product(grad, weight)


@formula
def slope(dz_sum: Number, dz_z_sum: Number, stats: Stats, rule: Scaling) -> Slope:
    """A divisor that is held at its floor does not depend on the input."""
    held = _deviation(stats, rule) < rule.floor * stats.scale
    return Slope(
        standard(stats, rule).inverse * stats.scale,
        select(rule.centered, weighted(dz_sum, rule.share), 0.0),
        select(held, 0.0, dz_z_sum * rule.share),
    )


@formula
def input_gradient(dz: Number, z: Number, constants: Slope, rule: Scaling) -> Number:
    return constants.gain * select(rule.fixed, dz, dz - constants.mean - z * constants.projection)


@formula
def running(
    mean: Number, var: Number, stats: Stats, momentum: Number, unbias: Number
) -> tuple[Number, Number]:
    """The running mean and variance after one batch."""
    batch_mean = (stats.center + stats.mean) / stats.scale
    batch_var = stats.variance * unbias / stats.scale / stats.scale
    return (1.0 - momentum) * mean + momentum * batch_mean, (1.0 - momentum) * var + momentum * batch_var
