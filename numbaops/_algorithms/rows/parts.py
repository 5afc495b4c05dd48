"""Rows that are long and few, on a GPU: several blocks share each, and pass on its totals in a relay."""

import functools
from typing import Any

import numpy as np

from ..._lang import Array, finish, larger, like, scalar_sum
from ..._runtime import Shape, reshaped, wide_empty
from ..._runtime.cuda import (
    Stages,
    block_max,
    block_range,
    block_sum,
    cuda,
    launch_blocks,
    new_stages,
    parts_to_fill,
    signal,
    start_stage,
    thread_range,
)
from .row import Passes

LEAST_PART = 4096


def parts_of(lines: Shape) -> int:
    """The blocks for each row: several if one each would leave most multiprocessors idle."""
    outer, length, inner = lines
    parts = min(parts_to_fill(outer * inner), length // LEAST_PART)
    return parts if parts > 2 else 1


@functools.cache
def _kernel(passes: Passes) -> Any:
    height, terms, value = passes

    @cuda.jit
    def rows_in_parts(stages: Stages, totals: Array, a: Array, b: Array, y: Array) -> None:
        """`totals` holds the top and the three sums of each part of each row."""
        _, length, inner = y.shape
        for item in block_range(stages.turns):
            stage, line, part = start_stage(stages, item)
            if stage < 0:
                continue
            o, i, own = line // inner, line % inner, totals[line]
            first, stop = part * length // stages.parts, (part + 1) * length // stages.parts
            xs, others, ys = a[o, first:stop, i], b[o, first:stop, i], y[o, first:stop, i]

            top = like(-np.inf, y)
            for j in thread_range(stages.parts if stage else xs.size):
                top = larger(own[0, j] if stage else height(xs[j], others[j]), top)
            top = block_max(top)
            if stage == 0:
                if cuda.threadIdx.x == 0:
                    own[0, part] = top
                    signal(stages.relay, line)
                continue

            sum0 = sum1 = sum2 = scalar_sum(top)
            for j in thread_range(xs.size if stage == 1 else stages.parts):
                addends = terms(xs[j], others[j], top) if stage == 1 else (own[1, j], own[2, j], own[3, j])
                sum0 += addends[0]
                sum1 += addends[1]
                sum2 += addends[2]
            sums = block_sum(finish(sum0)), block_sum(finish(sum1)), block_sum(finish(sum2))
            if stage == 2:
                for j in thread_range(xs.size):
                    ys[j] = value(xs[j], others[j], top, sums)
            elif cuda.threadIdx.x == 0:
                own[1, part], own[2, part], own[3, part] = sums
                signal(stages.relay, line)

    return rows_in_parts


def map_in_parts(passes: Passes, lines: Shape, a: Array, b: Array | None, y: Array) -> None:
    stages = new_stages(3, lines[0] * lines[2], parts_of(lines), y)
    totals = wide_empty((stages.groups, 4, stages.parts), y)
    arrays = (reshaped(x, lines) for x in (a, a if b is None else b, y))
    launch_blocks(_kernel(passes), stages.turns, stages, totals, *arrays)
