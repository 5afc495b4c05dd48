"""Pairwise IoU on a GPU: one thread per pair."""

from ..._lang import Array
from ..._runtime.cuda import cuda, grid_range, launch_flat
from .._shared.boxes import box_at, iou


@cuda.jit
def _iou_pairs(a: Array, b: Array, overlaps: Array) -> None:
    for pair in grid_range(overlaps.size):
        i, j = pair // b.shape[0], pair % b.shape[0]
        overlaps[i, j] = iou(box_at(a, i), box_at(b, j))


def pairwise_iou(a: Array, b: Array, overlaps: Array) -> None:
    launch_flat(_iou_pairs, overlaps.size, a, b, overlaps)
