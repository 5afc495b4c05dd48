"""The modified Bessel function ``I_v(x)`` and its relatives, by one formula for every order and argument.

Debye's expansion is accurate for all x once the order is large. With ``s = √(N² + x²)``::

    log I_N(x) = s - N asinh(N / x) - log(2π s) / 2 + G(N / s),   G(p) = Σ_k D_k(p) / N^k

So it is taken at ``N = v + n >= START``, and the ratio ``R_m = I_(m+1) / I_m`` then steps down n times,
which is the stable direction::

    R_(m-1) = x / (2m + x R_m)

Nothing switches with x, so the results are smooth. Each quantity is carried in a form of its own in
which no large terms cancel; the compiler drops those that a caller leaves unused. All is float64.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from numba import types
from numpy.polynomial import Polynomial

from ...._lang import (
    Number,
    State,
    Value,
    floor,
    formula,
    larger,
    like,
    log,
    log1p,
    polynomial,
    rarely,
    repeat,
    select,
    smaller,
    sqrt,
)

START = 24
TERMS = 10  # the first term left out is at most 3.6 / START¹¹ = 2e-15


class Bessel(NamedTuple):
    x: Number
    log_scaled: Number
    """``log I_v(x) - x``."""
    log_scaled_slope: Number
    ratio: Number
    shortfall: Number
    """``1 - ratio``."""
    ratio_slope: Number
    log_series: Number
    """The logarithm of ``Γ(v + 1) (2/x)^v I_v(x) = 1 + x² / (4v + 4) + ...``."""
    log_scaled_series: Number
    """``log_series - x``."""


@functools.cache
def _debye_logarithms() -> list[Polynomial]:
    """The D_k: from Debye's polynomials u_k (DLMF 10.41.9), by the logarithm of a power series."""
    p = Polynomial([0, 1])
    u, logarithms = [p**0], [0 * p]
    for k in range(1, TERMS + 1):
        u.append(p**2 * (1 - p**2) * u[-1].deriv() / 2 + ((1 - 5 * p**2) * u[-1]).integ() / 8)
        logarithms.append(u[k] - sum(j * logarithms[j] * u[k - j] for j in range(k)) / k)
    return logarithms


def _correction(p: Value, inverse_s: Value, weight: Callable[[int], int]) -> Number:
    """G(p), with each term in ``p^j`` weighted. D_k holds only ``p^k, p^(k+2), ..., p^(3k)``."""
    square = p * p
    terms = [
        polynomial(square, [weight(j) * series.coef[j] for j in range(k, 3 * k + 1, 2)])
        for k, series in enumerate(_debye_logarithms()[1:], 1)
    ]
    return inverse_s * polynomial(inverse_s, terms)


@formula
def bessel(order: Number, argument: Number) -> Bessel:
    """All the quantities for a scalar `order` and an `argument`, neither negative."""
    steps = larger(START - floor(order), 0.0)
    top = order + steps
    x = smaller(1e300, abs(argument))  # a negative zero would flip the sign of each infinity
    s = select(x > 1e150, x, sqrt(top * top + x * x))
    inverse_s, inverse_sum = 1 / s, 1 / (s + top)
    p, sine_squared = top * inverse_s, (x * inverse_s) * (x * inverse_s)
    above_top, above_x = x * (x * inverse_sum), top * top / (s + x)  # s - N and s - x
    rise = above_top * (0.5 / top)
    inverse_growth = 2 * top * inverse_sum  # 1 / (1 + rise)

    q = 0.5 + _correction(p, inverse_s, lambda j: j)  # 1/2 + p G'(p)
    q_slope = _correction(p, inverse_s, lambda j: j * j)  # p q'(p)
    lag = x * inverse_s * inverse_s * q
    bend = (q * (1 - 2 * sine_squared) - q_slope * sine_squared) * inverse_s * inverse_s

    def step_down(
        i: Value, ratio: Value, shortfall: Value, slope: Value, excess: Value, shrink: Value
    ) -> State:
        m = top - like(i, top)
        inverse = 1 / (2 * m + x * ratio)
        # The series grows by 1 + x R / 2m. Dividing that by 1 + rise keeps the product in range.
        gain = (x * ratio * (0.5 / m) - rise) * inverse_growth
        return (
            x * inverse,
            (2 * m - x * shortfall) * inverse,
            (2 * m - x * (x * slope)) * inverse * inverse,
            excess + gain + excess * gain,
            shrink * (m / top),
        )

    ratio, shortfall, slope, excess, shrink = repeat(
        steps.astype(types.int32),
        step_down,
        x * inverse_sum - lag,
        (top + above_x) * inverse_sum + lag,
        p * inverse_sum - bend,
        x.constant(0),
        top.constant(1),
    )

    correction = _correction(p, inverse_s, lambda j: 1)
    asinh = rarely(x < 1e-150, lambda: log(top + s) - log(x), log1p((top + above_x) / x))
    log_scaled = above_x - select(order == 0, 0.0, order * asinh) + correction
    log_scaled += log((1 + excess) * shrink * sqrt(inverse_s / (2 * math.pi)))
    log_scaled = select(argument == math.inf, -math.inf, select((x == 0) & (order == 0), 0.0, log_scaled))
    # For a large order, v / x and the shortfall agree in many digits; the expansion's own slope does not.
    log_slope = select(steps == 0, above_x / x - lag, select(order == 0, 0.0, order / x) - shortfall)

    rest = correction - _correction(top.constant(1), 1 / top, lambda j: 1)
    rest = select(s == top, 0.0, rest) + log1p(excess) - order * log1p(rise) - 0.5 * log1p(rise + rise)
    below_x = top * (above_top + x) / (s + x)  # x - (s - N)
    return Bessel(argument, log_scaled, log_slope, ratio, shortfall, slope, above_top + rest, rest - below_x)


@formula
def times(factor: Number | None, value: Number) -> Number:
    return value if factor is None else factor * value


@formula
def ratio(at: Bessel) -> Number:
    return at.ratio
