"""The norms on a GPU: one team of threads per group. An absent array arrives with size 0."""

import functools
from typing import Any

from ..._lang import Array, Number, finish, like, scalar_sum
from ..._runtime import ceil_div, empty
from ..._runtime.cuda import THREAD, Team, cuda, grid_range, launch_flat, team_for
from . import formulas
from .formulas import (
    ATTEMPTS,
    GroupLayout,
    Scaling,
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

_load_stats = cuda.jit(device=True)(formulas.load_stats)
_store_stats = cuda.jit(device=True)(formulas.store_stats)


@cuda.jit(device=True)
def _position(at: GroupLayout, group: int, k: int) -> int:
    """Where element `k` of a group lies in the flat input."""
    if at.outer == 1:
        return group * at.inner + k
    row = group // at.groups * at.outer + k // at.inner
    return (row * at.groups + group % at.groups) * at.inner + k % at.inner


@cuda.jit(device=True)
def _parameter(values: Array, at: GroupLayout, position: int, default: float) -> Number:
    return values[position // at.run % at.channels] if values.size else like(default, values)


@functools.cache
def _group_kernels(team: Team) -> tuple[Any, Any]:
    items, share, team_sum, _, _ = team

    @cuda.jit(device=True)
    def group_stats(at: GroupLayout, rule: Scaling, known: bool, x: Array, saved: Array, group: int) -> Stats:
        if known:
            return _load_stats(saved, group)
        stats = unmeasured(x)
        for attempt in range(ATTEMPTS):
            total, squares = scalar_sum(x), scalar_sum(x)
            for k in share(at.outer * at.inner):
                d = framed(x[_position(at, group, k)], stats)
                total += d
                squares += d * d
            sums = team_sum(finish(total)), team_sum(finish(squares))
            stats, again = refined(stats, sums[0], sums[1], attempt == 0, rule)
            if not again:  # the whole team agrees
                break
        for _ in share(1):
            _store_stats(saved, group, stats)
        return stats

    @cuda.jit
    def norm_forward(at: GroupLayout, rule: Scaling, arrays: tuple[Array, ...], saved: Array) -> None:
        x, weight, bias, y = arrays
        for group in items(at.batch * at.groups):
            constants = standard(group_stats(at, rule, rule.fixed, x, saved, group), rule)
            for k in share(at.outer * at.inner if y.size else 0):
                e = _position(at, group, k)
                z = standardized(x[e], constants)
                y[e] = z * _parameter(weight, at, e, 1.0) + _parameter(bias, at, e, 0.0)

    @cuda.jit
    def norm_backward(
        at: GroupLayout, rule: Scaling, known: bool, arrays: tuple[Array, ...], saved: Array
    ) -> None:
        grad, x, dx, weight = arrays
        for group in items(at.batch * at.groups):
            stats = group_stats(at, rule, known, x, saved, group)
            constants, dz_sum, dz_z_sum = standard(stats, rule), scalar_sum(x), scalar_sum(x)
            for k in share(0 if rule.fixed else at.outer * at.inner):
                e = _position(at, group, k)
                dz = weighted(grad[e], _parameter(weight, at, e, 1.0))
                dz_sum += dz
                dz_z_sum += dz * standardized(x[e], constants)
            slopes = slope(team_sum(finish(dz_sum)), team_sum(finish(dz_z_sum)), stats, rule)
            for k in share(at.outer * at.inner):
                e = _position(at, group, k)
                dz = weighted(grad[e], _parameter(weight, at, e, 1.0))
                dx[e] = input_gradient(dz, standardized(x[e], constants), slopes, rule)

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
                    grad_sum += grad[n, c, k]
                    grad_z_sum += grad[n, c, k] * standardized(x[n, c, k], constants)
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


def forward(
    at: GroupLayout, rule: Scaling, x: Array, weight: Array, bias: Array, saved: Array, y: Array
) -> None:
    team, arrays = _team(at), tuple(array.ravel() for array in (x, weight, bias, y))
    team.launch(_group_kernels(team)[0], at.batch * at.groups, at, rule, arrays, saved)


def backward(at: GroupLayout, rule: Scaling, known: bool, arrays: tuple[Array, ...], saved: Array) -> Array:
    grad, x, dx, weight, bias = (array.ravel() for array in arrays)
    team = _team(at)
    team.launch(_group_kernels(team)[1], at.batch * at.groups, at, rule, known, (grad, x, dx, weight), saved)

    shape = x.size // (at.channels * at.run), at.channels, at.run
    team, block_rows = team_for(at.run), ceil_div(BLOCK_ELEMENTS, at.run)
    partials = empty((2, ceil_div(shape[0], block_rows), max(weight.size, bias.size)), x)
    operands = grad.reshape(shape), x.reshape(shape), saved, partials, block_rows
    team.launch(_parameter_kernel(team), partials.size // 2, at, rule, *operands)
    return partials


def adopt(mean: Array, var: Array, saved: Array) -> None:
    launch_flat(_adopt, mean.size, mean, var, saved)


def update(mean: Array, var: Array, saved: Array, momentum: float, unbias: float) -> None:
    launch_flat(_update, mean.size, mean, var, saved, momentum, unbias)
