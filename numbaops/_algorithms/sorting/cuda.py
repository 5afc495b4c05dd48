"""Sorting on a GPU: a bitonic network sorts tiles in shared memory, and merge passes then join them."""

import numpy as np

from ..._lang import Array
from ..._runtime.arrays import empty
from ..._runtime.cuda import (
    BLOCK,
    WARP,
    assign,
    block_range,
    cuda,
    grid_range,
    launch_blocks,
    launch_flat,
    thread_range,
)
from ..._runtime.shapes import ceil_div
from .ranks import rank_of

TILE = 2 * BLOCK
_LAST = np.iinfo(np.int64).max


@cuda.jit
def _sort_tiles(keys: Array, flip: int, tile: int, ranks: Array, order: Array) -> None:
    """Sort each tile. Ties are broken by position, which makes it stable and keeps the padding last."""
    tile_ranks, positions = cuda.shared.array(TILE, np.int64), cuda.shared.array(TILE, np.int64)
    lines, length = keys.shape
    tiles = (length + tile - 1) // tile
    for item in block_range(lines * tiles):
        line, start = item // tiles, item % tiles * tile
        for i in thread_range(tile):
            tile_ranks[i] = rank_of(keys[line, start + i]) ^ flip if start + i < length else _LAST
            positions[i] = start + i
        cuda.syncthreads()
        run = 2
        while run <= tile:
            gap = run // 2
            while gap:
                for pair in thread_range(tile // 2):
                    a = 2 * pair - (pair & (gap - 1))
                    b = a + gap
                    tied = tile_ranks[a] == tile_ranks[b]
                    falls = positions[a] > positions[b] if tied else tile_ranks[a] > tile_ranks[b]
                    if falls == (a & run == 0):
                        tile_ranks[a], tile_ranks[b] = tile_ranks[b], tile_ranks[a]
                        positions[a], positions[b] = positions[b], positions[a]
                cuda.syncthreads()
                gap //= 2
            run *= 2
        for i in thread_range(min(tile, length - start)):
            ranks[line, start + i], order[line, start + i] = tile_ranks[i], positions[i]


@cuda.jit
def _merge_runs(run: int, ranks: Array, order: Array, merged_ranks: Array, merged_order: Array) -> None:
    """Merge pairs of sorted runs. Each element finds its position by binary search in the other run."""
    lines, length = ranks.shape
    for item in grid_range(lines * length):
        line, i = item // length, item % length
        rank, own, other = ranks[line, i], i // run * run, (i // run ^ 1) * run
        low, high = other, min(other + run, length)
        while low < high:
            middle = (low + high) // 2
            if ranks[line, middle] < rank or (ranks[line, middle] == rank and other < own):
                low = middle + 1
            else:
                high = middle
        place = min(own, other) + (i - own) + (low - other)
        merged_ranks[line, place], merged_order[line, place] = rank, order[line, i]


def argsort(keys: Array, order: Array, length: int, descending: bool) -> None:
    keys, order = keys.reshape(-1, length), order.reshape(-1, length)
    tile = min(TILE, 1 << (length - 1).bit_length())
    merges = (ceil_div(length, tile) - 1).bit_length()
    source: tuple[Array, ...] = empty(order.shape, order, np.int64), order
    target = tuple(empty(order.shape, order, np.int64) for _ in range(2 * (merges > 0)))
    if merges % 2:
        source, target = target, source
    blocks = len(keys) * ceil_div(length, tile)
    launch_blocks(_sort_tiles, blocks, keys, -int(descending), tile, *source, threads=max(WARP, tile // 2))
    for level in range(merges):
        launch_flat(_merge_runs, keys.size, tile << level, *source, *target)
        source, target = target, source


@cuda.jit
def _permute(x: Array, order: Array, length: int, y: Array) -> None:
    for item in grid_range(y.size):
        y[item] = x[item - item % length + order[item]]


def sort(x: Array, y: Array, length: int) -> None:
    order = empty((x.size,), x, np.int64)
    argsort(x, order, length, False)
    launch_flat(_permute, y.size, x.ravel(), order, length, y.ravel())


def transpose(x: Array, y: Array) -> None:
    assign(y, x.transpose((0, 2, 1)))


@cuda.jit
def _find_starts(keys: Array, order: Array, starts: Array) -> None:
    for item in grid_range(starts.size):
        line, key = item // starts.shape[1], item % starts.shape[1]
        low, high = 0, keys.shape[1]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if keys[line, order[line, middle]] < key else (low, middle)
        starts[line, key] = low


def find_starts(keys: Array, order: Array, starts: Array) -> None:
    """``starts[line, k] = searchsorted(keys[line, order[line]], k)``, where `order` sorts the keys."""
    launch_flat(_find_starts, starts.size, keys, order, starts)
