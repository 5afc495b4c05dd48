"""Separable maps on a GPU: one team of threads per target, sharing the columns of its window."""

import functools
import math
from typing import Any

import numpy as np

from ...._lang import Array, Number, finish, like, mean_of_halved, scalar_sum
from ...._runtime.cuda import Team, constant, cuda, team_for, unravel
from .taps import Taps, tap_weight

_weight = cuda.jit(device=True)(tap_weight)


@functools.cache
def _kernel(team: Team) -> Any:
    items, share, team_sum, _, _ = team

    @cuda.jit(device=True)
    def weighted_sum(image: Array, down: Taps, across: Taps, i: int, j: int, factor: Number) -> Number:
        left, total = across.bounds[0, j], scalar_sum(image)
        for row in range(down.bounds[0, i], down.bounds[1, i]):
            row_weight = factor * _weight(down, i, row)
            for k in share(across.bounds[1, j] - left):
                total += row_weight * _weight(across, j, left + k) * image[row, left + k]
        return team_sum(finish(total))

    @cuda.jit
    def map_separable(x: Array, y: Array, down: Taps, across: Taps) -> None:
        _, height, width = y.shape
        for item in items(y.size):
            plane, i, j = unravel(item, height, width)
            value = weighted_sum(x[plane], down, across, i, j, like(1, x))
            if abs(value) == like(math.inf, x):  # the whole team agrees
                value = mean_of_halved(weighted_sum(x[plane], down, across, i, j, like(0.5, x)))
            for _ in share(1):
                y[plane, i, j] = value

    return map_separable


def _uploaded(taps: Taps, x: Array) -> Taps:
    tables = taps.bounds, taps.first_inputs, np.asarray(taps.weights, x.dtype)
    bounds, first_inputs, weights = (constant(table, x) for table in tables)
    return Taps(bounds, first_inputs, weights, taps.transposed, taps.width)


def map_planes(down: Taps, across: Taps, x: Array, y: Array) -> None:
    team, planes = team_for(across.width), (x.reshape(-1, *x.shape[2:]), y.reshape(-1, *y.shape[2:]))
    team.launch(_kernel(team), y.size, *planes, _uploaded(down, x), _uploaded(across, x))
