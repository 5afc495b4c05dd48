"""Pairwise IoU on the CPU: one box against a vector of others."""

from ..._algorithms.items import each
from ..._lang import Array, inline, lanes, scratch
from ..._runtime import items_per_slice, kernel
from .._shared.boxes import box_at, iou
from .items import iou_gradient

COLUMNS = 1024  # their coordinates stay in the first-level cache


@kernel
def _iou_rows(lo: int, hi: int, first: int, a: Array, b: Array, overlaps: Array) -> None:
    others = scratch((4, COLUMNS), b)
    for start in range(0, b.shape[0], COLUMNS):
        count = min(COLUMNS, b.shape[0] - start)
        for k in range(count):
            others[0, k], others[1, k], others[2, k], others[3, k] = box_at(b, start + k)
        for i in range(first + lo, first + hi):
            box = box_at(a, i)
            for j in lanes(count):
                overlaps[i, j + start] = iou(box, (others[0, j], others[1, j], others[2, j], others[3, j]))


@inline
def pairwise_iou(a: Array, b: Array, overlaps: Array) -> None:
    count, cost = len(a), 2 * len(b) + 32
    step = items_per_slice(cost)
    for first in range(0, count, step):
        _iou_rows.over(min(step, count - first), cost, first, a, b, overlaps)


@inline
def iou_gradients(grad: Array, a: Array, b: Array, da: Array, db: Array) -> None:
    each(iou_gradient, len(a), 32 * len(b), (grad, False, a, b, da))
    each(iou_gradient, len(b), 32 * len(a), (grad, True, b, a, db))
