"""Reducing by id on the CPU in one pass over the rows, for results that fit in the last-level cache.

The rows are cut into blocks by their shape alone. A thread streams a block into a table of its own, with
a state for each segment. A state that has taken `RUN` rows is moved to a list and starts again, so that no
sum grows long. A second kernel merges each segment's states in float64.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._lang import LANES, Array, Flat, address_of, inline, lanes, prefetch, span, specialized
from ..._runtime.arrays import empty
from ..._runtime.kernels import kernel
from ..._runtime.shapes import ceil_div
from ..reduce.planes import (
    Planes,
    empty_planes,
    prefetch_aligned_span,
    prefetch_stream,
    read_state,
    write_state,
)
from ..reduce.reducer import Reducer, in_each_lane, in_float64
from .layout import NO_SEGMENT, Segments, closer

RUN = 64
ROWS_AHEAD, ELEMENTS_AHEAD = 24, 1024
MOST_BYTES = 1 << 24  # of a table. A constant, so that the bits do not depend on the machine's cache
MOST_WIDTH = 48  # wider rows are long enough to be read in any order
LEAST_ROWS = 4  # of a block, for each segment
LEAST_BLOCK, MOST_BLOCKS = 1 << 15, 64


class Blocks(NamedTuple):
    number: int
    rows: int
    slots: int
    """The states of a block: one for each segment, and then its list of full runs."""
    width: int
    """Of a state, in whole vectors: a masked store is slow where it misses the cache."""


@inline(memoize=True)
def blocks_for(segments: Segments, rows: int, state_bytes: int) -> Blocks:
    """A `number` of 0 means that streaming does not suit these sizes."""
    width, most = (
        ceil_div(segments.width, LANES) * LANES,
        min(rows // (LEAST_ROWS * segments.number), MOST_BLOCKS),
    )
    if most < 2 or width > MOST_WIDTH or segments.number * width * state_bytes > MOST_BYTES or rows >> 30:
        return Blocks(0, 0, 0, 0)
    number = 1  # a power of two, which most counts of threads share evenly
    while 2 * number <= min(most, rows * width // LEAST_BLOCK):
        number *= 2
    each = ceil_div(rows, number)
    return Blocks(number, each, segments.number + each // RUN, width)


@specialized
def _streaming(reducer: Reducer) -> Any:
    blank, advance = reducer.formulas()

    @kernel
    def stream_blocks(
        lo: int,
        hi: int,
        segments: Segments,
        blocks: Blocks,
        ids: Flat,
        inputs: Flat,
        states: Flat,
        marks: Flat,
    ) -> None:
        """A mark is ``RUN * link + rows in the state``. A link leads to the run before, counting from 1."""
        number, width = segments.number, blocks.width
        for block in range(lo, hi):
            origin, stop, runs = block * blocks.slots, min((block + 1) * blocks.rows, ids.size), 0
            for j in lanes(origin * width, (origin + number) * width):
                write_state(states, j, blank(states))
            for j in lanes(origin, origin + number):
                marks[j] = 0
            for p in range(block * blocks.rows, stop):
                s, later = ids[np.uint64(p)], origin + ids[np.uint64(min(p + ROWS_AHEAD, stop - 1))]
                if s == NO_SEGMENT:
                    continue
                slot = origin + s
                prefetch(address_of(marks) + later * marks.itemsize)
                mark = marks[np.uint64(slot)] + 1
                for j in lanes(segments.width):
                    given, own = j + p * segments.width, span(j.start + slot * width, LANES)
                    prefetch_stream(inputs, given.start + ELEMENTS_AHEAD)
                    prefetch_aligned_span(states, later * width + j.start)
                    write_state(
                        states,
                        own,
                        advance(read_state(states, own), read_state(inputs, given), (mark - 1) % RUN, p),
                    )
                if mark % RUN == 0:
                    spare, runs = origin + number + runs, runs + 1
                    for j in lanes(width):
                        write_state(states, j + spare * width, read_state(states, j + slot * width))
                        write_state(states, j + slot * width, blank(states))
                    marks[spare], mark = mark - RUN, runs * RUN
                marks[np.uint64(slot)] = mark

    return stream_blocks


@specialized
def _merging(reducer: Reducer) -> Any:
    (blank, _), merge, close = reducer.formulas(), reducer.merge, closer(reducer)

    @kernel
    def merge_blocks(
        lo: int, hi: int, segments: Segments, blocks: Blocks, states: Flat, marks: Flat, outputs: Flat
    ) -> None:
        for s in range(lo, hi):
            for j in lanes(segments.width):
                total, size = in_float64(in_each_lane(blank(states))), 0
                for block in range(blocks.number):
                    slot = block * blocks.slots + s
                    while True:
                        total, mark = (
                            merge(
                                total,
                                in_float64(read_state(states, span(j.start + slot * blocks.width, LANES))),
                            ),
                            marks[np.uint64(slot)],
                        )
                        size += mark % RUN
                        if mark < RUN:
                            break
                        slot, size = block * blocks.slots + segments.number + mark // RUN - 1, size + RUN
                write_state(outputs, j + s * segments.width, close(total, size, (None,), False))

    return merge_blocks


@inline
def reduce_streamed(
    reducer: Reducer, segments: Segments, blocks: Blocks, ids: Array, inputs: Planes, outputs: Planes
) -> None:
    slots, number = blocks.number * blocks.slots, segments.number
    states, marks = (
        empty_planes(reducer, 0, (slots * blocks.width,), inputs[0]),
        empty((slots,), ids, np.int32),
    )
    _streaming(reducer).over(
        blocks.number, 4 * blocks.rows * segments.width, segments, blocks, ids, inputs, states, marks
    )
    _merging(reducer).over(number, 4 * states[0].size // number, segments, blocks, states, marks, outputs)
