"""Sampling on a GPU. A warp takes a row. A few long rows are sorted and summed by the whole GPU instead."""

import math

from ..._algorithms.rows import Row
from ..._algorithms.scan.cuda_sums import accumulate
from ..._algorithms.sorting import argsort
from ..._lang import Array, Number, Stream, like
from ..._runtime import ceil_div, empty, fill
from ..._runtime.cuda import (
    WARP,
    cuda,
    divide,
    grid_range,
    lane_id,
    lane_range,
    launch_flat,
    launch_warps,
    parts_to_fill,
    warp_max,
    warp_min,
    warp_range,
    warp_sum,
)
from .rows import HAS_NAN, HAS_NONE, Filters, draw_for, sample_row, weight_of

LONG_ROW = 2048
STRETCH = 8 * WARP  # the classes that one warp searches


@cuda.jit(device=True)
def _ordering_sum(value: Number) -> Number:
    """A shuffle alone does not order the lanes' accesses to memory."""
    cuda.syncwarp()
    return warp_sum(value)


@cuda.jit
def _sample(logits: Array, weights: Array, filters: Filters, source: Stream, drawn: Array) -> None:
    row = Row(lane_range, _ordering_sum, warp_max, logits.dtype.type(0))
    for i in warp_range(len(logits)):
        found = sample_row(row, logits[i], weights[i], filters, source, i)
        if lane_id() == 0:
            drawn[i] = found


@cuda.jit
def _weigh_in_order(logits: Array, order: Array, filters: Filters, peaks: Array, sums: Array) -> None:
    for item in grid_range(logits.size):
        i, rank = divide(item, logits.shape[1])
        sums[i, rank] = weight_of(logits[i, order[i, rank]], logits[i, order[i, 0]], filters.temperature)
        if rank == 0:
            peaks[i] = logits[i, order[i, 0]]


@cuda.jit
def _filter(logits: Array, order: Array, filters: Filters, sums: Array, weights: Array) -> None:
    """`sums` runs over the weights in `order`."""
    for item in grid_range(logits.size):
        (i, rank), mass = divide(item, logits.shape[1]), like(filters.top_p, logits)
        weight = weight_of(logits[i, order[i, rank]], logits[i, order[i, 0]], filters.temperature)
        is_needed = (
            rank == 0 or mass == like(1, logits) or sums[i, rank - 1] < mass * sums[i, filters.top_k - 1]
        )
        is_kept = rank < filters.top_k and is_needed and weight >= like(filters.min_p, logits)
        weights[i, order[i, rank]] = weight if is_kept else like(0, logits)


@cuda.jit
def _search(weights: Array, sums: Array, source: Stream, drawn: Array) -> None:
    """The first class that passes the draw. If rounding leaves none, the others follow, last first."""
    (rows, classes), stretches = weights.shape, (weights.shape[1] + STRETCH - 1) // STRETCH
    for item in warp_range(rows * stretches):
        i, stretch = divide(item, stretches)
        goal, best = draw_for(source, i, sums) * sums[i, classes - 1], 2 * classes
        for k in lane_range(min(STRETCH, classes - stretch * STRETCH)):
            c = stretch * STRETCH + k
            if weights[i, c] > like(0, weights):
                best = min(best, c if sums[i, c] > goal else 2 * classes - 1 - c)
        best = warp_min(best)
        if lane_id() == 0:
            cuda.atomic.min(drawn, i, best)


@cuda.jit
def _settle(peaks: Array, classes: int, drawn: Array) -> None:
    for i in grid_range(peaks.size):
        peak, found = peaks[i], min(drawn[i], 2 * classes - 1 - drawn[i])
        drawn[i] = HAS_NAN if peak != peak else HAS_NONE if peak == like(-math.inf, peak) else found


def _sample_by_sorting(logits: Array, filters: Filters, source: Stream, drawn: Array) -> None:
    (rows, classes), lines, peaks = logits.shape, (*logits.shape, 1), empty(drawn.shape, logits)
    order, sums, weights = (
        empty(logits.shape, drawn),
        empty(logits.shape, logits),
        empty(logits.shape, logits),
    )
    argsort(logits, order, True)
    launch_flat(_weigh_in_order, logits.size, logits, order, filters, peaks, sums)
    accumulate(False, sums.reshape(lines), sums.reshape(lines))
    launch_flat(_filter, logits.size, logits, order, filters, sums, weights)
    accumulate(False, weights.reshape(lines), sums.reshape(lines))
    fill(drawn, 2 * classes)
    launch_warps(_search, rows * ceil_div(classes, STRETCH), weights, sums, source, drawn)
    launch_flat(_settle, rows, peaks, classes, drawn)


def sample(logits: Array, filters: Filters, source: Stream, drawn: Array) -> None:
    if logits.shape[1] > LONG_ROW and parts_to_fill(len(logits) // 2) > 1:
        return _sample_by_sorting(logits, filters, source, drawn)
    launch_warps(_sample, len(logits), logits, empty(logits.shape, logits), filters, source, drawn)
