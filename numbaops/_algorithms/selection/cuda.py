"""Selection on a GPU: each block keeps the best k of a chunk by radix selection, until k are left to sort."""

import numpy as np

from ..._lang import Array
from ..._runtime.arrays import empty
from ..._runtime.cuda import (
    ALL_LANES,
    BLOCK,
    WARP,
    block_max,
    block_min,
    block_range,
    cuda,
    grid_range,
    lane_id,
    launch_blocks,
    launch_flat,
    thread_range,
    unravel,
)
from ..._runtime.shapes import ceil_div
from ..sorting import argsort
from .ranks import DIGITS, FIRST, LAST, digit_shift, selection_rank

LEAST_CHUNK = 8192
SHRINKAGE = 8  # a chunk has at least this many times k keys


@cuda.jit(device=True)
def _candidate(keys: Array, ranking: tuple[int, int], among: Array | None, line: int, i: int) -> tuple:
    """The rank and the position of a line's `i`-th candidate. At first, every position is a candidate."""
    position = i if among is None else among[line, i]
    return selection_rank(keys[line // keys.shape[2], position, line % keys.shape[2]], *ranking), position


@cuda.jit(device=True)
def _votes(condition: bool) -> tuple[np.int64, np.int64]:
    """In how many of the earlier lanes `condition` holds, and in how many of the whole warp."""
    votes = np.int64(cuda.ballot_sync(ALL_LANES, condition)) & ALL_LANES
    return np.int64(cuda.popc(votes & ((1 << lane_id()) - 1))), np.int64(cuda.popc(votes))


@cuda.jit
def _select_chunks(
    keys: Array, ranking: tuple[int, int], among: Array | None, length: int, chunk: int, k: int, kept: Array
) -> None:
    """Write the positions of each chunk's best `k` candidates to `kept`, in the order of the positions."""
    counts, warp_counts = cuda.shared.array(DIGITS, np.int32), cuda.shared.array((2, WARP), np.int64)
    chunks, warp = (length + chunk - 1) // chunk, cuda.threadIdx.x // WARP
    for item in block_range(len(kept) * chunks):
        line, start = item // chunks, item % chunks * chunk
        size = min(chunk, length - start)

        # The k-th lowest rank is among those whose leading bits are `prefix`, of which `ties` are wanted.
        ties, shift, prefix, low, high = min(k, size), -1, 0, FIRST, LAST
        while low < high:
            low, high = LAST, FIRST
            for i in thread_range(size):
                rank = _candidate(keys, ranking, among, line, start + i)[0]
                if shift < 0 or rank >> shift == prefix:
                    low, high = min(low, rank), max(high, rank)
            for digit in thread_range(DIGITS):
                counts[digit] = 0
            low, high = block_min(low), block_max(high)
            if low < high:
                shift = digit_shift(low, high)
                for i in thread_range(size):
                    rank = _candidate(keys, ranking, among, line, start + i)[0]
                    if low <= rank <= high:
                        cuda.atomic.add(counts, (rank >> shift) - (low >> shift), 1)
                cuda.syncthreads()
                prefix = low >> shift
                while counts[prefix - (low >> shift)] < ties:
                    ties -= counts[prefix - (low >> shift)]
                    prefix += 1
                cuda.syncthreads()

        below = equal = 0  # how many of each came before
        for first in range(0, size, BLOCK):
            i = first + cuda.threadIdx.x
            rank, position = _candidate(keys, ranking, among, line, start + min(i, size - 1))
            is_below, is_equal = i < size and rank < low, i < size and rank == low
            (lanes_below, warp_below), (lanes_equal, warp_equal) = _votes(is_below), _votes(is_equal)
            if lane_id() == 0:
                warp_counts[0, warp], warp_counts[1, warp] = warp_below, warp_equal
            cuda.syncthreads()
            for other in range(BLOCK // WARP):
                if other == warp and (is_below or (is_equal and equal + lanes_equal < ties)):
                    place = below + lanes_below + min(equal + lanes_equal, ties)
                    kept[line, item % chunks * k + place] = position
                below, equal = below + warp_counts[0, other], equal + warp_counts[1, other]
            cuda.syncthreads()


@cuda.jit
def _read_ranks(keys: Array, ranking: tuple[int, int], kept: Array, ranks: Array) -> None:
    for item in grid_range(ranks.size):
        line, i = item // ranks.shape[1], item % ranks.shape[1]
        ranks[line, i] = _candidate(keys, ranking, kept, line, i)[0]


@cuda.jit
def _write_order(kept: Array, places: Array, order: Array) -> None:
    _, k, inner = order.shape
    for item in grid_range(order.size):
        o, place, i = unravel(item, k, inner)
        order[o, place, i] = kept[o * inner + i, places[o * inner + i, place]]


def argselect(keys: Array, flip: int, nan_rank: int, order: Array) -> None:
    (outer, length, inner), k, ranking = keys.shape, order.shape[1], (flip, nan_rank)
    lines, chunk, kept = outer * inner, max(LEAST_CHUNK, SHRINKAGE * k), None
    while kept is None or length > k:
        among, left = kept, length // chunk * k + min(k, length % chunk)
        kept = empty((lines, left), order)
        launch_blocks(
            _select_chunks, lines * ceil_div(length, chunk), keys, ranking, among, length, chunk, k, kept
        )
        length = left
    ranks, places = empty(kept.shape, kept), empty(kept.shape, kept)
    launch_flat(_read_ranks, ranks.size, keys, ranking, kept, ranks)
    argsort(ranks, places, False)
    launch_flat(_write_order, order.size, kept, places, order)
