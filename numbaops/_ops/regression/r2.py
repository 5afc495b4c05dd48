"""The coefficient of determination.

A first pass finds each column's mean and range. The second sums squares in units of that range,
where they neither overflow nor vanish.
"""

import math
from typing import Literal

from ..._algorithms.elementwise import map_elements, map_same_shape
from ..._algorithms.reduce import Reducer, State, reduce
from ..._dispatch.front import Array, Floats, Out, check_shape, empty, fail, op, pick, result
from ..._lang import Number, formula, is_finite, larger, like, mean_of_shrunk, select, shrunk, smaller

__all__ = ["r2_score"]


@formula
def _merge(a: State, b: State) -> State:
    return a[0] + b[0], a[1] + b[1], smaller(b[2], a[2]), larger(b[3], a[3]), a[4] + b[4]


@formula
def _step(state: State, x: Number, _seen: Number, _position: Number) -> State:
    term = select(x == x, x, 0.0)
    return _merge(state, (term, like(x == x, x), x, x, shrunk(term)))


@formula
def _finish(state: State, _: Number) -> State:
    total, count, low, high, shrunk_total = state
    mean = select(is_finite(total), total / count, mean_of_shrunk(shrunk_total, count))
    mean = smaller(larger(mean, low), high)  # so that a constant column's mean is exact
    half_range = 0.5 * high - 0.5 * low
    return mean, larger(count, 1.0), select(half_range > 0, half_range, 1.0), None, None


_SUMMARY = Reducer((0.0, 0.0, math.inf, -math.inf, 0.0), _step, _merge, _finish)
"""The mean, the count and half the range of the values that are not NaN.

The state is their sum, count, minimum, maximum and `shrunk` sum.
"""


@formula
def _paired(target: Number, pred: Number) -> Number:
    return select(pred == pred, target, pred)


@formula
def _deviations(pred: Number, target: Number, mean: Number, unit: Number, ignore_nan: Number) -> State:
    left_out = ignore_nan & ((pred != pred) | (target != target))
    factor = select(unit > 1, 0.5, unit.constant(1))  # halves have a difference that cannot overflow
    error, deviation = (
        select(left_out, 0.0, (target * factor - centre * factor) / unit) for centre in (pred, mean)
    )
    return error * error, deviation * deviation, deviation


@formula
def _score(errors: Number, squares: Number, drift: Number, count: Number, scale: Number) -> Number:
    variation = squares - drift * (drift / count)  # corrects for the rounding of the mean
    return select((variation <= 0) & (errors == errors), 0.0, 1.0 - errors / variation) * scale


@op
def r2_score(
    pred: Floats,
    target: Floats,
    multioutput: Literal["uniform_average", "raw_values"] = "uniform_average",
    ignore_nan: bool = False,
    *,
    out: Out = None,
) -> Array:
    """The coefficient of determination of each column of ``(N, ...)`` samples, or the average of those.

    ::

        r2 = 1 - sum((target - pred)², axis=0) / sum((target - mean(target, axis=0))², axis=0)

    A column whose target is constant scores 0. `ignore_nan` leaves out the pairs that hold a NaN.

    Examples
    --------
    >>> r2_score([1.0, 2.0, 4.0], [1.0, 2.0, 3.0])
    np.float64(0.5)
    """
    if pred.ndim == 0:
        fail(ValueError, "pred must have shape (N, ...), not ()")
    check_shape("target", target, pred.shape)
    scores = result(out, pick(multioutput == "raw_values", pred.shape[1:], ()), pred)
    shape, columns = pred.shape, pred.shape[1:]

    kept, mean = target, empty(columns, pred)
    if ignore_nan:
        kept = empty(shape, pred)
        map_same_shape(_paired, (target, pred), (), (kept,))
    count, unit, _, _ = reduce(_SUMMARY, kept, (1,) + columns, mean, 0.0)
    sums = empty(columns, pred), empty(columns, pred), empty(columns, pred)
    map_elements(_deviations, shape, (pred, target, mean, unit.reshape(columns)), (ignore_nan,), sums)
    scale = 1.0 if multioutput == "raw_values" else 1.0 / max(mean.size, 1)
    map_elements(_score, columns, sums + (count.reshape(columns),), (scale,), (scores,))
    return scores
