"""Indexing on a GPU."""

import numpy as np

from ..._algorithms.segments import Segments, reduce_by_id
from ..._algorithms.selection import argselect
from ..._algorithms.sorting.ranks import rank_of
from ..._lang import Array
from ..._runtime import empty, fill
from ..._runtime.cuda import (
    cuda,
    grid_range,
    lane_id,
    lane_range,
    launch_flat,
    launch_warps,
    unravel,
    warp_max,
    warp_min,
    warp_range,
)
from .combining import reducer_of
from .walks import Walk, row_starts, source_of

MOST_ROUNDS, LONGEST_LINE = 16, 8192  # of `_top_by_rounds`, where one warp reads a whole line k times
_LEAST, _MOST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


@cuda.jit(device=True)
def _source(walk: Walk, indices: Array, item: int) -> int:
    return source_of(walk, indices, row_starts(walk, item // walk.shape[-1]), item % walk.shape[-1])


@cuda.jit
def _take(x: Array, indices: Array, walk: Walk, y: Array) -> None:
    for item in grid_range(y.size):
        y[item] = x[_source(walk, indices, item)]


def take(x: Array, indices: Array, walk: Walk, y: Array) -> None:
    launch_flat(_take, y.size, x.ravel(), indices.ravel(), walk, y.ravel())


@cuda.jit
def _find_sources(indices: Array, walk: Walk, sources: Array) -> None:
    for item in grid_range(sources.size):
        sources[item] = _source(walk, indices, item)


def scatter_add(grad: Array, indices: Array, walk: Walk, dx: Array, initial: Array | None = None) -> None:
    """Each element of `dx` is a segment."""
    sources = empty((grad.size,), grad, np.int64)
    launch_flat(_find_sources, grad.size, indices.ravel(), walk, sources)
    reduce_by_id(reducer_of("sum"), Segments(dx.size, 1, 1, True), sources, (grad,), initial, (dx,))


@cuda.jit
def _locate(indices: Array, into_x: Walk, into_source: Walk, ids: Array) -> None:
    columns = into_x.shape[-1]
    for item in grid_range(indices.size):
        ids[row_starts(into_source, item // columns)[0] + item % columns] = _source(into_x, indices, item)


def locate(indices: Array, into_x: Walk, into_source: Walk, ids: Array) -> None:
    launch_flat(_locate, indices.size, indices.ravel(), into_x, into_source, ids)


@cuda.jit
def _top_by_rounds(x: Array, indices: Array) -> None:
    """In each round, a warp finds the best element of its line that comes after the last winner."""
    outer, length, inner = x.shape
    for line in warp_range(outer * inner):
        o, i = line // inner, line % inner
        last_rank, last = _MOST, -1
        for k in range(indices.shape[1]):
            best_rank, best = _LEAST, _MOST
            for position in lane_range(length):
                rank = rank_of(x[o, position, i])
                if best_rank < rank and (rank < last_rank or (rank == last_rank and position > last)):
                    best_rank, best = rank, position
            last_rank = warp_max(best_rank)
            last = warp_min(best if best_rank == last_rank else _MOST)
            if lane_id() == 0:
                indices[o, k, i] = last


@cuda.jit
def _pick_lines(x: Array, indices: Array, values: Array) -> None:
    _, count, inner = values.shape
    for item in grid_range(values.size):
        o, k, i = unravel(item, count, inner)
        values[o, k, i] = x[o, indices[o, k, i], i]


def pick_lines(x: Array, indices: Array, values: Array) -> None:
    launch_flat(_pick_lines, values.size, x, indices, values)


def select_top(x: Array, values: Array, indices: Array) -> None:
    outer, k, inner = values.shape
    if k <= MOST_ROUNDS and x.shape[1] <= LONGEST_LINE:
        launch_warps(_top_by_rounds, outer * inner, x, indices)
    else:
        argselect(x, indices, True, True)
    pick_lines(x, indices, values)


@cuda.jit
def _place(grad: Array, indices: Array, dx: Array) -> None:
    _, count, inner = grad.shape
    for item in grid_range(grad.size):
        o, k, i = unravel(item, count, inner)
        if 0 <= indices[o, k, i] < dx.shape[1]:  # the caller holds the saved indices, and may change them
            dx[o, indices[o, k, i], i] = grad[o, k, i]


def place(grad: Array, indices: Array, dx: Array) -> None:
    fill(dx, 0)
    launch_flat(_place, grad.size, grad, indices, dx)


@cuda.jit
def _mark(indices: Array, one: int, y: Array) -> None:
    for item in grid_range(y.size):
        p, column = item // y.shape[1], item % y.shape[1]
        y[p, column] = one if column == indices[p] else 0


def mark(indices: Array, one: int, y: Array) -> None:
    launch_flat(_mark, y.size, indices, one, y)
