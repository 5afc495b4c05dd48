"""The angle θ between a von Mises-Fisher sample and its mean direction, by inverting its distribution.

Its density is proportional to ``exp(κ cos θ) sin(θ)^(D-2)``. In the variable ``τ = tan(θ/4)``, which runs
from 0 to 1, the sine and cosine of θ/2 are rational. Masses come from Gauss-Legendre quadrature
between a point and the nearer edge of a window that holds all but 1e-20 of the distribution.
Unlike rejection sampling this is a smooth function of κ, and keeps all lanes busy. All is float64.
"""

from typing import NamedTuple

import numpy as np

from ..._lang import (
    Number,
    State,
    Stream,
    Value,
    converge,
    exp,
    formula,
    larger,
    like,
    log,
    look_up,
    open_unit,
    philox,
    repeat,
    select,
    smaller,
    sqrt,
)

NODES = 28
WINDOW = 10.0  # in standard deviations of a Gaussian that is wider than the density
SETTLED = 1e-4  # the error in a log mass from which one more cubic step reaches 1e-12
MOST_STEPS = 12


def _half_angle(tau: Value) -> tuple[Number, Number, Number]:
    """``sin(θ/2)``, ``cos(θ/2)`` and a quarter of ``dθ/dτ``."""
    stretch = 1 / (1 + tau * tau)
    return 2 * tau * stretch, (1 - tau) * (1 + tau) * stretch, stretch


def _tau(half_sine: Value) -> Number:
    return half_sine / (1 + sqrt((1 - half_sine) * (1 + half_sine)))


class _Density(NamedTuple):
    """The density of τ, scaled to be near 1 at a central point."""

    kappa: Number
    power: Number
    """D - 2."""
    central_drop: Number
    """``sin²(θ/2)`` at the central point."""
    inverse_central_width: Number
    """``2 / sin θ`` there."""

    def at(self, tau: Value) -> tuple[Number, Number]:
        """The density, and the drop ``sin²(θ/2)`` less the central one."""
        sine, cosine, stretch = _half_angle(tau)
        drop = sine * sine - self.central_drop
        width = larger(1e-300, sine * cosine * self.inverse_central_width)
        return exp(self.power * log(width) - 2 * self.kappa * drop) * stretch, drop

    def log_slope(self, tau: Value) -> Number:
        sine, cosine, stretch = _half_angle(tau)
        sin_theta, cos_theta = larger(1e-300, 2 * sine * cosine), 1 - 2 * sine * sine
        return 4 * stretch * (self.power * cos_theta / sin_theta - self.kappa * sin_theta) - sine

    def integrals(self, edge: Value, length: Value) -> tuple[Number, Number]:
        """The mass between `edge` and ``edge + length``, and the integral of the drop over that mass."""
        nodes, weights = np.polynomial.legendre.leggauss(NODES)

        def add_node(i: Value, mass: Value, moment: Value) -> State:
            density, drop = self.at(edge + length * look_up((nodes + 1) / 2, i))
            term = density * look_up(weights / 2, i)
            return mass + term, moment + term * drop

        mass, moment = repeat(NODES, add_node, edge.constant(0), edge.constant(0))
        return mass * abs(length), moment * abs(length)


def _window(kappa: Value, dim: Value) -> tuple[_Density, Number, Number, Number]:
    """The density, and τ at the lower edge, near the median and at the upper edge."""
    # The centre solves κ sin²θ = (D - 1) cos θ.
    free = dim - 1
    hypotenuse = sqrt(free * free + 4 * kappa * kappa)
    drop = 0.5 * (free + free * free / (hypotenuse + 2 * kappa)) / (free + hypotenuse)
    centre = sqrt(drop)
    # As a function of the chord 2 sin(θ/2), the log density bends down by at least κ + 1.49 (D - 2).
    reach = 0.5 * WINDOW / sqrt(kappa + 1.49 * (dim - 2))
    density = _Density(kappa, dim - 2, drop, 1 / sqrt(drop * (1 - drop)))
    return density, _tau(larger(0.0, centre - reach)), _tau(centre), _tau(smaller(1.0, centre + reach))


@formula
def quantile(u: Number, kappa: Number, dim: Number) -> tuple[Number, Number, Number]:
    """``cos θ``, ``sin θ`` and ``dθ/dκ`` for the angle below which the share `u` of samples lies."""
    density, low, centre, high = _window(smaller(1e100, kappa), like(dim, kappa))
    below, moment_below = density.integrals(low, centre - low)
    above, moment_above = density.integrals(high, centre - high)
    total = below + above
    is_low = u * total < below
    edge, target = select(is_low, low, high), select(is_low, u, 1 - u) * total
    longest = centre - edge

    def improve(length: Value, mass: Value) -> tuple[Number, Number]:
        """Solve a quadratic model of log mass in log length, in which a power-law tail is a line."""
        error = log(target / mass)
        slope = abs(length) * density.at(edge + length)[0] / mass
        bend = 1 + length * density.log_slope(edge + length) - slope  # the slope of log(slope)
        change = 2 * error / (slope + sqrt(larger(slope * (slope + 2 * bend * error), 0.0)))
        return abs(error) > SETTLED, longest * smaller(1.0, length / longest * exp(change))

    def step(length: Value) -> State:
        return improve(length, density.integrals(edge, length)[0])

    (length,) = converge(MOST_STEPS, step, improve(longest, select(is_low, below, above))[1])

    # The mass below θ stays u as κ moves, and d log(density) / dκ = -2 (drop - mean drop).
    mass, moment = density.integrals(edge, length)
    pull = 2 * (moment - mass * (moment_below + moment_above) / total) / density.at(edge + length)[0]
    sine, cosine, stretch = _half_angle(edge + length)
    return 1 - 2 * sine * sine, 2 * sine * cosine, 4 * stretch * select(is_low, pull, -pull)


@formula
def drawn_angle(source: Stream, row: Number, kappa: Number, dim: Number) -> tuple[Number, Number, Number]:
    """`quantile` at a row's own random number, from the blocks that no array is long enough to reach."""
    return quantile(open_unit(philox(source, row | -(2**63))[0], kappa), kappa, dim)
