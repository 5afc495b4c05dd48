"""The norms on a GPU: one team of threads per group, or per part of one where groups are few and long.

An absent array arrives with size 0.
"""

import functools
from typing import Any

import numpy as np

from ..._algorithms.reduce import add_states
from ..._algorithms.reduce.planes import repeated
from ..._lang import Array, Number, finish, formula, identity, like, scalar_sum, select
from ..._runtime import ceil_div, wide_empty
from ..._runtime.cuda import (
    BLOCK_TEAM,
    RUN,
    THREAD,
    Stages,
    Team,
    cuda,
    divide,
    grid_range,
    launch_flat,
    load_runs,
    new_stages,
    parts_to_fill,
    signal,
    start_stage,
    store_runs,
    team_for,
)
from . import formulas
from .formulas import (
    ATTEMPTS,
    GroupLayout,
    Scaling,
    Slope,
    Standard,
    Stats,
    framed,
    given,
    input_gradient,
    refined,
    running,
    slope,
    standard,
    standardized,
    unmeasured,
    weighted,
)

BLOCK_ELEMENTS = 64  # a channel's elements in one partial sum of its gradients, unless a plane has more
AMPLE_TEAMS, LEAST_PART, MOST_PARTS = 512, 8192, 512
SHARED_ATTEMPTS = 2  # at measuring a group that is in parts. After those, each part measures all of it
MOST_ROWS = 16  # that a team sums the parameters' gradients over

ROWS, CHANNELS, ANY = range(3)
"""A group is a row with a weight for each element, or has one weight of its own, or neither."""

Run = tuple[Number, ...]

_load_stats = cuda.jit(device=True)(formulas.load_stats)
_store_stats = cuda.jit(device=True)(formulas.store_stats)


@cuda.jit(device=True)
def _stretch(at: GroupLayout) -> int:
    """How many adjacent elements of a group have one weight, or adjacent ones."""
    return at.inner if at.run == 1 else at.run


@cuda.jit(device=True)
def _parameters(values: Array, at: GroupLayout, channel: int, count: int, default: float) -> Run:
    if not values.size:
        return repeated(like(default, values), RUN)
    return identity(load_runs((values,), channel, count if at.run == 1 else 1, RUN)[0])


def _total(terms: list[Number], count: Number) -> Number:
    return sum((select(count > k, terms[k], 0.0) for k in range(1, RUN)), terms[0])


@formula
def _moment_terms(xs: Run, count: Number, stats: Stats) -> Run:
    values = [framed(x, stats) for x in xs]
    return _total(values, count), _total([d * d for d in values], count)


@formula
def _slope_terms(grads: Run, xs: Run, weights: Run, count: Number, constants: Standard) -> Run:
    dzs = list(map(weighted, grads, weights))
    return _total(dzs, count), _total([dz * standardized(x, constants) for dz, x in zip(dzs, xs)], count)


@formula
def _outputs(xs: Run, weights: Run, biases: Run, constants: Standard) -> Run:
    return tuple(standardized(x, constants) * weight + bias for x, weight, bias in zip(xs, weights, biases))


@formula
def _gradients(grads: Run, xs: Run, weights: Run, constants: Standard, slopes: Slope, rule: Scaling) -> Run:
    pairs = zip(map(weighted, grads, weights), xs)
    return tuple(input_gradient(dz, standardized(x, constants), slopes, rule) for dz, x in pairs)


@formula
def _parameter_terms(grads: Run, xs: Run, constants: Standard) -> tuple[Run, Run]:
    return tuple(grad * standardized(x, constants) for grad, x in zip(grads, xs)), grads


@cuda.jit(device=True)
def _add_to_partials(partials: Array, band: int, k: int, count: int, is_first: bool, terms: Any) -> None:
    lines = partials[0, band], partials[1, band]
    if not is_first:
        earlier = load_runs(lines, k, count, RUN)
        terms = add_states(earlier[0], terms[0]), add_states(earlier[1], terms[1])
    store_runs(lines, k, count, terms)


@cuda.jit(device=True)
def _only_stage(stages: Stages, item: int) -> tuple[Any, int, Any]:
    return np.int64(0), item, np.int64(0)


@functools.cache
def _group_kernels(team: Team, form: int) -> tuple[Any, Any]:
    """`sums` is ``(stages - 1, 2, groups, parts)``: what each stage but the last has measured."""
    (items, share, team_sum, _, _), by_rows, by_channels = team, form == ROWS, form == CHANNELS
    start = start_stage if team is BLOCK_TEAM else _only_stage

    @cuda.jit(device=True)
    def runs_of(at: GroupLayout, part: int, parts: int) -> tuple[int, int]:
        """The first of a group's runs that is in this part, and their number. No run leaves its stretch."""
        stretches = 1 if by_rows else at.outer if by_channels else at.outer * at.inner // _stretch(at)
        count = stretches * ((_stretch(at) + RUN - 1) // RUN)
        first = divide(part * count, parts)[0]
        return first, divide((part + 1) * count, parts)[0] - first

    @cuda.jit(device=True)
    def locate(at: GroupLayout, group: int, run: int) -> tuple[int, int, int]:
        """Where a run starts in the flat input, its length, and its first channel."""
        if by_rows:
            return group * at.inner + run * RUN, min(RUN, at.inner - run * RUN), run * RUN
        stretch, run = divide(run, (_stretch(at) + RUN - 1) // RUN)
        count = min(RUN, _stretch(at) - run * RUN)
        if by_channels:
            return (stretch * at.groups + group) * at.inner + run * RUN, count, group
        (sample, own), (row, k) = (
            divide(group, at.groups),
            divide(stretch * _stretch(at) + run * RUN, at.inner),
        )
        position = ((sample * at.outer + row) * at.groups + own) * at.inner + k
        return position, count, divide(divide(position, at.run)[0], at.channels)[1]

    @cuda.jit(device=True)
    def of_parts(sums: Array, group: int) -> Run:
        first, second = scalar_sum(sums), scalar_sum(sums)
        for part in share(sums.shape[2]):
            first += sums[0, group, part]
            second += sums[1, group, part]
        return finish(first), finish(second)

    @cuda.jit(device=True)
    def moments(at: GroupLayout, x: Array, stats: Stats, group: int, runs: tuple[int, int]) -> Run:
        total, squares = scalar_sum(x), scalar_sum(x)
        for run in share(runs[1]):
            e, count, _ = locate(at, group, runs[0] + run)
            terms = _moment_terms(load_runs((x,), e, count, RUN)[0], count, stats)
            total += terms[0]
            squares += terms[1]
        return finish(total), finish(squares)

    @cuda.jit
    def norm_forward(
        at: GroupLayout, rule: Scaling, stages: Stages, arrays: Any, saved: Array, sums: Array
    ) -> None:
        x, weight, bias, y = arrays
        for item in items(stages.turns):
            stage, group, part = start(stages, item)
            if stage < 0:
                continue
            (first, runs), final = runs_of(at, part, stages.parts), stage == len(sums)
            stats = _load_stats(saved, group) if rule.fixed else unmeasured(x)
            for attempt in range(0 if rule.fixed else ATTEMPTS):
                if attempt < stage:
                    own = of_parts(sums[attempt], group)
                else:
                    own = moments(at, x, stats, group, runs_of(at, 0, 1) if final else (first, runs))
                total, squares = team_sum(own[0]), team_sum(own[1])
                passes_on = attempt == stage and not final
                for _ in share(passes_on):
                    sums[stage, 0, group, part], sums[stage, 1, group, part] = total, squares
                stats, again = refined(stats, total, squares, attempt == 0, rule)
                if passes_on or not again:  # the whole team agrees
                    break
            for _ in share(not final):
                signal(stages.relay, group)
            for _ in share(final and part == 0 and not rule.fixed):
                _store_stats(saved, group, stats)
            constants = standard(stats, rule)
            for run in share(runs if final and y.size else 0):
                e, count, channel = locate(at, group, first + run)
                weights, biases = (
                    _parameters(weight, at, channel, count, 1.0),
                    _parameters(bias, at, channel, count, 0.0),
                )
                store_runs(
                    (y,), e, count, (_outputs(load_runs((x,), e, count, RUN)[0], weights, biases, constants),)
                )

    @cuda.jit
    def norm_backward(
        at: GroupLayout,
        rule: Scaling,
        stages: Stages,
        arrays: Any,
        saved: Array,
        sums: Array,
        band: int,
        partials: Array,
    ) -> None:
        """A team takes a `band` of rows. It also sums the parameters' gradients, if there are `partials`."""
        (grad, x, dx, weight), groups = arrays, at.batch * at.groups
        for item in items(stages.turns):
            stage, number, part = start(stages, item)
            if stage < 0:
                continue
            (first, runs), final = runs_of(at, part, stages.parts), stage == len(sums)
            for group in range(number * band, min(number * band + band, groups)):
                stats, is_summed = _load_stats(saved, group), stage > 0
                constants = standard(stats, rule)
                dz_sum = dz_z_sum = dweight = dbias = scalar_sum(x)
                for run in share(0 if is_summed else runs):
                    e, count, channel = locate(at, group, first + run)
                    grads, xs = load_runs((grad, x), e, count, RUN)
                    terms = _slope_terms(
                        grads, xs, _parameters(weight, at, channel, count, 1.0), count, constants
                    )
                    dz_sum += terms[0]
                    dz_z_sum += terms[1]
                    if by_channels:
                        terms = _slope_terms(grads, xs, repeated(like(1, x), RUN), count, constants)
                        dbias += terms[0]
                        dweight += terms[1]
                own = of_parts(sums[0], group) if is_summed else (finish(dz_sum), finish(dz_z_sum))
                totals = team_sum(own[0]), team_sum(own[1])
                for _ in share(not final):
                    sums[0, 0, group, part], sums[0, 1, group, part] = totals
                    signal(stages.relay, group)
                if by_channels:
                    found = team_sum(finish(dweight)), team_sum(finish(dbias))
                    for _ in share(partials.size > 0 and not is_summed):
                        partials[0, part, group], partials[1, part, group] = found
                slopes = slope(totals[0], totals[1], stats, rule)
                for run in share(runs if final else 0):
                    e, count, channel = locate(at, group, first + run)
                    grads, xs = load_runs((grad, x), e, count, RUN)
                    weights = _parameters(weight, at, channel, count, 1.0)
                    store_runs((dx,), e, count, (_gradients(grads, xs, weights, constants, slopes, rule),))
                    if by_rows and partials.size:
                        both = _parameter_terms(grads, xs, constants)
                        _add_to_partials(partials, number, channel, count, group == number * band, both)

    return norm_forward, norm_backward


@functools.cache
def _parameter_kernel(team: Team) -> Any:
    items, share, team_sum, _, _ = team

    @cuda.jit
    def norm_parameter_gradients(
        at: GroupLayout, rule: Scaling, grad: Array, x: Array, saved: Array, partials: Array, block_rows: int
    ) -> None:
        rows, channels, run = x.shape
        for item in items(partials.shape[1] * channels):
            block, c = item // channels, item % channels
            grad_sum, grad_z_sum = scalar_sum(x), scalar_sum(x)
            for n in range(block * block_rows, min((block + 1) * block_rows, rows)):
                group = (n * channels + c) * run // at.inner % at.groups
                constants = standard(_load_stats(saved, group), rule)
                for k in share(run):
                    upstream = like(grad[n, c, k], x)
                    grad_sum += upstream
                    grad_z_sum += upstream * standardized(x[n, c, k], constants)
            dweight, dbias = team_sum(finish(grad_z_sum)), team_sum(finish(grad_sum))
            for _ in share(1):
                partials[0, block, c], partials[1, block, c] = dweight, dbias

    return norm_parameter_gradients


@cuda.jit
def _adopt(mean: Array, var: Array, saved: Array) -> None:
    for c in grid_range(mean.size):
        _store_stats(saved, c, given(mean[c], var[c]))


@cuda.jit
def _update(mean: Array, var: Array, saved: Array, momentum: float, unbias: float) -> None:
    for c in grid_range(mean.size):
        mean[c], var[c] = running(mean[c], var[c], _load_stats(saved, c), momentum, unbias)


def _team(at: GroupLayout) -> Team:
    """A thread per column coalesces, but a few long columns would leave most of the GPU idle."""
    size = at.outer * at.inner
    if _parts(at) > 1:
        return BLOCK_TEAM
    if at.inner == 1 and (size <= 64 or at.batch * at.groups >= 4096):
        return THREAD
    return team_for(size)


def _form(at: GroupLayout) -> int:
    if at.outer == at.run == 1 and at.inner == at.channels:
        return ROWS
    return CHANNELS if at.batch == 1 and at.groups == at.channels and at.run == at.inner else ANY


def _parts(at: GroupLayout) -> int:
    """Channels are cut up even if they are many, so that those in progress fit in the cache."""
    most = MOST_PARTS if _form(at) == CHANNELS and at.inner > 1 else AMPLE_TEAMS // (at.batch * at.groups)
    return max(1, min(most, at.outer * at.inner // LEAST_PART))


def _staged(at: GroupLayout, rule: Scaling, measures: int, bands: int, x: Array) -> tuple[Stages, Array]:
    """With the `sums` of the stages that measure. Only a group in parts has those."""
    measures *= _parts(at) > 1 and not rule.fixed
    return new_stages(measures + 1, bands, _parts(at), x), wide_empty((measures, 2, bands, _parts(at)), x)


def forward(
    at: GroupLayout, rule: Scaling, x: Array, weight: Array, bias: Array, saved: Array, y: Array
) -> None:
    team, arrays = _team(at), tuple(array.ravel() for array in (x, weight, bias, y))
    stages, sums = _staged(at, rule, SHARED_ATTEMPTS, at.batch * at.groups, x)
    team.launch(_group_kernels(team, _form(at))[0], stages.turns, at, rule, stages, arrays, saved, sums)


def backward(at: GroupLayout, rule: Scaling, known: bool, arrays: tuple[Array, ...], saved: Array) -> Array:
    grad, x, dx, weight, bias = (array.ravel() for array in arrays)
    if not known:
        forward(at, rule, x, weight, bias, saved, dx[:0])
    form, groups, parts, channels = _form(at), at.batch * at.groups, _parts(at), max(weight.size, bias.size)
    team, band = _team(at), 1
    if form == ROWS and channels and parts == 1:
        team = BLOCK_TEAM if at.inner > 256 else team
        band = max(1, min(MOST_ROWS, groups // parts_to_fill(1) // (1 if team is BLOCK_TEAM else 8)))
    stages, sums = _staged(at, rule, 1, ceil_div(groups, band), x)
    partials = wide_empty((2, {ROWS: stages.groups, CHANNELS: parts, ANY: 0}[form], channels), x)
    operands = stages, (grad, x, dx, weight), saved, sums, band, partials
    team.launch(_group_kernels(team, form)[1], stages.turns, at, rule, *operands)
    return _parameter_partials(at, rule, grad, x, saved, channels) if form == ANY else partials


def _parameter_partials(
    at: GroupLayout, rule: Scaling, grad: Array, x: Array, saved: Array, channels: int
) -> Array:
    shape = x.size // (at.channels * at.run), at.channels, at.run
    team, block_rows = team_for(at.run), ceil_div(BLOCK_ELEMENTS, at.run)
    partials = wide_empty((2, ceil_div(shape[0], block_rows), channels), x)
    operands = grad.reshape(shape), x.reshape(shape), saved, partials, block_rows
    team.launch(_parameter_kernel(team), partials.size // 2, at, rule, *operands)
    return partials


def adopt(mean: Array, var: Array, saved: Array) -> None:
    launch_flat(_adopt, mean.size, mean, var, saved)


def update(mean: Array, var: Array, saved: Array, momentum: float, unbias: float) -> None:
    launch_flat(_update, mean.size, mean, var, saved, momentum, unbias)
