"""Reductions on a GPU: a thread for each partial state.

The blocks of a line are interleaved, so neighbouring threads read neighbouring elements whichever
axis is reduced, and need no barrier.
"""

import functools
from typing import Any

from ..._runtime.arrays import Shape
from ..._runtime.cuda import cuda, grid_range, launch_flat
from ..._runtime.shapes import ceil_div
from .planes import Planes, read_state, write_state
from .reducer import Reducer
from .stages import Stage, around_run, shortened

RUN, BLOCK = 8, 64


@functools.cache
def _kernel(reducer: Reducer) -> Any:
    (blank, advance), merge, finish = reducer.formulas(), reducer.merge, reducer.finish

    @cuda.jit
    def reduce_stage(stage: Stage, source: Planes, target: Planes, parameter: Any) -> None:
        line_size, stride = stage.length * stage.inner, stage.blocks * stage.inner
        for item in grid_range(stage.outer * stride):
            outer = item // stride
            first, stop = item + outer * (line_size - stride), (outer + 1) * line_size
            total = blank(target)
            for start in range(first, stop, RUN * stride):
                run, seen = blank(target), 0
                for position in range(start, min(start + RUN * stride, stop), stride):
                    run, seen = advance(run, read_state(source, position), seen, position), seen + 1
                total = merge(total, run)
            if stage.last:
                write_state(target, item, finish(total, parameter))
            else:
                write_state(target, item, total)

    return reduce_stage


def plan(shape: Shape, kept: Shape, first: bool) -> tuple[Stage, Shape]:
    """The next stage, and the shape of its states."""
    outer, length, inner = around_run(shape, kept)
    blocks = max(ceil_div(length, BLOCK), 1)
    remaining = shortened(shape, kept, blocks)
    return Stage(outer, length, inner, blocks, remaining == kept), remaining


def reduce_elements(reducer: Reducer, stage: Stage, source: Planes, target: Planes, parameter: Any) -> None:
    source, target = (tuple(plane.ravel() for plane in planes) for planes in (source, target))
    launch_flat(_kernel(reducer), target[0].size, stage, source, target, parameter)


def reduce_states(reducer: Reducer, stage: Stage, source: Planes, target: Planes, parameter: Any) -> None:
    reduce_elements(reducer.of_states(), stage, source, target, parameter)
