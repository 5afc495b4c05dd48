"""Pairwise IoU on a GPU: one thread per pair, and for its gradients a block per tile of pairs."""

from ..._algorithms.reduce import sum_axis
from ..._lang import Array
from ..._runtime import ceil_div, empty
from ..._runtime.cuda import BLOCK, block_range, cuda, divide, grid_range, launch_blocks, launch_flat
from .._shared.boxes import box_at, iou
from .items import iou_gradient

SIDE = BLOCK // 2


@cuda.jit
def _iou_pairs(a: Array, b: Array, overlaps: Array) -> None:
    for pair in grid_range(overlaps.size):
        i, j = divide(pair, len(b))
        overlaps[i, j] = iou(box_at(a, i), box_at(b, j))


@cuda.jit
def _iou_tiles(grad: Array, a: Array, b: Array, a_parts: Array, b_parts: Array) -> None:
    """Half of the threads sum along a tile's rows, and half along its columns."""
    for tile in block_range(len(a_parts) * len(b_parts)):
        down, across = divide(tile, len(a_parts))
        top, left, own = down * SIDE, across * SIDE, cuda.threadIdx.x % SIDE
        if cuda.threadIdx.x < SIDE and top + own < len(a):
            iou_gradient(
                top + own, grad[:, left : left + SIDE], False, a, b[left : left + SIDE], a_parts[across]
            )
        if cuda.threadIdx.x >= SIDE and left + own < len(b):
            iou_gradient(left + own, grad[top : top + SIDE], True, b, a[top : top + SIDE], b_parts[down])


def pairwise_iou(a: Array, b: Array, overlaps: Array) -> None:
    launch_flat(_iou_pairs, overlaps.size, a, b, overlaps)


def iou_gradients(grad: Array, a: Array, b: Array, da: Array, db: Array) -> None:
    parts = [empty((ceil_div(len(other), SIDE), *own.shape), own) for own, other in ((a, b), (b, a))]
    launch_blocks(_iou_tiles, len(parts[0]) * len(parts[1]), grad, a, b, *parts)
    for partial, total in zip(parts, (da, db)):
        sum_axis(partial.reshape((1, len(partial), total.size)), total.reshape((1, total.size)))
