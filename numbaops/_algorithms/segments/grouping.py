"""A stable counting sort of positions by id, on the CPU.

Placing each position at once would miss the caches every time. So the positions are first dealt into
*buckets* of neighbouring ids, as a few streams, and each bucket is then sorted within a core's cache.
"""

import numpy as np

from ..._lang import CACHE_LINE, Array, address_of, compiled, inline, lanes, prefetch, scratch
from ..._runtime.arrays import empty
from ..._runtime.kernels import kernel
from ..._runtime.shapes import ceil_div

BUCKETS = 64
BLOCK = 1 << 14  # positions that one thread deals


@kernel
def _count(lo: int, hi: int, ids: Array, padding: int, shift: int, counts: Array) -> None:
    for block in range(lo, hi):
        own, some = counts[block], ids[block * BLOCK : (block + 1) * BLOCK]
        for j in lanes(BUCKETS):
            own[j] = 0
        for p in range(some.size):
            if some[p] != padding:
                own[np.uint64(some[p] >> shift)] += 1


@compiled
def _to_starts(counts: Array) -> None:
    """Replace each count by where those positions go. The last row receives the buckets' ends."""
    end = 0
    for bucket in range(BUCKETS):
        for block in range(len(counts) - 1):
            counts[block, bucket], end = end, end + counts[block, bucket]
        counts[-1, bucket] = end


@kernel
def _deal(
    lo: int, hi: int, ids: Array, owners: Array | None, padding: int, shift: int, starts: Array, words: Array
) -> None:
    """A word holds a position, or its owner, above the low bits of its id."""
    places = scratch(BUCKETS, starts)
    for block in range(lo, hi):
        for j in lanes(BUCKETS):
            places[j] = starts[block, j]
        some = ids[block * BLOCK : (block + 1) * BLOCK]
        for k in range(some.size):
            if some[k] != padding:
                p, bucket = block * BLOCK + k, np.uint64(some[k] >> shift)
                place, places[bucket] = places[bucket], places[bucket] + 1
                prefetch(address_of(words) + place * words.itemsize + 2 * CACHE_LINE)
                words[np.uint64(place)] = (p if owners is None else owners[p]) << shift | some[k] & (
                    1 << shift
                ) - 1


@kernel
def _sort_buckets(lo: int, hi: int, shift: int, starts: Array, picks: Array, bounds: Array) -> None:
    """Replace each bucket's words by its picks. Filling segments from their ends leaves the starts."""
    low_bits = (1 << shift) - 1
    for bucket in range(lo, hi):
        start, stop, own = (
            starts[0, bucket],
            starts[-1, bucket],
            bounds[bucket << shift : bucket + 1 << shift],
        )
        words = scratch(stop - start, picks)
        for j in lanes(own.size):
            own[j] = 0
        for k in range(words.size):
            word = words[k] = picks[np.uint64(start + k)]
            own[np.uint64(word & low_bits)] += 1
        for s in range(own.size):
            start = own[s] = start + own[s]
        for k in range(words.size):
            word = words[np.uint64(words.size - 1 - k)]
            place = own[np.uint64(word & low_bits)] = own[np.uint64(word & low_bits)] - 1
            picks[np.uint64(place)] = word >> shift


@inline
def group(ids: Array, owners: Array | None, padding: int, picks: Array, bounds: Array) -> None:
    blocks, shift = ceil_div(ids.size, BLOCK), 0
    while bounds.size > BUCKETS << shift:
        shift += 1
    starts = empty((blocks + 1, BUCKETS), ids)
    _count.over(blocks, 8 * BLOCK, ids, padding, shift, starts)
    _to_starts(starts)
    _deal.over(blocks, 16 * BLOCK, ids, owners, padding, shift, starts, picks)
    _sort_buckets.over(BUCKETS, (16 * ids.size + 4 * bounds.size) // BUCKETS, shift, starts, picks, bounds)
