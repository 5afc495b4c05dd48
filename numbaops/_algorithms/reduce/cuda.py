"""Reductions on a GPU: a thread for each partial state.

The blocks of a line are interleaved, so neighbouring threads read neighbouring elements whichever
axis is reduced, and need no barrier.
"""

import functools
from typing import Any

from ..._lang import formula
from ..._runtime.arrays import Shape
from ..._runtime.cuda import RUN, cuda, divide, grid_range, launch_flat, load_runs
from ..._runtime.shapes import ceil_div
from .planes import Planes, read_state, write_state
from .reducer import Reducer
from .stages import Stage, around_run, shortened

SHORT, BLOCK = 8, 64
"""The elements that are added one by one before a merge, and all those of a thread."""


@formula
def _by_element(runs: Any) -> Any:
    return tuple(zip(*runs))


@functools.cache
def _kernel(reducer: Reducer, by_runs: bool) -> Any:
    """`by_runs` suits lines of adjacent elements."""
    (blank, advance), merge, finish = reducer.formulas(), reducer.merge, reducer.finish
    width = RUN if by_runs else 1

    @cuda.jit
    def reduce_stage(stage: Stage, source: Planes, target: Planes, parameter: Any) -> None:
        line_size, items = stage.length * stage.inner, stage.blocks * stage.inner
        stride, reach = items * width, items * SHORT
        for item in grid_range(stage.outer * items):
            outer, own = divide(item, items)
            total, stop = blank(target), (outer + 1) * line_size
            for start in range(outer * line_size + own * width, stop, reach):
                state, seen = blank(target), 0
                for position in range(start, min(start + reach, stop), stride):
                    if by_runs:
                        elements = _by_element(load_runs(source, position, min(RUN, stop - position), RUN))
                        for k in range(RUN):
                            if position + k < stop:
                                state, seen = advance(state, elements[k], seen, position + k), seen + 1
                    else:
                        state, seen = advance(state, read_state(source, position), seen, position), seen + 1
                total = merge(total, state)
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
    by_runs = stage.inner == 1 and len(source) == 1 and stage.length >= BLOCK
    launch_flat(_kernel(reducer, by_runs), target[0].size, stage, source, target, parameter)


def reduce_states(reducer: Reducer, stage: Stage, source: Planes, target: Planes, parameter: Any) -> None:
    reduce_elements(reducer.of_states(), stage, source, target, parameter)
