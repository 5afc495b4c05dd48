"""Segments on the CPU.

Rows of a few elements are scattered one element at a time. Others are `streamed` if the result is small,
and else grouped by id and gathered.
"""

from typing import Any

import numpy as np

from ..._compiler.inline import compiled_as
from ..._lang import (
    LANES,
    Array,
    Flat,
    Formula,
    compiled,
    inline,
    lanes,
    mask_of,
    scratch,
    select,
    specialized,
)
from ..._lang.streaming import end_streaming, stream_store, streams
from ..._runtime.arrays import empty
from ..._runtime.kernels import kernel
from ..reduce.planes import Planes, gather_state, prefetch_span, prefetch_state, read_state, write_state
from ..reduce.reducer import Reducer, in_each_lane, in_float64
from .grouping import group
from .layout import NO_SEGMENT, Segments, closer
from .streamed import blocks_for, reduce_streamed

RUN = 32  # rows that are reduced in their own dtype, before they join a float64 state
ROWS_AHEAD = 32
CACHED_STATES = 1 << 15
LEAST_WIDTH = 4  # of rows that are worth a vector


@compiled
def tally(ids: Flat, sizes: Array) -> None:
    for p in range(ids.size):
        if ids[p] != NO_SEGMENT:
            sizes[np.uint64(ids[p])] += 1


@specialized
def _gathering(reducer: Reducer) -> Any:
    (blank, advance), merge, close = reducer.formulas(), reducer.merge, closer(reducer)

    @kernel
    def reduce_groups(
        lo: int, hi: int, segments: Segments, picks: Array, bounds: Array, inputs: Flat, outputs: Flat
    ) -> None:
        width, last = segments.width, bounds[hi] - 1
        nothing = in_each_lane(blank(inputs))
        for s in range(lo, hi):
            start, stop = bounds[s], bounds[s + 1]
            for j in lanes(width):
                total = in_float64(nothing)
                for first in range(start, stop, RUN):
                    run = nothing
                    for p in range(first, min(first + RUN, stop)):
                        later = picks[np.uint64(min(p + ROWS_AHEAD, last))]
                        prefetch_span(inputs, later * width + j.start)
                        run = advance(run, read_state(inputs, j + picks[np.uint64(p)] * width), p - first, p)
                    total = in_float64(run) if first == start else merge(total, in_float64(run))
                write_state(outputs, j + s * width, close(total, stop - start, (None,), False))

    return reduce_groups


def _rows_of(matrix: Array, fields: tuple[float, ...]) -> Any:
    """In a kernel, a tuple with one row of `matrix` for each of the `fields`."""


@compiled_as(_rows_of)
def _compiled_rows_of(matrix: Any, fields: Any) -> Any:
    if not len(fields):
        return lambda matrix, fields: ()
    return lambda matrix, fields: (matrix[0],) + _rows_of(matrix[1:], fields[1:])


@specialized
def _scattering(reducer: Reducer) -> Any:
    (blank, advance), close, fields = reducer.formulas(), closer(reducer), reducer.identity

    @kernel
    def scatter_rows(
        lo: int, hi: int, segments: Segments, ids: Flat, inputs: Flat, initial: Flat, outputs: Flat
    ) -> None:
        width, number, rows = segments.width, segments.number // segments.groups, ids.size // segments.groups
        # A float32 sum of many repeats would stall.
        states = _rows_of(scratch((len(fields), number * width), np.float64), fields)
        sizes = scratch(number * width, ids)
        for part in range(lo, hi):
            for j in lanes(sizes.size):
                write_state(states, j, blank(states))
                sizes[j] = 0
            for column in range(width):
                for p in range(part * rows, (part + 1) * rows):
                    s = ids[np.uint64(p)]
                    if sizes.size > CACHED_STATES:
                        later = ids[np.uint64(min(p + ROWS_AHEAD, ids.size - 1))] - part * number
                        prefetch_state(states + (sizes,), later * width + column)
                    if s != NO_SEGMENT:
                        at = np.uint64((s - part * number) * width + column)
                        values = in_float64(read_state(inputs, np.uint64(p * width + column)))
                        write_state(states, at, advance(read_state(states, at), values, sizes[at], p))
                        sizes[at] += 1
            for j in lanes(sizes.size):
                place = j + part * sizes.size
                own = in_float64((initial[place],))
                write_state(
                    outputs, place, close(read_state(states, j), sizes[j], own, segments.include_initial)
                )

    return scatter_rows


@inline
def _reduce_rows(reducer: Reducer, segments: Segments, ids: Array, inputs: Planes, outputs: Planes) -> None:
    number, blocks = segments.number, blocks_for(segments, ids.size, len(outputs) * inputs[0].itemsize)
    if blocks.number:
        reduce_streamed(reducer, segments, blocks, ids, inputs, outputs)
    else:
        picks, bounds = empty((ids.size,), ids), empty((number + 1,), ids)
        group(ids.reshape(ids.size), None, NO_SEGMENT, picks, bounds)
        cost = 8 * (inputs[0].size + outputs[0].size) // number
        _gathering(reducer).over(number, cost, segments, picks, bounds, inputs, outputs)


@inline
def reduce(
    reducer: Reducer, segments: Segments, ids: Array, inputs: Planes, initial: Array | None, outputs: Planes
) -> None:
    if initial is None and segments.width >= LEAST_WIDTH:
        _reduce_rows(reducer, segments, ids, inputs, outputs)
    else:
        cost = 8 * (inputs[0].size + outputs[0].size) // segments.groups
        _scattering(reducer).over(segments.groups, cost, segments, ids, inputs, initial, outputs)


@specialized
def _gather(function: Formula) -> Any:
    @kernel
    def gather_rows(lo: int, hi: int, width: int, ids: Flat, inputs: Flat, tables: Flat, y: Flat) -> None:
        if width == 1:
            for j in lanes(lo, hi):
                present = mask_of(j) & (ids[j] != NO_SEGMENT)
                values = read_state(inputs, j) + gather_state(tables, ids[j], present)
                y[j] = select(present, function(*values), 0.0)
            return
        streaming = streams(y) and width % LANES == 0
        for p in range(lo, hi):
            s, later = ids[p], ids[min(p + ROWS_AHEAD, hi - 1)]
            for j in lanes(width):
                prefetch_span(tables, later * width + j.start)
                if s == NO_SEGMENT:
                    y[j + p * width] = 0.0
                else:
                    values = read_state(inputs, j + p * width) + read_state(tables, j + s * width)
                    stream_store(y, j + p * width, function(*values), streaming)
        end_streaming()

    return gather_rows


@inline
def gather(function: Formula, width: int, ids: Array, inputs: Planes, tables: Planes, y: Array) -> None:
    _gather(function).over(ids.size, 4 * len(tables) * width, width, ids, inputs, tables, y)
