"""Keeping a step bounded when its state is stored in float16.

A step runs on float32 copies. Rounding them back to nearest would fail at both ends of float16's
range. Adam's ``v`` would round to 0 for gradients below 5e-3, leaving ``m / eps`` as the next step,
and would overflow for gradients above 256. So:

- State saturates at the largest float16, and a positive ``v`` is at least the smallest.
- A ``v`` at either limit says only that the true value lies beyond it, so it is estimated from ``m``.
- Subnormal moments are rounded with a dither, or else changes of under half a unit would never add up.
"""

import math
from typing import Any

from ..._algorithms.items import each
from ..._dispatch.convert import in_dtype
from ..._dispatch.front import Array, compiled_as, inline
from ..._lang import Number, copysign, floor, formula, is_finite, larger, select, smaller
from .table import GRAD, Staged, Table

M, V = GRAD + 1, GRAD + 2
"""The roles of Adam's moments."""
FLOAT16 = "e"
SMALLEST, SMALLEST_NORMAL, LARGEST = 2.0**-24, 2.0**-14, 65504.0
GOLDEN_STEP = 40503  # 2¹⁶ over the golden ratio: its multiples spread evenly over any run of steps


@formula
def _saturated(x: Number) -> Number:
    return select(is_finite(x) & (abs(x) > LARGEST), copysign(LARGEST, x), x)


@formula
def _dithered(x: Number, dither: Number, least: Number) -> Number:
    units = larger(floor(abs(x) * (1 / SMALLEST) + dither), least)
    return select((abs(x) < SMALLEST_NORMAL) & (x != 0), copysign(units * SMALLEST, x), x)


@formula
def _estimated(v: Number, m: Number, oldest: Number, steady: Number) -> Number:
    underflowed = (v == SMALLEST) | ((v == 0) & (m != 0))
    most = (abs(m) + SMALLEST) * (abs(m) + SMALLEST) * oldest
    return select(underflowed, smaller(most, SMALLEST), select(v == LARGEST, larger(m * m * steady, v), v))


@inline
def _saturate(i: int, x: Array) -> None:
    x[i] = _saturated(x[i])


@inline
def _dither(i: int, x: Array, dither: float, least: float) -> None:
    x[i] = _dithered(x[i], dither, least)


@inline
def _estimate(i: int, v: Array, m: Array, oldest: float, steady: float) -> None:
    v[i] = _estimated(v[i], m[i], oldest, steady)


def _run(body: Any, x: Array, *args: Any) -> None:
    each(body, x.size, 4, (x.reshape(x.size), *args))


def _ratios(steps: int, beta1: float, beta2: float) -> tuple[float, float]:
    """``v / m²`` after so many `steps`, if only the first gradient was not 0, and if all were equal.

    Among gradients of one sign, the former is the largest ratio possible.
    """
    growth = math.log(max(beta2 / max(beta1 * beta1, 1e-30), 1.0))
    oldest = (1 - beta2) / (1 - beta1) ** 2 * math.exp(min((steps - 1) * growth, 60.0))
    return oldest, (1 - beta2**steps) / (1 - beta1**steps) ** 2


def estimate_moments(table: Table, step: int, beta1: float, beta2: float) -> None:
    """Before a step, replace each float16 ``v`` that lay at a limit of its range with an estimate."""
    for array, stand_in, role, group in table.staged:
        if role == V and array.dtype.char == FLOAT16:
            m = in_dtype(group[M], stand_in.dtype)
            _run(_estimate, stand_in, m.reshape(m.size), *_ratios(max(step - 1, 1), beta1, beta2))


def round_moments(table: Table, step: int) -> None:
    """After a step, round the moments that will be subnormal in float16."""
    for array, stand_in, role, _ in table.staged:
        if role in (M, V) and array.dtype.char == FLOAT16:
            _run(_dither, stand_in, step * GOLDEN_STEP % 2**16 / 2**16, float(role == V))


def saturate(staged: Staged) -> None:
    """Keep finite state from overflowing when it is copied back as float16."""
    if staged.role > GRAD and staged.array.dtype.char == FLOAT16:
        _run(_saturate, staged.stand_in)


# Compiled code has no float16 arrays.
compiled_as(estimate_moments)(lambda table, step, beta1, beta2: lambda table, step, beta1, beta2: None)
compiled_as(round_moments)(lambda table, step: lambda table, step: None)
