"""Selection on the CPU: one pass over the keys, with O(k) memory.

Keys that beat the k-th best so far are appended to a buffer. When it is full, a bisection on counts
cuts it back to k. Each cut frees at least half of the buffer, so even sorted input takes linear time.
"""

from ..._lang import (
    LANES,
    Array,
    Number,
    any_lane,
    broadcast,
    count_lanes,
    inline,
    lane_max,
    lane_min,
    lane_numbers,
    lanes,
    larger,
    like,
    mask_of,
    masked,
    scratch,
    select,
    smaller,
    store_chosen,
    view_as,
)
from ..._runtime.kernels import kernel
from ..sorting import argsort
from .ranks import FIRST, LAST, selection_rank

LEAST_SPARE = 256  # places in the buffer beyond k, so that a small k does not cut it back too often
RUN = 1024  # keys of a strided line that are gathered at a time


@inline
def _count_up_to(ranks: Array, bound: int) -> int:
    count = 0
    for j in lanes(ranks.size):
        count += count_lanes(mask_of(j) & (ranks[j] <= bound))
    return count


@inline
def _cutoff(ranks: Array, k: int) -> tuple[int, int]:
    """A rank that the k lowest of `ranks` do not exceed, and how many of them equal it."""
    lowest, highest = broadcast(LAST), broadcast(FIRST)
    for j in lanes(ranks.size):
        lowest, highest = (
            smaller(masked(j, ranks[j], LAST), lowest),
            larger(masked(j, ranks[j], FIRST), highest),
        )
    low, high, below = lane_min(lowest), lane_max(highest), 0
    while low < high:
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        count = _count_up_to(ranks, middle)
        if count == k:
            return middle, k
        low, high, below = (middle + 1, high, count) if count < k else (low, middle, below)
    return low, k - below


@inline
def _append(
    rank: Number, position: Number, chosen: Number, ranks: Array, positions: Array, count: int
) -> int:
    """Store the `chosen` lanes from `count` on, and give the new count."""
    store_chosen(ranks[count:], rank, chosen)
    store_chosen(positions[count:], position, chosen)
    return count + count_lanes(chosen)


@inline
def _keep_lowest(ranks: Array, positions: Array, k: int) -> int:
    """Move the k lowest ranks and their positions to the front, in their order. Returns their `_cutoff`."""
    cutoff, ties = _cutoff(ranks, k)
    kept = 0
    for j in lanes(ranks.size):
        rank, position = ranks[j], positions[j]
        tied = mask_of(j) & (rank == cutoff)
        while count_lanes(tied) > ties:  # the earlier ones win
            tied &= position < (lane_max(select(tied, position, 0)) if ties else 0)
        ties -= count_lanes(tied)
        kept = _append(rank, position, tied | (mask_of(j) & (rank < cutoff)), ranks, positions, kept)
    return cutoff


@kernel
def _select_lines(lo: int, hi: int, keys: Array, flip: int, nan_rank: int, order: Array) -> None:
    (_, length, inner), k = keys.shape, order.shape[1]
    capacity = min(length, k + max(k, LEAST_SPARE))
    buffers, gathered = scratch((3, capacity + LANES), order), scratch(RUN, keys)
    ranks, positions, spare = buffers[0], buffers[1], buffers[2]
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
                chosen = mask_of(j) & (candidates < cutoff)  # of equal keys, the earlier wins
                if not any_lane(chosen):
                    continue
                own = like(lane_numbers(j), order) + (start + j.start)
                count = _append(candidates, own, chosen, ranks, positions, count)
                if count >= capacity:
                    count, cutoff = k, _keep_lowest(ranks[:count], positions, k)
        if count > k:
            _keep_lowest(ranks[:count], positions, k)
        argsort(ranks[:k], spare[:k], False)
        for place in range(k):
            order[o, place, i] = positions[spare[place]]


@inline
def argselect(keys: Array, flip: int, nan_rank: int, order: Array) -> None:
    outer, length, inner = keys.shape
    _select_lines.over(outer * inner, 2 * length + 256 * order.shape[1], keys, flip, nan_rank, order)
