"""Loops over items on a GPU: one thread per item."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._lang import Array
from ..._runtime.arrays import empty, full, host
from ..._runtime.cuda import (
    ALL_LANES,
    BLOCK,
    WARP,
    block_range,
    block_sum,
    cuda,
    grid_range,
    lane_id,
    launch_blocks,
    launch_flat,
    outcome,
    thread_range,
)
from ..._runtime.shapes import ceil_div

MOST_TILES = 1024


@functools.cache
def _loop(body: Callable[..., None]) -> Any:
    @cuda.jit
    def each_item(count: int, args: tuple[Any, ...]) -> None:
        for i in grid_range(count):
            body(i, *args)

    return each_item


@functools.cache
def _search(test: Callable[..., bool]) -> Any:
    @cuda.jit
    def first_item(count: int, args: tuple[Any, ...], first: Array) -> None:
        for i in grid_range(count):
            if test(i, *args):
                cuda.atomic.min(first, 0, i)

    return first_item


@cuda.jit
def _compact(flags: Array, among: Array | None, tile: int, final: bool, counts: Array, found: Array) -> None:
    """Count each tile's flagged indices, or in the `final` pass write them to `found` in order."""
    warp_counts = cuda.shared.array(WARP, np.int64)
    size, warp = flags.size if among is None else among.size, cuda.threadIdx.x // WARP
    for block in block_range(counts.size - 1):
        count = np.int64(0)
        for earlier in thread_range(block if final else 0):
            count += counts[earlier]
        count = block_sum(count)
        for start in range(block * tile, min(block * tile + tile, size), BLOCK):
            position = min(start + cuda.threadIdx.x, size - 1)
            index = position if among is None else among[position]
            chosen = start + cuda.threadIdx.x < size and flags[index]
            votes = np.int64(cuda.ballot_sync(ALL_LANES, chosen)) & ALL_LANES
            if lane_id() == 0:
                warp_counts[warp] = cuda.popc(votes)
            cuda.syncthreads()
            for other in range(BLOCK // WARP):
                if final and other == warp and chosen:
                    found[count + np.int64(cuda.popc(votes & ((1 << lane_id()) - 1)))] = index
                count += warp_counts[other]
            cuda.syncthreads()
        if cuda.threadIdx.x == 0 and (not final or block == counts.size - 2):
            counts[block + final] = count


def each(body: Callable[..., None], count: int, cost: int, args: tuple[Any, ...]) -> None:
    launch_flat(_loop(body), count, count, args)


def first_where(test: Callable[..., bool], count: int, args: tuple[Any, ...]) -> int:
    first = full((1,), count, args[0], np.int64)
    launch_flat(_search(test), count, count, args, first)
    return outcome(first, count)


def compact(flags: Array, among: Array | None, found: Array) -> int:
    size = max(flags.size if among is None else among.size, 1)
    tile = ceil_div(size, MOST_TILES * BLOCK) * BLOCK
    tiles = ceil_div(size, tile)
    counts = empty((tiles + 1,), flags, np.int64)  # the last receives their total
    for final in (False, True) if tiles > 1 else (True,):
        launch_blocks(_compact, tiles, flags, among, tile, final, counts, found)
    return int(host(counts[tiles:])[0])
