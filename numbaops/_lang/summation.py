"""Sums whose error does not grow with their length, on both devices.

::

    total = vector_sum(x)       # or scalar_sum(x); x only gives the dtype
    for j in lanes(n):
        total += x[i, j]
    result = finish(total)

Terms are added plainly in runs of `RUN`, and each run joins a compensated total. That costs one
addition per term, where Kahan's method costs four that depend on each other.
"""

import operator
from typing import Any, NamedTuple

from numba import types

from .._compiler.value import I32, Value
from .primitives import is_finite, select, when
from .tracing import Number, formula, trace_as
from .vectors import lane_sum

RUN = 16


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
        high, error = two_sum(total.high, total.run)
        return RunningSum(total.run.constant(0), high, total.low + error, total.room.constant(RUN))

    return when(total.room == 0, close_run, total)


@formula
def lane_totals(total: RunningSum) -> Number:
    """The value of each lane's sum."""
    return total.high + (select(is_finite(total.high), total.low, 0.0) + total.run)


@formula
def finish(total: RunningSum) -> Number:
    """The value of the whole sum, as a scalar."""
    return lane_sum(lane_totals(total))


def _is_running_sum(total: Any, term: Any) -> bool:
    return getattr(total, "instance_class", None) is RunningSum


trace_as(operator.add, accumulate, _is_running_sum)
trace_as(operator.iadd, accumulate, _is_running_sum)
