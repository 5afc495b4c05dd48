"""Sums whose error does not grow with their length, on both devices.

::

    total = vector_sum(x)       # or scalar_sum(x); x only gives the dtype
    for j in lanes(n):
        total += x[i, j]
    result = finish(total)

Terms are added plainly in runs of `RUN`, and each run joins a compensated total. That costs one
addition per term, where Kahan's method costs four that depend on each other.

A mean can be in range where its sum is not. The sum of the `shrunk` terms then stands in, and only then,
since shrinking takes digits from tiny terms.
"""

import operator
from typing import Any, NamedTuple

import numpy as np
from numba import types

from .._compiler.value import I32, Value
from .primitives import is_finite, larger, like, select, smaller, when
from .tracing import Number, formula, trace_as
from .vectors import lane_sum

RUN = 16
SHRINK = 2.0**-40
"""No sum of up to 2⁴⁰ finite terms overflows once they are multiplied by this."""


class RunningSum(NamedTuple):
    run: Number
    high: Number
    low: Number
    """What rounding has taken from `high`."""
    room: Number
    """How many more terms `run` takes."""


@formula
def two_sum(a: Number, b: Number) -> tuple[Number, Number]:
    """``a + b`` rounded, and the error of that rounding (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@formula
def plus_run(high: Number, low: Number, run: Number) -> tuple[Number, Number]:
    """Add the sum of a run to the compensated total ``high + low``.

    `low` goes back in with each run. Summed apart, it would grow until its own rounding mattered.
    """
    bound = 2.0**104 if high.is_single else 2.0**971  # above any `low`; it replaces an infinite total's NaN
    return two_sum(high, run + smaller(low, bound))


@formula
def scalar_sum(like: Number) -> RunningSum:
    """An empty sum with the dtype of `like`, an array or a number."""
    zero = like.constant(0)
    return RunningSum(zero, zero, zero, Value(like.builder, types.int32, I32(RUN)))


@formula
def vector_sum(like: Number) -> RunningSum:
    """An empty sum in each lane."""
    return scalar_sum(like.broadcast())


@formula
def accumulate(total: RunningSum, term: Number) -> RunningSum:
    """What ``total += term`` does."""
    total = total._replace(run=total.run + term, room=total.room - 1)

    def close_run() -> RunningSum:
        high, low = plus_run(total.high, total.low, total.run)
        return RunningSum(total.run.constant(0), high, low, total.room.constant(RUN))

    return when(total.room == 0, close_run, total)


@formula
def lane_totals(total: RunningSum) -> Number:
    """The value of each lane's sum."""
    return total.high + (select(is_finite(total.high), total.low, 0.0) + total.run)


@formula
def finish(total: RunningSum) -> Number:
    """The value of the whole sum, as a scalar."""
    return lane_sum(lane_totals(total))


@formula
def shrunk(x: Number) -> Number:
    """``x * SHRINK``, in the dtype of `x`."""
    return x * SHRINK


def _limits(x: Value) -> tuple[float, float]:
    """The largest finite number of the dtype of `x`, and its ε."""
    limits = np.finfo(np.float32 if x.is_single else np.float64)
    return float(limits.max), float(limits.eps)


@formula
def mean_of_shrunk(total: Number, count: Number) -> Number:
    """The mean of `count` terms, from the sum of their `shrunk` values."""
    mean = total / (like(count, total) * SHRINK)
    largest, _ = _limits(total)
    # Rounding can carry a mean of the very largest numbers out of range.
    return select(is_finite(total), smaller(largest, larger(-largest, mean)), mean)


@formula
def mean_of_halved(half: Number) -> Number:
    """A weighted mean, from that of its halved terms. It is infinite only if more than rounding makes it."""
    (largest, eps), mean = _limits(half), half + half
    return select(abs(half) <= 0.5 * largest * (1 + 32 * eps), smaller(largest, larger(-largest, mean)), mean)


def _is_running_sum(total: Any, term: Any) -> bool:
    return getattr(total, "instance_class", None) is RunningSum


trace_as(operator.add, accumulate, _is_running_sum)
trace_as(operator.iadd, accumulate, _is_running_sum)
