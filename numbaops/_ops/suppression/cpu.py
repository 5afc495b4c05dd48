"""Suppression on the CPU: each candidate meets the boxes kept so far, a vector of them at a time."""

from ..._lang import LANES, Array, Number, any_lane, formula, inline, larger, like, scratch, span
from ..._runtime import kernel
from .._shared.boxes import Box, area, box_at, common_sides
from .items import suppresses

MARGIN = 0.999  # far more than rounding can move either side of the quick test


@formula
def _may_suppress(a: Box, b: Box, stake: Number) -> Number:
    """``I / (A + B - I) > t`` means ``I > (A + B) t / (1 + t)``, the `stake`, which needs no division."""
    width, height = common_sides(a, b)
    return larger(width, 0.0) * height > stake


@inline
def _is_suppressed(box: Box, stake: float, winners: Array, count: int, threshold: float) -> bool:
    for start in range(0, count, LANES):
        j = span(start, LANES)
        others = winners[0, j], winners[1, j], winners[2, j], winners[3, j]
        is_close = any_lane(_may_suppress(box, others, winners[4, j] + stake))
        if is_close and any_lane(suppresses(box, others, threshold)):
            return True
    return False


@kernel
def _suppress(
    lo: int,
    hi: int,
    boxes: Array,
    order: Array,
    classes: Array | None,
    threshold: float,
    limit: int,
    kept: Array,
) -> None:
    """An item is a position in `order`. The first of a class does the work of the whole class."""
    # A column per kept box: its coordinates, and its part of the stake. Rows are whole vectors.
    winners = scratch((5, (min(limit, order.size) // LANES + 1) * LANES), boxes)
    portion = like(MARGIN * threshold / (1 + threshold), boxes)
    for first in range(lo, hi):
        if classes is not None and first > 0 and classes[order[first - 1]] == classes[order[first]]:
            continue
        count = 0
        for position in range(first, order.size):
            index = order[position]
            if classes is not None and classes[index] != classes[order[first]]:
                break
            box = box_at(boxes, index)
            stake = portion * larger(area(box), 0.0)
            kept[index] = count < limit and not _is_suppressed(box, stake, winners, count, threshold)
            if kept[index]:
                if count % LANES == 0:  # the lanes to spare hold empty boxes, which suppress nothing
                    for row in range(5):
                        winners[row, span(count, LANES)] = 0.0
                winners[0, count], winners[1, count], winners[2, count], winners[3, count] = box
                winners[4, count] = stake
                count += 1


@inline
def suppress(
    boxes: Array, order: Array, classes: Array | None, threshold: float, limit: int, kept: Array
) -> None:
    if classes is None:
        _suppress.over(1, 64 * order.size, boxes, order, classes, threshold, limit, kept)
    else:
        _suppress.over(order.size, 64, boxes, order, classes, threshold, limit, kept)
