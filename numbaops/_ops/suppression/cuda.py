"""Suppression on a GPU: all pairs in parallel into a bitmask, then one block's sweep over it."""

import numpy as np

from ..._lang import Array
from ..._runtime import empty, fill
from ..._runtime.cuda import cuda, grid_range, launch_blocks, launch_flat, thread_range
from .._shared.boxes import box_at
from .items import suppresses

WORD = 64


@cuda.jit
def _overlap_bits(boxes: Array, order: Array, classes: Array | None, threshold: float, mask: Array) -> None:
    """Bit `q` of row `p`: whether the box at position `p` would suppress the later one at `q`."""
    for item in grid_range(mask.size):
        word, p = item // order.size, item % order.size  # so a warp reads one other box at a time
        box, bits = box_at(boxes, order[p]), 0
        for q in range(max(word * WORD, p + 1), min((word + 1) * WORD, order.size)):
            if classes is not None and classes[order[q]] != classes[order[p]]:
                break
            if suppresses(box, box_at(boxes, order[q]), threshold):
                bits |= 1 << (q - word * WORD)
        mask[p, word] = bits


@cuda.jit
def _sweep(order: Array, mask: Array, limit: int, removed: Array, kept: Array) -> None:
    """Every thread settles a word's boxes alike, and then they share out the later words."""
    count = 0
    for word in range(removed.size):
        first, gone, survivors = word * WORD, removed[word], 0
        length = min(WORD, order.size - first)
        for bit in range(length):
            if count < limit and not gone >> bit & 1:
                gone |= mask[first + bit, word]
                survivors |= 1 << bit
                count += 1
        for bit in thread_range(length):
            kept[order[first + bit]] = survivors >> bit & 1
        for later in thread_range(removed.size - word - 1):
            gone = removed[word + 1 + later]
            for bit in range(length):
                if survivors >> bit & 1:
                    gone |= mask[first + bit, word + 1 + later]
            removed[word + 1 + later] = gone
        cuda.syncthreads()


def suppress(
    boxes: Array, order: Array, classes: Array | None, threshold: float, limit: int, kept: Array
) -> None:
    words = -(-order.size // WORD)
    mask, removed = empty((order.size, words), order, np.int64), empty(words, order, np.int64)
    fill(removed, 0)
    launch_flat(_overlap_bits, mask.size, boxes, order, classes, threshold, mask)
    launch_blocks(_sweep, 1, order, mask, limit, removed, kept)
