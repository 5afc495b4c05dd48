"""Classification losses on a GPU: one team of threads per position."""

import functools
from typing import Any

import numpy as np

from ..._algorithms.reduce import sum_axis
from ..._lang import Array, finish, get, larger, lowest, scalar_sum, select, shifted
from ..._runtime import empty, fill, reshaped
from ..._runtime.cuda import Team, assign, cuda, grid_range, launch_flat, team_for, unravel
from .formulas import (
    COUNT,
    MASS,
    PEAK,
    REST,
    TERM,
    Lines,
    Target,
    class_mass,
    counts,
    logit_gradient,
    mean_of,
    outranks,
    penalty,
    position_gain,
    position_loss,
    rest_of,
    split_exp,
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
            below, masses, penalties = scalar_sum(x), scalar_sum(x), scalar_sum(x)
            for c in share(classes):
                term, tie = split_exp(x[o, c, i], peak)
                mass = class_mass(x, c, label, get(probabilities, (o, c, i)), get(weight, c), mix)
                below += term
                ties += tie
                masses += mass
                penalties += penalty(mass, shifted(x[o, c, i], peak))
            rest = rest_of(team_sum(finish(below)), team_sum(ties))
            total_mass, total_penalty = team_sum(finish(masses)), team_sum(finish(penalties))
            for _first in share(1):
                counted = counts(label, ignore_index)
                if counted:
                    count = weight_or_one(_of_label(weight, label), x)
                table[TERM, at], table[COUNT, at] = (
                    position_loss(counted, total_mass, rest, total_penalty),
                    count,
                )
                table[PEAK, at], table[REST, at], table[MASS, at] = peak, rest, total_mass

    return measure_positions


@cuda.jit(device=True)
def _of_label(weight: Array | None, label: int | None) -> Any:
    return None if label is None else get(weight, label)


def measure(x: Array, target: Target, lines: Lines, table: Array) -> None:
    team = team_for(lines[1], lines[2])
    team.launch(_measure_kernel(team), table.shape[1], x.reshape(lines), _shaped(target, lines), table)


def _totals(table: Array, mean: bool) -> Array:
    """The sum of the terms, and what divides it."""
    totals = empty((2,), table)
    sum_axis(table[: COUNT + 1, :, None], totals.reshape(2, 1))
    if not mean:
        fill(totals[COUNT], 1)
    return totals


@cuda.jit
def _quotient(totals: Array, loss: Array) -> None:
    for i in grid_range(1):
        loss[i] = mean_of(totals[TERM], totals[COUNT])


def reduce_terms(table: Array, mean: bool, loss: Array) -> None:
    if loss.size == 1:
        launch_flat(_quotient, 1, _totals(table, mean), loss.ravel())
    else:
        assign(loss.ravel(), table[TERM])


@cuda.jit
def _differentiate(grad: Array, x: Array, target: Target, table: Array, totals: Array, dx: Array) -> None:
    labels, probabilities, weight, ignore_index, mix = target
    _, classes, inner = x.shape
    scale = mean_of(x.dtype.type(1), totals[COUNT])
    for element in grid_range(x.size):
        o, c, i = unravel(element, classes, inner)
        at = o * inner + i
        label, rest = get(labels, at), table[REST, at]
        mass = class_mass(x, c, label, get(probabilities, (o, c, i)), get(weight, c), mix)
        slope = logit_gradient(x[o, c, i], mass, table[PEAK, at], rest, table[MASS, at])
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
def _scatter(grad: Array, labels: Array, ignore_index: int, table: Array, totals: Array, dx: Array) -> None:
    inner = dx.shape[2]
    for at in grid_range(labels.size):
        if labels[at] != ignore_index:
            slope = mean_of(table[COUNT, at], totals[COUNT])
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
