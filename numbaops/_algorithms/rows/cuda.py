"""Row functions on a GPU: one team of threads per row, which is read once if it fits in shared memory."""

import functools
from collections.abc import Callable
from typing import Any

from ..._lang import Array, inline, like
from ..._runtime import Shape, reshaped, round_into, widened
from ..._runtime.cuda import (
    BLOCK,
    BLOCK_TEAM,
    RUN,
    THREAD,
    WARP,
    WARP_TEAM,
    Team,
    cuda,
    load_runs,
    store_runs,
    team_for,
)
from .parts import map_in_parts, parts_of
from .row import IN_PASSES, Row

SHARED_BYTES = 1 << 15


@inline
def _row_of(x: Array | None, outer: int, inner: int) -> Any:
    return None if x is None else x[outer, :, inner]


@functools.cache
def _kernel(function: Callable[..., None], team: Team) -> Any:
    items, share, team_sum, team_max, _ = team

    @cuda.jit
    def rows(a: Array, b: Array, y: Array) -> None:
        outer, _, inner = y.shape
        row = Row(share, team_sum, team_max, like(0, y))
        for line in items(outer * inner):
            o, i = line // inner, line % inner
            function(row, a[o, :, i], _row_of(b, o, i), y[o, :, i])

    return rows


@functools.cache
def _staging_kernel(function: Callable[..., None], team: Team, teams: int, inputs: int, size: int) -> Any:
    """A block's `teams` share `size` elements, for one or two `inputs`. The result replaces the first."""
    by_warps, has_b, capacity = teams > 1, inputs > 1, size // teams // inputs
    items, share, team_sum, team_max, _ = team

    @cuda.jit(device=True)
    def barrier() -> None:
        if by_warps:
            cuda.syncwarp()
        else:
            cuda.syncthreads()

    @cuda.jit
    def staged_rows(length: int, a: Array, b: Array, y: Array) -> None:
        memory = cuda.shared.array(size, type(like(0, y)), 16)
        start = cuda.threadIdx.x // WARP * capacity * inputs if by_warps else 0
        first = memory[start : start + length]
        second = memory[start + capacity : start + capacity + length] if has_b else None
        row, runs = Row(share, team_sum, team_max, like(0, y)), (length + RUN - 1) // RUN
        for line in items(y.size // length):
            for run in share(runs):
                at, count = run * RUN, min(RUN, length - run * RUN)
                store_runs((first, second), at, count, load_runs((a, b), line * length + at, count, RUN))
            barrier()
            function(row, first, second, first)
            barrier()
            for run in share(runs):
                at, count = run * RUN, min(RUN, length - run * RUN)
                store_runs((y,), line * length + at, count, load_runs((first,), at, count, RUN))

    return staged_rows


def map_rows(
    function: Callable[..., None], cost: int, lines: Shape, a: Array, b: Array | None, y: Array
) -> None:
    if function in IN_PASSES and parts_of(lines) > 1:
        return map_in_parts(IN_PASSES[function], lines, a, b, y)
    (outer, length, inner), inputs = lines, 1 if b is None else 2
    size = SHARED_BYTES // max(y.itemsize, 4)
    if inner > 1 or team_for(length) is THREAD or length * inputs > size:
        team, wide = team_for(length, inner, outer), widened(y)
        team.launch(_kernel(function, team), outer * inner, *(reshaped(x, lines) for x in (a, b, wide)))
        return round_into(wide, y)
    team, teams = (WARP_TEAM, BLOCK // WARP) if length * inputs * BLOCK // WARP <= size else (BLOCK_TEAM, 1)
    kernel = _staging_kernel(function, team, teams, inputs, size)
    team.launch(kernel, outer, length, *(reshaped(x, (y.size,)) for x in (a, b, y)))
