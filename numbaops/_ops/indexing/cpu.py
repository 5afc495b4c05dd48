"""Indexing on the CPU."""

import numpy as np

from ..._algorithms.selection import argselect
from ..._algorithms.sorting.ranks import rank_of
from ..._lang import (
    LANES,
    Array,
    Flat,
    Number,
    any_lane,
    broadcast,
    gather,
    inline,
    lane,
    lane_max,
    lane_numbers,
    lanes,
    larger,
    like,
    mask_of,
    masked,
    scratch,
    select,
    span,
    update_argmax,
    view_as,
)
from ..._runtime import kernel
from .walks import Walk, row_starts, source_of

MOST_COUNTED = 6
# Insertion costs up to k for each element, so a k over `LANES` is inserted only within these limits.
MOST_INSERTED, SHORT_LINE = 64, 256
MOST_GATHERED = 1 << 16  # insertion copies a whole strided line


@kernel
def _take(lo: int, hi: int, x: Flat, indices: Flat, walk: Walk, y: Flat) -> None:
    columns = walk.shape[-1]
    for row in range(lo, hi):
        starts, line = row_starts(walk, row), y[row * columns :]
        in_vectors = columns >= LANES and walk.index_steps[-1] == 1
        for j in lanes(columns if in_vectors else 0):
            index, first = indices[j + starts[1]], (like(lane_numbers(j), row) + j.start) * walk.x_steps[-1]
            places = select(index < 0, index + walk.length, index) * walk.step + first
            line[j] = gather(x[starts[0] :], places, mask_of(j))
        for column in range(0 if in_vectors else columns):
            line[column] = x[np.uint64(source_of(walk, indices, starts, column))]


@inline
def take(x: Array, indices: Array, walk: Walk, y: Array) -> None:
    _take.over(y.size // walk.shape[-1], 8 * walk.shape[-1] + 64, x, indices, walk, y)


@kernel
def _scatter_add(
    lo: int, hi: int, grad: Flat, indices: Flat, walk: Walk, initial: Flat | None, dx: Flat
) -> None:
    columns, size = walk.shape[-1], dx.size // walk.groups
    rows = grad.size // (columns * walk.groups)
    totals = scratch(size, np.float64)  # a float32 sum of many repeats would stall
    for group in range(lo, hi):
        for j in lanes(size):
            totals[j] = 0.0 if initial is None else initial[j + group * size]
        for row in range(group * rows, (group + 1) * rows):
            starts, line = row_starts(walk, row), grad[row * columns :]
            for column in range(columns):
                totals[np.uint64(source_of(walk, indices, starts, column) - group * size)] += line[column]
        for j in lanes(size):
            dx[j + group * size] = totals[j]


@inline
def scatter_add(grad: Array, indices: Array, walk: Walk, dx: Array, initial: Array | None = None) -> None:
    _scatter_add.over(
        walk.groups, (8 * grad.size + 2 * dx.size) // walk.groups, grad, indices, walk, initial, dx
    )


@kernel
def _locate(lo: int, hi: int, indices: Flat, into_x: Walk, into_source: Walk, ids: Flat) -> None:
    columns = into_x.shape[-1]
    for row in range(lo, hi):
        (corner, first), place = row_starts(into_x, row), row_starts(into_source, row)[0]
        for j in lanes(columns):
            column = like(lane_numbers(j), row) + j.start
            ids[j + place] = corner + column * into_x.x_steps[-1] + indices[j + first] * into_x.step


@inline
def locate(indices: Array, into_x: Walk, into_source: Walk, ids: Array) -> None:
    columns = into_x.shape[-1]
    _locate.over(indices.size // columns, 2 * columns + 64, indices, into_x, into_source, ids)


@inline
def _lower_bound(line: Array, k: int) -> Number:
    """A value that `k` elements reach: the k-th largest of the lanes' maxima, or ``-inf``."""
    peaks = broadcast(like(-np.inf, line))
    for j in lanes(line.size):
        peaks = larger(masked(j, line[j], -np.inf), peaks)
    reached = broadcast(like(0.0, line))
    for i in range(LANES):
        reached = select(lane(peaks, i) >= peaks, reached + 1, reached)
    return lane_max(select(reached >= k, peaks, -np.inf))


@inline
def _insert_top(line: Array, k: int, order: Array) -> None:
    """Keep the best `k` in order. Few spans hold anything above the bound, and the rest are skipped."""
    bound, count = _lower_bound(line, k), 0
    for j in lanes(line.size):
        if not any_lane(mask_of(j) & ~(line[j] < bound)):
            continue
        for position in range(j.start, min(j.start + LANES, line.size)):
            if line[position] < bound:
                continue
            rank, place = rank_of(line[position]), count
            while place > 0 and rank > rank_of(line[order[place - 1]]):
                order[place] = order[place - 1]
                place -= 1
            order[place], count = position, min(count + 1, k)
            if count == k:
                bound = line[order[k - 1]]


@inline
def _order_by_counting(line: Array, order: Array) -> None:
    """Sort a short line, without branches, by counting the elements that precede each."""
    ranks = order[line.size :]
    ranks[span(0, LANES)] = rank_of(line[span(0, line.size)])  # for scalars, LLVM would branch on the sign
    for position in range(line.size):
        place = 0
        for other in range(min(line.size, MOST_COUNTED)):  # a known bound, so that it is unrolled
            place += ranks[other] + (other < position) > ranks[position]
        order[np.uint64(place)] = position


@kernel
def _select_top(lo: int, hi: int, x: Array, values: Array, indices: Array) -> None:
    (_, length, inner), k = x.shape, values.shape[1]
    gathered, order = scratch(length if inner > 1 else 0, x), scratch(MOST_INSERTED + LANES, indices)
    for item in range(lo, hi):
        o, i = item // inner, item % inner
        line = view_as(x[o], (length,))
        if inner > 1:
            line = gathered
            for position in range(length):
                line[position] = x[o, position, i]
        if length <= MOST_COUNTED:
            _order_by_counting(line, order)
        else:
            _insert_top(line, k, order)
        for place in range(k):
            values[o, place, i], indices[o, place, i] = line[order[place]], order[place]


@kernel
def _best_of_short_rows(lo: int, hi: int, length: int, x: Flat, values: Flat, indices: Flat) -> None:
    """A row in each lane."""
    for j in lanes(lo, hi):
        rows, starts = x[j.start * length :], lane_numbers(j) * length
        best, winner = gather(rows, starts, mask_of(j)), starts * 0
        for k in range(1, length):
            best, winner = update_argmax(best, winner, gather(rows, starts + k, mask_of(j)), k, True)
        values[j], indices[j] = best, winner


@kernel
def _pick_lines(lo: int, hi: int, x: Array, indices: Array, values: Array) -> None:
    _, k, inner = values.shape
    for o in range(lo, hi):
        if inner == 1:
            line, picks, results = (
                view_as(x[o], x.shape[1:2]),
                view_as(indices[o], (k,)),
                view_as(values[o], (k,)),
            )
            for place in range(k):
                results[place] = line[np.uint64(picks[place])]
            continue
        for place in range(k):
            for i in range(inner):
                values[o, place, i] = x[o, np.uint64(indices[o, place, i]), i]


@inline
def pick_lines(x: Array, indices: Array, values: Array) -> None:
    outer, k, inner = values.shape
    _pick_lines.over(outer, 16 * k * inner, x, indices, values)


@inline
def select_top(x: Array, values: Array, indices: Array) -> None:
    (outer, length, inner), k = x.shape, values.shape[1]
    few = k <= LANES and (inner == 1 or length <= MOST_GATHERED)
    if k == inner == 1 and length <= LANES:
        _best_of_short_rows.over(outer, 2 * length, length, x, values, indices)
    elif few or (k <= MOST_INSERTED and length <= SHORT_LINE):
        _select_top.over(outer * inner, 2 * length + 256 * k, x, values, indices)
    else:
        argselect(x, indices, True, True)
        pick_lines(x, indices, values)


@kernel
def _place(lo: int, hi: int, grad: Array, indices: Array, dx: Array) -> None:
    _, length, inner = dx.shape
    for o in range(lo, hi):
        block = view_as(dx[o], (length * inner,))
        for j in lanes(block.size):
            block[j] = 0.0
        values, picks, i = view_as(grad[o], (grad[o].size,)), view_as(indices[o], (grad[o].size,)), 0
        for k in range(values.size):
            if 0 <= picks[k] < length:  # the caller holds the saved indices, and may change them
                block[np.uint64(picks[k] * inner + i)] = values[k]
            i = i + 1 if i + 1 < inner else 0


@inline
def place(grad: Array, indices: Array, dx: Array) -> None:
    _place.over(dx.shape[0], dx.shape[1] * dx.shape[2] + LANES, grad, indices, dx)


@kernel
def _mark(lo: int, hi: int, indices: Array, one: int, y: Array) -> None:
    for p in range(lo, hi):
        for j in lanes(y.shape[1]):
            y[p, j] = 0
        y[p, indices[p]] = one


@inline
def mark(indices: Array, one: int, y: Array) -> None:
    _mark.over(indices.size, y.shape[1] + LANES, indices, one, y)
