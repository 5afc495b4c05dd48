"""Categorical entropy on a GPU: one team of threads per line."""

import functools
from typing import Any

from ..._lang import Array, finish, get, larger, lowest, put, scalar_sum
from ..._runtime import reshaped
from ..._runtime.cuda import Team, cuda, team_for
from .formulas import logit_gradient, summarized, weights


@functools.cache
def _categorical_kernel(team: Team) -> Any:
    items, share, team_sum, team_max, _ = team

    @cuda.jit
    def categorical_entropy(x: Array, entropy: Array | None, grad: Array | None, dx: Array | None) -> None:
        outer, length, inner = x.shape
        for item in items(outer * inner):
            o, i, peak = item // inner, item % inner, lowest(x)
            for k in share(length):
                peak = larger(x[o, k, i], peak)
            peak = team_max(peak)
            ties = below = scores = scalar_sum(x)
            for k in share(length):
                terms = weights(x[o, k, i], peak)
                ties, below, scores = ties + terms[0], below + terms[1], scores + terms[2]
            line = summarized(team_sum(finish(ties)), team_sum(finish(below)), team_sum(finish(scores)))
            for _ in share(1):
                put(entropy, item, line.entropy)
            if dx is not None:
                for k in share(length):
                    dx[o, k, i] = logit_gradient(get(grad, item), x[o, k, i], peak, line)

    return categorical_entropy


def categorical(x: Array, entropy: Array | None, grad: Array | None, dx: Array | None) -> None:
    outer, length, inner = x.shape
    team, lines = team_for(length, inner), outer * inner
    team.launch(
        _categorical_kernel(team), lines, x, reshaped(entropy, (lines,)), reshaped(grad, (lines,)), dx
    )
