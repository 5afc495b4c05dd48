"""Suppression on a GPU: a band of rows of the bitmask of all pairs, then one block's sweep over it."""

from ..._lang import Array
from ..._runtime import empty, fill, host
from ..._runtime.cuda import cuda, grid_range, launch_blocks, launch_flat, thread_range
from .._shared.boxes import box_at
from .items import suppresses

WORD = 64
ROUND_PAIRS = 1 << 30
"""The bits in a band. The host waits between bands, so that it can act on Ctrl-C."""


@cuda.jit
def _overlap_bits(
    boxes: Array, order: Array, classes: Array | None, threshold: float, top: int, mask: Array
) -> None:
    """Bit `q` of row ``p - top``: whether the box at position `p` would suppress the later one at `q`."""
    for item in grid_range(mask.size):
        word, p = item // len(mask), top + item % len(mask)  # so a warp reads one other box at a time
        box, bits = box_at(boxes, order[p]), 0
        for q in range(max(word * WORD, p + 1), min((word + 1) * WORD, order.size)):
            if classes is not None and classes[order[q]] != classes[order[p]]:
                break
            if suppresses(box, box_at(boxes, order[q]), threshold):
                bits |= 1 << (q - word * WORD)
        mask[p - top, word] = bits


@cuda.jit
def _sweep(
    order: Array, top: int, mask: Array, limit: int, removed: Array, total: Array, kept: Array
) -> None:
    """Every thread settles a word's boxes alike, and then they share out the later words."""
    count = total[0]
    for word in range(top // WORD, (top + len(mask) + WORD - 1) // WORD):
        first, gone, survivors = word * WORD, removed[word], 0
        length = min(WORD, order.size - first)
        for bit in range(length):
            if count < limit and not gone >> bit & 1:
                gone |= mask[first - top + bit, word]
                survivors |= 1 << bit
                count += 1
        for bit in thread_range(length):
            kept[order[first + bit]] = survivors >> bit & 1
        for later in thread_range(removed.size - word - 1):
            gone = removed[word + 1 + later]
            for bit in range(length):
                if survivors >> bit & 1:
                    gone |= mask[first - top + bit, word + 1 + later]
            removed[word + 1 + later] = gone
        cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        total[0] = count


def suppress(
    boxes: Array, order: Array, classes: Array | None, threshold: float, limit: int, kept: Array
) -> None:
    words = -(-order.size // WORD)
    rows = max(ROUND_PAIRS // (max(order.size, 1) * WORD), 1) * WORD
    band, state = empty((min(rows, order.size), words), order), empty((words + 1,), order)
    fill(state, 0)
    removed, total = state[:words], state[words:]
    for top in range(0, order.size, rows):
        if top:
            host(total)
        mask = band[: order.size - top]
        launch_flat(_overlap_bits, mask.size, boxes, order, classes, threshold, top, mask)
        launch_blocks(_sweep, 1, order, top, mask, limit, removed, total, kept)
