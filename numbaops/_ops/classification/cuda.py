"""Classification losses on a GPU: one team of threads per position."""

import functools
from typing import Any

import numpy as np

from ..._algorithms.reduce import SCALED_SUM, reduce
from ..._lang import (
    Array,
    Number,
    finish,
    get,
    larger,
    like,
    lowest,
    rest_of,
    scalar_sum,
    select,
    shifted,
    split_exp,
)
from ..._runtime import empty, fill, reshaped
from ..._runtime.cuda import Team, assign, cuda, grid_range, launch_flat, team_for, unravel
from .formulas import (
    COUNT,
    MASS,
    MINOR,
    PEAK,
    REST,
    TERM,
    Lines,
    Target,
    class_mass,
    counts,
    logit_gradient,
    outranks,
    penalty,
    position_gain,
    position_loss,
    scaled_mean,
    split_mass,
    weight_or_one,
)


def _shaped(target: Target, lines: Lines) -> Target:
    labels, probabilities, weight, ignore_index, mix = target
    return reshaped(labels, (lines[0] * lines[2],)), reshaped(probabilities, lines), weight, ignore_index, mix


@functools.cache
def _measure_kernel(team: Team) -> Any:
    items, share, team_sum, team_max, _ = team

    @cuda.jit
    def measure_positions(x: Array, target: Target, table: Array) -> None:
        labels, probabilities, weight, ignore_index, mix = target
        outer, classes, inner = x.shape
        for at in items(outer * inner):
            o, i, label = at // inner, at % inner, get(labels, at)
            peak, ties, count = lowest(x), x.dtype.type(0), x.dtype.type(0)
            for c in share(classes):
                peak = larger(x[o, c, i], peak)
            peak = team_max(peak)
            below = masses = minors = penalties = scalar_sum(x)
            for c in share(classes):
                term, tie = split_exp(x[o, c, i], peak)
                mass = class_mass(x, c, label, get(probabilities, (o, c, i)), get(weight, c), mix)
                below += term
                ties += tie
                major, minor = split_mass(mass, x[o, c, i], peak)
                masses += major
                minors += minor
                penalties += penalty(mass, shifted(x[o, c, i], peak))
            rest = rest_of(team_sum(finish(below)), team_sum(ties))
            major, minor = team_sum(finish(masses)), team_sum(finish(minors))
            total_penalty = team_sum(finish(penalties))
            for _first in share(1):
                counted = counts(label, ignore_index)
                if counted:
                    count = weight_or_one(_of_label(weight, label), x)
                table[TERM, at], table[COUNT, at] = (
                    position_loss(counted, major + minor, rest, total_penalty),
                    count,
                )
                table[PEAK, at], table[REST, at], table[MASS, at], table[MINOR, at] = peak, rest, major, minor

    return measure_positions


@cuda.jit(device=True)
def _of_label(weight: Array | None, label: int | None) -> Any:
    return None if label is None else get(weight, label)


def measure(x: Array, target: Target, lines: Lines, table: Array) -> None:
    team = team_for(lines[1], lines[2])
    team.launch(_measure_kernel(team), table.shape[1], x.reshape(lines), _shaped(target, lines), table)


Totals = tuple[Array, Array]
"""The `SCALED_SUM` of the rows TERM and COUNT: their sums, and their scales."""


def _totals(table: Array, mean: bool) -> Totals:
    """The sum of the terms, and what divides it."""
    sums = empty((2,), table)
    scales = reduce(SCALED_SUM, table[: COUNT + 1], (2, 1), sums, None)[0].ravel()
    if not mean:
        fill(sums[COUNT], 1)
        fill(scales[COUNT], 1)
    return sums, scales


@cuda.jit(device=True)
def _over_count(value: Number, scale: Number, totals: Totals) -> Number:
    return scaled_mean((value, scale), (totals[0][COUNT], totals[1][COUNT]))


@cuda.jit
def _quotient(totals: Totals, loss: Array) -> None:
    for i in grid_range(1):
        loss[i] = _over_count(totals[0][TERM], totals[1][TERM], totals)


def reduce_terms(table: Array, mean: bool, loss: Array) -> None:
    if loss.size == 1:
        launch_flat(_quotient, 1, _totals(table, mean), loss.ravel())
    else:
        assign(loss.ravel(), table[TERM])


@cuda.jit
def _differentiate(grad: Array, x: Array, target: Target, table: Array, totals: Totals, dx: Array) -> None:
    labels, probabilities, weight, ignore_index, mix = target
    _, classes, inner = x.shape
    scale = _over_count(like(1, x), like(1, x), totals)
    for element in grid_range(x.size):
        o, c, i = unravel(element, classes, inner)
        at = o * inner + i
        label, rest = get(labels, at), table[REST, at]
        mass = class_mass(x, c, label, get(probabilities, (o, c, i)), get(weight, c), mix)
        slope = logit_gradient(x[o, c, i], mass, table[PEAK, at], rest, (table[MASS, at], table[MINOR, at]))
        gain = position_gain(grad[min(at, grad.size - 1)], scale, rest)
        dx[o, c, i] = select(counts(label, ignore_index), gain * slope, 0.0)


def differentiate(
    grad: Array, x: Array, target: Target, lines: Lines, table: Array, mean: bool, dx: Array
) -> None:
    inputs = grad.ravel(), x.reshape(lines), _shaped(target, lines), table, _totals(table, mean)
    launch_flat(_differentiate, x.size, *inputs, dx.reshape(lines))


@cuda.jit
def _pick(x: Array, labels: Array, weight: Array | None, ignore_index: int, table: Array) -> None:
    inner = x.shape[2]
    for at in grid_range(labels.size):
        mass = term = x.dtype.type(0)
        if labels[at] != ignore_index:
            mass = weight_or_one(get(weight, labels[at]), x)
            term = penalty(mass, x[at // inner, labels[at], at % inner])
        table[TERM, at], table[COUNT, at] = term, mass


def pick(x: Array, labels: Array, weight: Array | None, ignore_index: int, table: Array) -> None:
    launch_flat(_pick, labels.size, x, labels.ravel(), weight, ignore_index, table)


@cuda.jit
def _scatter(grad: Array, labels: Array, ignore_index: int, table: Array, totals: Totals, dx: Array) -> None:
    inner = dx.shape[2]
    for at in grid_range(labels.size):
        if labels[at] != ignore_index:
            slope = _over_count(table[COUNT, at], like(1, dx), totals)
            dx[at // inner, labels[at], at % inner] = -grad[min(at, grad.size - 1)] * slope


def scatter(grad: Array, labels: Array, ignore_index: int, table: Array, mean: bool, dx: Array) -> None:
    launch_flat(
        _scatter, labels.size, grad.ravel(), labels.ravel(), ignore_index, table, _totals(table, mean), dx
    )


@functools.cache
def _rank_kernel(team: Team) -> Any:
    items, share, team_sum, _, _ = team

    @cuda.jit
    def rank_labels(x: Array, labels: Array, k: int, ignore_index: int, table: Array) -> None:
        _, classes, inner = x.shape
        for at in items(labels.size):
            o, i, label, ahead = at // inner, at % inner, labels[at], np.int64(0)
            counted = label != ignore_index
            for c in share(classes if counted else 0):
                ahead += outranks(x[o, c, i], c, x[o, label, i], label)
            ahead = team_sum(ahead)
            for _first in share(1):
                table[TERM, at], table[COUNT, at] = counted and ahead < k, counted

    return rank_labels


def rank(x: Array, labels: Array, k: int, ignore_index: int, table: Array) -> None:
    team = team_for(x.shape[1], x.shape[2])
    team.launch(_rank_kernel(team), labels.size, x, labels.ravel(), k, ignore_index, table)
