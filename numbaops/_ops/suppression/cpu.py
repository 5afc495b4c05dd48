"""Suppression on the CPU: each candidate meets the boxes kept so far, a vector of them at a time."""

from ..._lang import LANES, Array, Number, any_lane, formula, inline, larger, like, scratch, span
from ..._runtime import empty, kernel
from .._shared.boxes import Box, area, box_at, common_sides
from .items import suppresses

MARGIN = 0.999  # far more than rounding can move either side of the quick test
ROUND_PAIRS = 1 << 28
"""The pairs that one kernel call compares: about 0.1 s. Between calls, the interpreter can act on Ctrl-C."""


@formula
def _may_suppress(a: Box, b: Box, bound: Number) -> Number:
    """``I / (A + B - I) > t`` means ``I > (A + B) t / (1 + t)``, the `bound`, which needs no division."""
    width, height = common_sides(a, b)
    return larger(width, 0.0) * height > bound


@inline
def _is_suppressed(box: Box, bound: float, kept_boxes: Array, count: int, threshold: float) -> bool:
    for start in range(0, count, LANES):
        j = span(start, LANES)
        others = kept_boxes[0, j], kept_boxes[1, j], kept_boxes[2, j], kept_boxes[3, j]
        is_close = any_lane(_may_suppress(box, others, kept_boxes[4, j] + bound))
        if is_close and any_lane(suppresses(box, others, threshold)):
            return True
    return False


@inline
def _end_of_class(order: Array, classes: Array | None, first: int) -> int:
    if classes is None:
        return order.size
    stop = first + 1
    while stop < order.size and classes[order[stop]] == classes[order[first]]:
        stop += 1
    return stop


@kernel
def _suppress(
    lo: int,
    hi: int,
    boxes: Array,
    order: Array,
    classes: Array | None,
    threshold: float,
    limit: int,
    pairs: int,
    resumes: bool,
    progress: Array,
    kept: Array,
) -> None:
    """An item is a position in `order`. The first of a class does the work of the whole class.

    A class pauses after its share of `pairs`, and sets ``progress[-1]``. ``progress[first]`` is the
    position that it has reached, from which the next call `resumes`.
    """
    # A column per kept box: its coordinates, and its part of the bound. Rows are whole vectors.
    kept_boxes = scratch((5, (min(limit, order.size) // LANES + 1) * LANES), boxes)
    portion = like(MARGIN * threshold / (1 + threshold), boxes)
    for first in range(lo, hi):
        if classes is not None and first > 0 and classes[order[first - 1]] == classes[order[first]]:
            continue
        stop, settled = _end_of_class(order, classes, first), progress[first] if resumes else first
        count, allowance = 0, pairs * (stop - first) // order.size
        progress[first] = stop
        for position in range(first, stop if settled < stop else first):
            index = order[position]
            if position < settled and not kept[index]:
                continue
            box = box_at(boxes, index)
            bound = portion * larger(area(box), 0.0)
            if position >= settled:
                if allowance < 0:
                    progress[first], progress[-1] = position, 1
                    break
                allowance -= count if count < limit else 0
                kept[index] = count < limit and not _is_suppressed(box, bound, kept_boxes, count, threshold)
            if kept[index]:
                if count % LANES == 0:  # the lanes to spare hold empty boxes, which suppress nothing
                    for row in range(5):
                        kept_boxes[row, span(count, LANES)] = 0.0
                kept_boxes[0, count], kept_boxes[1, count], kept_boxes[2, count], kept_boxes[3, count] = box
                kept_boxes[4, count] = bound
                count += 1


@inline
def suppress(
    boxes: Array, order: Array, classes: Array | None, threshold: float, limit: int, kept: Array
) -> None:
    items, cost = (min(order.size, 1), 64 * order.size) if classes is None else (order.size, 64)
    progress, resumes = empty((items + 1,), order), False
    while not resumes or progress[-1]:
        progress[-1] = 0
        _suppress.over(
            items, cost, boxes, order, classes, threshold, limit, ROUND_PAIRS, resumes, progress, kept
        )
        resumes = True
