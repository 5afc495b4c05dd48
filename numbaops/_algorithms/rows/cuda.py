"""Row functions on a GPU: one team of threads per row."""

import functools
from collections.abc import Callable
from typing import Any

from ..._lang import Array, inline
from ..._runtime import Shape, reshaped
from ..._runtime.cuda import Team, cuda, team_for
from .row import Row


@inline
def _row_of(x: Array | None, outer: int, inner: int) -> Any:
    return None if x is None else x[outer, :, inner]


@functools.cache
def _kernel(function: Callable[..., None], team: Team) -> Any:
    items, share, team_sum, team_max, _ = team

    @cuda.jit
    def rows(a: Array, b: Array, y: Array) -> None:
        outer, _, inner = y.shape
        row = Row(share, team_sum, team_max, y.dtype.type(0))
        for line in items(outer * inner):
            o, i = line // inner, line % inner
            function(row, a[o, :, i], _row_of(b, o, i), y[o, :, i])

    return rows


def map_rows(
    function: Callable[..., None], cost: int, lines: Shape, a: Array, b: Array | None, y: Array
) -> None:
    outer, length, inner = lines
    team = team_for(length, inner)
    team.launch(_kernel(function, team), outer * inner, *(reshaped(x, lines) for x in (a, b, y)))
