"""Suppression on a GPU: a band of the bitmask of all pairs, then a relay of warps along its words."""

from ..._lang import Array, Number, formula
from ..._runtime import empty, host, zeros
from ..._runtime.cuda import (
    cuda,
    divide,
    grid_range,
    lane_id,
    lane_range,
    launch_flat,
    launch_warps,
    new_relay,
    signal,
    wait,
    warp_range,
    warp_reducer,
    warp_turn,
)
from .._shared.boxes import box_at
from .items import suppresses

WORD = 64
ROUND_PAIRS = 1 << 30
"""The bits in a band. The host waits between bands, so that it can act on Ctrl-C."""


@cuda.jit
def _overlap_bits(
    boxes: Array, order: Array, classes: Array | None, threshold: float, top: int, mask: Array
) -> None:
    """Bit `q` of column ``p - top``: whether the box at position `p` would suppress the later one at `q`."""
    for item in grid_range(mask.size):
        word, column = divide(item, mask.shape[1])  # so a warp reads one other box at a time
        p, bits = top + column, 0
        box = box_at(boxes, order[p])
        for q in range(max(word * WORD, p + 1), min((word + 1) * WORD, order.size)):
            if classes is not None and classes[order[q]] != classes[order[p]]:
                break
            if suppresses(box, box_at(boxes, order[q]), threshold):
                bits |= 1 << (q - word * WORD)
        mask[word, column] = bits


@formula
def _either(a: Number, b: Number) -> Number:
    return a | b


_warp_or = warp_reducer(_either)


@cuda.jit
def _sweep(order: Array, top: int, mask: Array, limit: int, relay: Array, state: Array, kept: Array) -> None:
    """A warp for each word, which applies the survivors of each earlier one as soon as they are known.

    `state` has each word's removed boxes, and the count of survivors up to its end.
    """
    (removed, counts), first, settled = (state[0], state[1]), top // WORD, (mask.shape[1] + WORD - 1) // WORD
    for item in warp_range(removed.size - first):
        own = warp_turn(relay, item)
        word, bits, gone = first + own, mask[first + own], removed[first + own]
        for earlier in range(min(own, settled)):
            if lane_id() == 0:
                wait(relay, earlier, 1)
            cuda.syncwarp()
            for bit in lane_range(WORD):
                gone |= 0 if removed[first + earlier] >> bit & 1 else bits[earlier * WORD + bit]
        gone, length = _warp_or(gone), min(WORD, order.size - word * WORD) if own < settled else 0
        count = counts[word - 1] if word and length else 0
        for bit in range(length):
            suppressed = bits[own * WORD + bit]
            survives = count < limit and not gone >> bit & 1
            gone, count = gone | (suppressed if survives else 1 << bit), count + survives
        if lane_id() == 0:
            removed[word], counts[word] = gone, count
            signal(relay, own)
        for bit in lane_range(length):
            kept[order[word * WORD + bit]] = not gone >> bit & 1


def suppress(
    boxes: Array, order: Array, classes: Array | None, threshold: float, limit: int, kept: Array
) -> None:
    words = -(-order.size // WORD)
    rows = max(ROUND_PAIRS // (max(order.size, 1) * WORD), 1) * WORD
    band, state = empty((words, min(rows, order.size)), order), zeros((2, words), order)
    for top in range(0, order.size, rows):
        if top:
            host(state[1, :1])
        mask, left = band[:, : order.size - top], words - top // WORD
        launch_flat(_overlap_bits, mask.size, boxes, order, classes, threshold, top, mask)
        launch_warps(_sweep, left, order, top, mask, limit, new_relay(left, order), state, kept)
