"""Loops over items on a GPU: one thread per item."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._lang import Array
from ..._runtime.arrays import empty, host
from ..._runtime.cuda import (
    ALL_LANES,
    BLOCK,
    WARP,
    cuda,
    grid_range,
    lane_id,
    launch_blocks,
    launch_flat,
    upload,
)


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
def _compact(flags: Array, among: Array | None, found: Array, total: Array) -> None:
    """Write the flagged indices to `found` in order, and their number to `total`. Runs as one block."""
    warp_counts = cuda.shared.array(WARP, np.int64)
    size = flags.size if among is None else among.size
    warp, count = cuda.threadIdx.x // WARP, 0
    for start in range(0, size, BLOCK):
        position = min(start + cuda.threadIdx.x, size - 1)
        index = position if among is None else among[position]
        chosen = start + cuda.threadIdx.x < size and flags[index]
        votes = np.int64(cuda.ballot_sync(ALL_LANES, chosen)) & ALL_LANES
        if lane_id() == 0:
            warp_counts[warp] = cuda.popc(votes)
        cuda.syncthreads()
        for other in range(BLOCK // WARP):
            if other == warp and chosen:
                found[count + np.int64(cuda.popc(votes & ((1 << lane_id()) - 1)))] = index
            count += warp_counts[other]
        cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        total[0] = count


def each(body: Callable[..., None], count: int, cost: int, args: tuple[Any, ...]) -> None:
    launch_flat(_loop(body), count, count, args)


def first_where(test: Callable[..., bool], count: int, args: tuple[Any, ...]) -> int:
    first = upload(np.array([count], np.int64), args[0])
    launch_flat(_search(test), count, count, args, first)
    return int(host(first)[0])


def compact(flags: Array, among: Array | None, found: Array) -> int:
    total = empty((1,), flags, np.int64)
    launch_blocks(_compact, 1, flags, among, found, total)
    return int(host(total)[0])
