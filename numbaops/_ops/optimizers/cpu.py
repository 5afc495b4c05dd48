"""Sweeps on the CPU. A block of a strided or sparse array passes through a buffer in the cache."""

from typing import Any

import numpy as np

from ..._algorithms.reduce import State, add_states
from ..._algorithms.reduce.planes import prefetch_aligned_span, read_state, repeated, write_state
from ..._lang import (
    LANES,
    Array,
    Flat,
    Span,
    array_at,
    broadcast,
    compiled,
    finish,
    formula,
    inline,
    lane_sum,
    lanes,
    like,
    masked,
    scratch,
    span,
    specialized,
    vector_sum,
    wide,
)
from ..._runtime import empty, kernel, replaced
from .formulas import CLIP, UpdatePass, sums_of, written_bits
from .table import (
    ADDRESS,
    BLOCK,
    CONTIGUOUS,
    DETAILS,
    ORDER,
    PARAM,
    RANK,
    ROW_COUNT,
    ROW_SIZE,
    ROWS,
    SCALE,
    SIZE,
    SPARSE,
    Table,
    blocks_of,
    first_from,
    locate,
    scale_of,
    strided_address,
)

AHEAD = 512  # elements. With this many streams, the hardware alone falls behind at each new page
RUN = 16 * LANES  # a block's terms are summed in runs, which keeps each sum short


@inline
def _copy_strided(entry: Array, start: int, buffer: Array, outward: bool) -> None:
    length, stride = entry[DETAILS + 2 * entry[RANK] - 2], entry[DETAILS + 2 * entry[RANK] - 1]
    done = 0
    while done < buffer.size:
        address = strided_address(entry, start + done)
        stop = min(done + length - (start + done) % length, buffer.size)
        for i in range(done, stop):
            element = array_at(address + (i - done) * stride, 1, buffer)
            if outward:
                element[0] = buffer[i]
            else:
                buffer[i] = element[0]
        done = stop


@inline
def _densify(entry: Array, start: int, buffer: Array) -> None:
    count, width = entry[ROW_COUNT], entry[ROW_SIZE]
    rows, order = array_at(entry[ROWS], count, np.int64), array_at(entry[ORDER], count, np.int64)
    values = array_at(entry[ADDRESS], count * width, buffer)
    for j in lanes(buffer.size):
        buffer[j] = 0.0
    first = first_from(rows, order, start // width)
    while first < count and rows[order[first]] * width < start + buffer.size:
        row, stop = rows[order[first]], first + 1
        while stop < count and rows[order[stop]] == row:
            stop += 1
        place = row * width - start
        for j in lanes(max(-place, 0), min(width, buffer.size - place)):
            total = 0.0  # in float64: repeats may cancel, and Adam then divides by what is left
            for k in range(first, stop):
                total += wide(values[j + order[k] * width])
            buffer[j + place] = total
        first = stop


@compiled
def _transfer(entry: Array, start: int, buffer: Array, outward: bool) -> None:
    """Copy the elements from `start` of an array that is not contiguous into `buffer`, or out of it."""
    if entry[RANK] == SPARSE:
        _densify(entry, start, buffer)
    else:
        _copy_strided(entry, start, buffer, outward)


@inline
def _open(entry: Array, start: int, count: int, buffer: Array) -> Array:
    if entry[RANK] == CONTIGUOUS:
        return array_at(entry[ADDRESS] + start * buffer.itemsize, count, buffer)
    _transfer(entry, start, buffer[:count], False)
    return buffer[:count]


@formula
def _active_terms(j: Span, terms: State) -> State:
    return tuple(masked(j, term, -0.0) for term in terms)


@specialized
def _sweeper(sweep: UpdatePass) -> Any:
    roles, apply, sums, _ = sweep
    width = len(roles)

    @kernel
    def sweep_blocks(
        lo: int,
        hi: int,
        entries: Array,
        model: Flat,
        scales: Flat | None,
        settings: Any,
        partials: Array | None,
    ) -> None:
        buffers, zeros = scratch((width, BLOCK), model), repeated(broadcast(like(0, model)), sums)
        for block in range(lo, hi):
            a, start, count = locate(entries, block)
            scale = scale_of(scales, a)
            views, totals, written = repeated(model, width), zeros, 0
            for k in range(width):
                views = replaced(views, k, _open(entries[a, roles[k]], start, count, buffers[k]))
            # Loads run a vector ahead of stores. Arrays that were allocated in turn often lie a few bytes
            # apart modulo a megabyte, and a load then waits for the store before it, at twice the cost.
            ahead = read_state(views, span(0, count))
            for first in range(0, count, RUN):
                run = zeros
                for j in lanes(first, min(first + RUN, count)):
                    prefetch_aligned_span(views, j.start + AHEAD)
                    values, terms = apply(ahead, scale, settings)
                    ahead = read_state(views, span(j.start + LANES, count - j.start - LANES))
                    write_state(views, j, values)
                    run, written = add_states(run, _active_terms(j, terms)), written_bits(values, block)
                totals = add_states(totals, run)
            for k in range(width):
                if written >> k & 1 and entries[a, roles[k], RANK] != CONTIGUOUS:
                    _transfer(entries[a, roles[k]], start, views[k], True)
            if partials is not None:
                for k in range(sums):
                    partials[k, block] = lane_sum(totals[k])

    return sweep_blocks


@specialized
def _measurer(sweep: UpdatePass) -> Any:
    _, _, sums, measure = sweep

    @compiled
    def measure_each(entries: Array, partials: Array, settings: Any, scales: Flat) -> None:
        for a in range(scales.size):
            first, stop = blocks_of(entries, a) if scales.size > 1 else (0, partials.shape[1])
            totals = repeated(like(0, scales), sums)
            for k in range(sums):
                total = vector_sum(scales)
                for j in lanes(first, stop):
                    total += partials[k, j]
                totals = replaced(totals, k, finish(total))
            kept = array_at(entries[a, SCALE, ADDRESS], 1, scales) if entries.shape[1] > SCALE else scales[a:]
            scales[a] = kept[0] = measure(totals, kept[0], settings)

    return measure_each


@compiled
def _block_cost(entries: Array, blocks: int) -> int:
    """The mean work of a block. Most of a small model's blocks are far from full, and need no threads."""
    size = 0
    for a in range(len(entries)):
        size += entries[a, PARAM, SIZE]
    return entries.shape[1] * size // max(blocks, 1)


@inline
def update(sweep: UpdatePass, table: Table, scales: Array | None, settings: Any) -> None:
    cost = _block_cost(table.entries, table.blocks)
    _sweeper(sweep).over(table.blocks, cost, table.entries, table.like, scales, settings, None)


@inline
def measure(sweep: UpdatePass, table: Table, scales: Array, settings: Any) -> None:
    cost, partials = _block_cost(table.entries, table.blocks), empty((sums_of(sweep), table.blocks), scales)
    _sweeper(sweep).over(table.blocks, cost, table.entries, table.like, None, settings, partials)
    _measurer(sweep)(table.entries, partials, settings, scales)


@inline
def clip(table: Table, norm: Array, max_norm: float) -> None:
    if max_norm < float(norm[()]) < np.inf:
        update(CLIP, table, norm, max_norm)
