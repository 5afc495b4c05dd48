"""Reductions on a GPU: a thread for each partial state.

The blocks of a line are interleaved, so neighbouring threads read neighbouring elements whichever
axis is reduced, and need no barrier.
"""

import functools
from typing import Any

from ..._lang import Number, formula
from ..._runtime.arrays import Shape
from ..._runtime.cuda import (
    RUN,
    WARP,
    by_element,
    cuda,
    divide,
    grid_range,
    launch_flat,
    load_runs,
    parts_to_fill,
    store_runs,
)
from ..._runtime.shapes import ceil_div
from .planes import Planes, read_state, write_state
from .reducer import Reducer
from .stages import Stage, around_run, shortened

SHORT, BLOCK = 8, 64
"""The elements that are added one by one before a merge, and all those of a thread."""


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
                        elements = by_element(load_runs(source, position, min(RUN, stop - position), RUN))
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


@functools.cache
def _columns_kernel(reducer: Reducer) -> Any:
    """A thread has a state for each of a run of neighbouring lines, with the bits that `_kernel` gives it."""
    (blank, advance), merge, finish = reducer.formulas(), reducer.merge, reducer.finish

    @formula
    def blanks(planes: Any) -> Any:
        return (blank(planes),) * RUN

    @formula
    def advance_each(states: Any, runs: Any, seen: Number, position: Number) -> Any:
        pairs = enumerate(zip(states, by_element(runs)))
        return tuple(advance(state, element, seen, position + k) for k, (state, element) in pairs)

    @formula
    def merge_each(totals: Any, states: Any) -> Any:
        return tuple(map(merge, totals, states))

    @formula
    def as_runs(totals: Any) -> Any:
        return tuple(None if run[0] is None else run for run in zip(*totals))

    @formula
    def finished_runs(totals: Any, parameter: Any) -> Any:
        return as_runs(tuple(finish(total, parameter) for total in totals))

    @cuda.jit
    def reduce_columns(stage: Stage, source: Planes, target: Planes, parameter: Any) -> None:
        line_size, stride = stage.length * stage.inner, stage.blocks * stage.inner
        for item in grid_range(stage.outer * stride // RUN):
            outer, own = divide(item * RUN, stride)
            totals, stop = blanks(target), (outer + 1) * line_size
            for start in range(outer * line_size + own, stop, stride * SHORT):
                states, seen = blanks(target), 0
                for position in range(start, min(start + stride * SHORT, stop), stride):
                    states, seen = (
                        advance_each(states, load_runs(source, position, RUN, RUN), seen, position),
                        seen + 1,
                    )
                totals = merge_each(totals, states)
            if stage.last:
                store_runs(target, item * RUN, RUN, finished_runs(totals, parameter))
            else:
                store_runs(target, item * RUN, RUN, as_runs(totals))

    return reduce_columns


def plan(shape: Shape, kept: Shape, first: bool) -> tuple[Stage, Shape]:
    """The next stage, and the shape of its states."""
    outer, length, inner = around_run(shape, kept)
    blocks = max(ceil_div(length, BLOCK), 1)
    remaining = shortened(shape, kept, blocks)
    return Stage(outer, length, inner, blocks, remaining == kept), remaining


def reduce_elements(reducer: Reducer, stage: Stage, source: Planes, target: Planes, parameter: Any) -> None:
    source, target = (tuple(plane.ravel() for plane in planes) for planes in (source, target))
    threads = target[0].size // RUN
    if stage.inner % RUN == 0 and len(source) == 1 and parts_to_fill(threads // (2 * WARP)) == 1:
        return launch_flat(_columns_kernel(reducer), threads, stage, source, target, parameter)
    by_runs = stage.inner == 1 and len(source) == 1 and stage.length >= BLOCK
    launch_flat(_kernel(reducer, by_runs), target[0].size, stage, source, target, parameter)


def reduce_states(reducer: Reducer, stage: Stage, source: Planes, target: Planes, parameter: Any) -> None:
    reduce_elements(reducer.of_states(), stage, source, target, parameter)
