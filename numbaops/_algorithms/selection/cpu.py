"""Selection on the CPU: one pass over the keys, with O(k) memory.

Keys that beat the k-th best so far are appended to a buffer. When it is full, a radix selection
cuts it back to k. Each cut frees at least half of the buffer, so even sorted input takes linear time.
"""

import numpy as np

from ..._lang import LANES, Array, any_lane, inline, lanes, mask_of, scratch, span, view_as
from ..._runtime.kernels import kernel
from ..sorting import argsort
from .ranks import DIGITS, LAST, digit_shift, selection_rank

LEAST_SPARE = 256  # places in the buffer beyond k, so that a small k does not cut it back too often
RUN = 1024  # keys of a strided line that are gathered at a time


@inline
def _kth_lowest(ranks: Array, k: int, spare: Array, counts: Array) -> tuple[int, int]:
    """The k-th lowest of `ranks`, and how many of the k lowest equal it."""
    while True:
        low = high = ranks[0]
        for i in range(ranks.size):
            low, high = min(low, ranks[i]), max(high, ranks[i])
        if low == high:
            return low, k
        shift = digit_shift(low, high)
        for j in lanes(DIGITS):
            counts[j] = 0
        for i in range(ranks.size):
            counts[np.uint64((ranks[i] >> shift) - (low >> shift))] += 1
        digit = size = 0
        while counts[digit] < k:
            k -= counts[digit]
            digit += 1
        for i in range(ranks.size):
            rank = spare[np.uint64(size)] = ranks[i]
            size += rank >> shift == (low >> shift) + digit
        ranks = spare[:size]


@inline
def _keep_lowest(ranks: Array, positions: Array, k: int, spare: Array, counts: Array) -> int:
    """Move the k lowest ranks and their positions to the front, in their order. Returns the k-th lowest."""
    cutoff, ties = _kth_lowest(ranks, k, spare, counts)
    kept = 0
    for i in range(ranks.size):
        rank = ranks[i]
        ranks[np.uint64(kept)], positions[np.uint64(kept)] = rank, positions[i]
        ties -= rank == cutoff
        kept += (rank < cutoff) | ((rank == cutoff) & (ties >= 0))
    return cutoff


@kernel
def _select_lines(lo: int, hi: int, keys: Array, flip: int, nan_rank: int, order: Array) -> None:
    (_, length, inner), k = keys.shape, order.shape[1]
    capacity = min(length, k + max(k, LEAST_SPARE))
    buffers, gathered = scratch((3, capacity + LANES), order), scratch(RUN, keys)
    ranks, positions, spare = buffers[0], buffers[1], buffers[2]
    counts, span_ranks = scratch(DIGITS, order), scratch(LANES, order)
    for item in range(lo, hi):
        o, i = item // inner, item % inner
        count, cutoff = 0, LAST + 1
        for start in range(0, length, RUN):
            run = view_as(keys[o], (length,))[start : start + RUN]
            if inner > 1:
                run = gathered[: run.size]
                for p in range(run.size):
                    run[p] = keys[o, start + p, i]
            for j in lanes(run.size):
                candidates = selection_rank(run[j], flip, nan_rank)
                if not any_lane(mask_of(j) & (candidates < cutoff)):  # of equal keys, the earlier wins
                    continue
                span_ranks[span(0, LANES)] = candidates
                for p in range(min(LANES, run.size - j.start)):
                    ranks[np.uint64(count)], positions[np.uint64(count)] = span_ranks[p], start + j.start + p
                    count += span_ranks[p] < cutoff
                if count >= capacity:
                    count, cutoff = k, _keep_lowest(ranks[:count], positions, k, spare, counts)
        if count > k:
            _keep_lowest(ranks[:count], positions, k, spare, counts)
        argsort(ranks[:k], spare[:k], False)
        for place in range(k):
            order[o, place, i] = positions[spare[place]]


@inline
def argselect(keys: Array, flip: int, nan_rank: int, order: Array) -> None:
    outer, length, inner = keys.shape
    _select_lines.over(outer * inner, 2 * length + 256 * order.shape[1], keys, flip, nan_rank, order)
