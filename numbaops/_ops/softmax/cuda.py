"""Softmax on a GPU: one team of threads per line."""

import functools
from typing import Any

import numpy as np

from ..._lang import (
    Array,
    exp_nonpositive,
    finish,
    inverse_total,
    larger,
    log_total,
    lowest,
    maximum,
    scalar_sum,
    select,
    shifted,
)
from ..._runtime import Shape
from ..._runtime.cuda import Team, cuda, team_for


@functools.cache
def _forward_kernel(team: Team) -> Any:
    items, share, team_sum, team_max, _ = team

    @cuda.jit
    def softmax_forward(logarithm: bool, x: Array, y: Array) -> None:
        outer, length, inner = x.shape
        for line in items(outer * inner):
            o, i = line // inner, line % inner
            peak, total = lowest(x), scalar_sum(x)
            for k in share(length):
                peak = larger(x[o, k, i], peak)
            peak = team_max(peak)
            for k in share(length):
                total += exp_nonpositive(shifted(x[o, k, i], peak))
            exp_sum = team_sum(finish(total))
            scale, log_sum = inverse_total(exp_sum), log_total(exp_sum)
            for k in share(length):
                z = shifted(x[o, k, i], peak)
                y[o, k, i] = z - log_sum if logarithm else exp_nonpositive(z) * scale

    return softmax_forward


@functools.cache
def _backward_kernel(team: Team) -> Any:
    items, share, team_sum, team_max, _ = team

    @cuda.jit
    def softmax_backward(logarithm: bool, grad: Array, y: Array, dx: Array) -> None:
        outer, length, inner = y.shape
        for line in items(outer * inner):
            o, i = line // inner, line % inner
            peak, total = y.dtype.type(-np.inf), scalar_sum(y)
            for k in share(length):
                total += grad[o, k, i] if logarithm else grad[o, k, i] * y[o, k, i]
                peak = maximum(peak, y[o, k, i])
            grad_sum, unmasked = team_sum(finish(total)), team_max(peak) != y.dtype.type(-np.inf)
            for k in share(length):
                if logarithm:
                    dx[o, k, i] = select(
                        unmasked, grad[o, k, i] - exp_nonpositive(y[o, k, i]) * grad_sum, 0.0
                    )
                else:
                    dx[o, k, i] = y[o, k, i] * (grad[o, k, i] - grad_sum)

    return softmax_backward


def normalize(logarithm: bool, lines: Shape, x: Array, y: Array) -> None:
    outer, length, inner = lines
    team = team_for(length, inner)
    team.launch(_forward_kernel(team), outer * inner, logarithm, x.reshape(lines), y.reshape(lines))


def differentiate(logarithm: bool, lines: Shape, grad: Array, y: Array, dx: Array) -> None:
    outer, length, inner = lines
    team = team_for(length, inner)
    team.launch(_backward_kernel(team), outer * inner, logarithm, *(x.reshape(lines) for x in (grad, y, dx)))
