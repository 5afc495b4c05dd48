"""The norms on a GPU: one team of threads per group, or per part of one where groups are few and long.

An absent array arrives with size 0.
"""

import functools
from typing import Any

from ..._algorithms.reduce.planes import repeated
from ..._lang import Array, Number, finish, formula, like, scalar_sum, select
from ..._runtime import ceil_div, wide_empty
from ..._runtime.cuda import (
    RUN,
    THREAD,
    Team,
    cuda,
    divide,
    grid_range,
    launch_flat,
    load_runs,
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
AMPLE_TEAMS, LEAST_PART = 512, 8192
Run = tuple[Number, ...]

_load_stats = cuda.jit(device=True)(formulas.load_stats)
_store_stats = cuda.jit(device=True)(formulas.store_stats)


@cuda.jit(device=True)
def _stretch(at: GroupLayout) -> int:
    """How many adjacent elements of a group have one weight, or adjacent ones."""
    return at.inner if at.run == 1 else at.run


@cuda.jit(device=True)
def _runs(at: GroupLayout, part: int, parts: int) -> tuple[int, int]:
    """The first of a group's runs that is in this part, and their number. No run leaves its stretch."""
    count = at.outer * at.inner // _stretch(at) * ((_stretch(at) + RUN - 1) // RUN)
    return part * count // parts, (part + 1) * count // parts - part * count // parts


@cuda.jit(device=True)
def _locate(at: GroupLayout, group: int, run: int) -> tuple[int, int]:
    """Where a run starts in the flat input, and its length."""
    stretch, run = divide(run, (_stretch(at) + RUN - 1) // RUN)
    (sample, own), (row, k) = divide(group, at.groups), divide(stretch * _stretch(at) + run * RUN, at.inner)
    return ((sample * at.outer + row) * at.groups + own) * at.inner + k, min(RUN, _stretch(at) - run * RUN)


@formula
def _widened(run: Run) -> Run:
    return run


@cuda.jit(device=True)
def _parameters(values: Array, at: GroupLayout, position: int, count: int, default: float) -> Run:
    if not values.size:
        return repeated(like(default, values), RUN)
    channel = divide(divide(position, at.run)[0], at.channels)[1]
    return _widened(load_runs((values,), channel, count if at.run == 1 else 1, RUN)[0])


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


@functools.cache
def _group_kernels(team: Team) -> tuple[Any, Any]:
    """`sums` is ``(2, groups, parts)``. With several parts, a launch that is not `final` fills it first."""
    items, share, team_sum, _, _ = team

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
            e, count = _locate(at, group, runs[0] + run)
            terms = _moment_terms(load_runs((x,), e, count, RUN)[0], count, stats)
            total += terms[0]
            squares += terms[1]
        return finish(total), finish(squares)

    @cuda.jit
    def norm_forward(
        at: GroupLayout, rule: Scaling, final: bool, arrays: Any, saved: Array, sums: Array
    ) -> None:
        (x, weight, bias, y), (_, groups, parts) = arrays, sums.shape
        for item in items(groups * parts):
            group, part = divide(item, parts)
            first, runs = _runs(at, part, parts)
            stats = _load_stats(saved, group) if rule.fixed else unmeasured(x)
            for attempt in range(0 if rule.fixed else ATTEMPTS):
                if final and parts > 1 and attempt == 0:
                    own = of_parts(sums, group)
                else:
                    own = moments(at, x, stats, group, _runs(at, 0, 1) if final else (first, runs))
                total, squares = team_sum(own[0]), team_sum(own[1])
                for _ in share(not final):
                    sums[0, group, part], sums[1, group, part] = total, squares
                stats, again = refined(stats, total, squares, attempt == 0, rule)
                if not (final and again):  # the whole team agrees
                    break
            for _ in share(final and part == 0 and not rule.fixed):
                _store_stats(saved, group, stats)
            constants = standard(stats, rule)
            for run in share(runs if final and y.size else 0):
                e, count = _locate(at, group, first + run)
                weights, biases = _parameters(weight, at, e, count, 1.0), _parameters(bias, at, e, count, 0.0)
                store_runs(
                    (y,), e, count, (_outputs(load_runs((x,), e, count, RUN)[0], weights, biases, constants),)
                )

    @cuda.jit
    def norm_backward(
        at: GroupLayout, rule: Scaling, final: bool, arrays: Any, saved: Array, sums: Array
    ) -> None:
        (grad, x, dx, weight), (_, groups, parts) = arrays, sums.shape
        for item in items(groups * parts):
            group, part = divide(item, parts)
            (first, runs), stats = _runs(at, part, parts), _load_stats(saved, group)
            constants, dz_sum, dz_z_sum = standard(stats, rule), scalar_sum(x), scalar_sum(x)
            is_summed = final and parts > 1 and not rule.fixed
            for run in share(0 if rule.fixed or is_summed else runs):
                e, count = _locate(at, group, first + run)
                grads, xs = load_runs((grad, x), e, count, RUN)
                terms = _slope_terms(grads, xs, _parameters(weight, at, e, count, 1.0), count, constants)
                dz_sum += terms[0]
                dz_z_sum += terms[1]
            own = of_parts(sums, group) if is_summed else (finish(dz_sum), finish(dz_z_sum))
            totals = team_sum(own[0]), team_sum(own[1])
            for _ in share(not final):
                sums[0, group, part], sums[1, group, part] = totals
            slopes = slope(totals[0], totals[1], stats, rule)
            for run in share(runs if final else 0):
                e, count = _locate(at, group, first + run)
                (grads, xs), weights = (
                    load_runs((grad, x), e, count, RUN),
                    _parameters(weight, at, e, count, 1.0),
                )
                store_runs((dx,), e, count, (_gradients(grads, xs, weights, constants, slopes, rule),))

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
    if at.inner == 1 and (size <= 64 or at.batch * at.groups >= 4096):
        return THREAD
    return team_for(size)


def _by_groups(which: int, at: GroupLayout, rule: Scaling, arrays: tuple[Array, ...], saved: Array) -> None:
    team, groups = _team(at), at.batch * at.groups
    parts = max(1, min(AMPLE_TEAMS // groups, at.outer * at.inner // LEAST_PART))
    sums, arrays = wide_empty((2, groups, parts), saved), tuple(x.ravel() for x in arrays)
    for final in (False, True) if parts > 1 and not rule.fixed else (True,):
        team.launch(_group_kernels(team)[which], groups * parts, at, rule, final, arrays, saved, sums)


def forward(
    at: GroupLayout, rule: Scaling, x: Array, weight: Array, bias: Array, saved: Array, y: Array
) -> None:
    _by_groups(0, at, rule, (x, weight, bias, y), saved)


def backward(at: GroupLayout, rule: Scaling, known: bool, arrays: tuple[Array, ...], saved: Array) -> Array:
    grad, x, dx, weight, bias = arrays
    if not known:
        forward(at, rule, x, weight, bias, saved, dx.ravel()[:0])
    _by_groups(1, at, rule, (grad, x, dx, weight), saved)

    shape = x.size // (at.channels * at.run), at.channels, at.run
    team, block_rows = team_for(at.run), ceil_div(BLOCK_ELEMENTS, at.run)
    partials = wide_empty((2, ceil_div(shape[0], block_rows), max(weight.size, bias.size)), x)
    operands = grad.reshape(shape), x.reshape(shape), saved, partials, block_rows
    team.launch(_parameter_kernel(team), partials.size // 2, at, rule, *operands)
    return partials


def adopt(mean: Array, var: Array, saved: Array) -> None:
    launch_flat(_adopt, mean.size, mean, var, saved)


def update(mean: Array, var: Array, saved: Array, momentum: float, unbias: float) -> None:
    launch_flat(_update, mean.size, mean, var, saved, momentum, unbias)
