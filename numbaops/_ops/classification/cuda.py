"""Classification losses on a GPU: one team of threads per position."""

import functools
from typing import Any

import numpy as np

from ..._algorithms.reduce import SCALED_SUM, add_states, reduce
from ..._lang import (
    Array,
    Number,
    finish,
    formula,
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
from ..._runtime import ceil_div, empty, fill
from ..._runtime.cuda import (
    RUN,
    Team,
    assign,
    by_element,
    cuda,
    divide,
    grid_range,
    launch_flat,
    load_runs,
    store_runs,
    team_for,
    unravel,
)
from .formulas import (
    COUNT,
    MASS,
    MINOR,
    PEAK,
    REST,
    TERM,
    Lines,
    Mix,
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


def _flat(x: Array, target: Target) -> tuple[Any, Target]:
    """The arrays that have an element for each class, and the target."""
    labels, probabilities, weight, ignore_index, mix = target
    labels, probabilities = (y if y is None else y.ravel() for y in (labels, probabilities))
    return (x.ravel(), probabilities, weight), (labels, None, None, ignore_index, mix)


def _width(lines: Lines) -> int:
    """How many classes a thread takes at once."""
    return RUN if lines[2] == 1 else 1


@functools.cache
def _reader(width: int) -> Any:
    @cuda.jit(device=True, forceinline=True)
    def read(arrays: Any, lines: Lines, o: int, run: int, i: int) -> tuple[int, int, Any]:
        """Where a run of classes lies, its length, and each one's logit, probability and weight."""
        at, count = (o * lines[1] + run * width) * lines[2] + i, min(width, lines[1] - run * width)
        return at, count, by_element(load_runs(arrays, (at, at, run * width), count, width))

    return read


@formula
def _highest(peak: Number, elements: Any) -> Number:
    return functools.reduce(lambda peak, element: larger(element[0], peak), elements, peak)


@formula
def _terms(elements: Any, first: Number, count: Number, label: Any, peak: Number, mix: Mix) -> Any:
    """What a run adds to the exponentials below the peak, its ties, MASS, MINOR and the penalty."""

    def of_class(k: int, x: Number, *others: Any) -> Any:
        mass = class_mass(x, first + k, label, *others, mix)
        terms = *split_exp(x, peak), *split_mass(mass, x, peak), penalty(mass, shifted(x, peak))
        return tuple(select(count > k, term, 0.0) for term in terms)

    return functools.reduce(add_states, [of_class(k, *element) for k, element in enumerate(elements)])


@functools.cache
def _measure_kernel(team: Team, width: int) -> Any:
    (items, share, team_sum, team_max, _), read = team, _reader(width)

    @cuda.jit
    def measure_positions(lines: Lines, arrays: Any, target: Target, table: Array) -> None:
        (x, _, weight), (labels, _, _, ignore_index, mix) = arrays, target
        runs = (lines[1] + width - 1) // width
        for at in items(table.shape[1]):
            (o, i), label = divide(at, lines[2]), get(labels, at)
            peak, ties, count = lowest(x), x.dtype.type(0), x.dtype.type(0)
            for run in share(runs):
                peak = _highest(peak, read(arrays, lines, o, run, i)[2])
            peak = team_max(peak)
            below = masses = minors = penalties = scalar_sum(x)
            for run in share(runs):
                _, length, elements = read(arrays, lines, o, run, i)
                terms = _terms(elements, run * width, length, label, peak, mix)
                below += terms[0]
                ties += terms[1]
                masses += terms[2]
                minors += terms[3]
                penalties += terms[4]
            rest = rest_of(team_sum(finish(below)), team_sum(ties))
            major, minor = team_sum(finish(masses)), team_sum(finish(minors))
            total_penalty = team_sum(finish(penalties))
            for _first in share(1):
                counted = counts(label, ignore_index)
                if counted:
                    count = weight_or_one(_of_label(weight, label), x)
                table[TERM, at] = position_loss(counted, major + minor, rest, total_penalty)
                table[COUNT, at] = count
                table[PEAK, at], table[REST, at], table[MASS, at], table[MINOR, at] = peak, rest, major, minor

    return measure_positions


@cuda.jit(device=True)
def _of_label(weight: Array | None, label: int | None) -> Any:
    return None if label is None else get(weight, label)


def measure(x: Array, target: Target, lines: Lines, table: Array) -> None:
    team = team_for(lines[1], lines[2], lines[0])
    team.launch(_measure_kernel(team, _width(lines)), table.shape[1], lines, *_flat(x, target), table)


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


@formula
def _slopes(elements: Any, first: Number, label: Any, measured: Any, gain: Number, options: Any) -> Any:
    (peak, rest, *masses), (ignore_index, mix) = measured, options

    def of_class(k: int, x: Number, *others: Any) -> Number:
        slope = logit_gradient(x, class_mass(x, first + k, label, *others, mix), peak, rest, tuple(masses))
        return select(counts(label, ignore_index), gain * slope, 0.0)

    return tuple(of_class(k, *element) for k, element in enumerate(elements))


@functools.cache
def _gradient_kernel(width: int) -> Any:
    read = _reader(width)

    @cuda.jit
    def differentiate_runs(
        grad: Array, lines: Lines, arrays: Any, target: Target, table: Array, totals: Totals, dx: Array
    ) -> None:
        runs, scale = (lines[1] + width - 1) // width, _over_count(like(1, dx), like(1, dx), totals)
        for item in grid_range(table.shape[1] * runs):
            o, run, i = unravel(item, runs, lines[2])
            at, (place, count, elements) = o * lines[2] + i, read(arrays, lines, o, run, i)
            measured = table[PEAK, at], table[REST, at], table[MASS, at], table[MINOR, at]
            gain = position_gain(grad[min(at, grad.size - 1)], scale, measured[1])
            slopes = _slopes(elements, run * width, get(target[0], at), measured, gain, target[3:])
            store_runs((dx,), place, count, (slopes,))

    return differentiate_runs


def differentiate(
    grad: Array, x: Array, target: Target, lines: Lines, table: Array, mean: bool, dx: Array
) -> None:
    inputs, width = (grad.ravel(), lines, *_flat(x, target), table, _totals(table, mean)), _width(lines)
    launch_flat(_gradient_kernel(width), table.shape[1] * ceil_div(lines[1], width), *inputs, dx.ravel())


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
