"""Masks on the CPU, read as bytes."""

import numpy as np

from ..._lang import Array, broadcast, inline, lanes, scratch, select, within
from ..._runtime import items_per_slice, kernel
from .formulas import covered, cropped, pasted, set_bits, share


@kernel
def _bound(lo: int, hi: int, masks: Array, boxes: Array) -> None:
    _, height, width = masks.shape
    columns = scratch(width, masks)
    for n in range(lo, hi):
        for j in lanes(width):
            columns[j] = 0
        top = bottom = left = right = 0
        for row in range(height):
            # A plain loop, which LLVM runs on whole registers of bytes. A span would fill a quarter.
            pixels, seen = masks[n, row], np.uint8(0)
            for column in range(width):
                seen = np.uint8(seen | pixels[column])
            if seen:
                top, bottom = top if bottom else row, row + 1
                for column in range(width):
                    columns[column] |= pixels[column]
        for column in range(width):
            if columns[column]:
                left, right = left if right else column, column + 1
        boxes[n, 0], boxes[n, 1], boxes[n, 2], boxes[n, 3] = left, top, right, bottom


@kernel
def _pack(lo: int, hi: int, masks: Array, packed: Array) -> None:
    """Pack masks into bits. Bit `k` of each byte comes from the mask's `k`-th eighth, which vectorises."""
    pixels, eighth = masks.shape[1], packed.shape[1]
    for n in range(lo, hi):
        for j in lanes(eighth):
            bits = broadcast(np.uint8(0))
            for k in range(8):
                bits = select(masks[n, within(j + k * eighth, 0, pixels)], bits | (1 << k), bits)
            packed[n, j] = bits


@kernel
def _iou_pairs(lo: int, hi: int, start: int, a: Array, b: Array, overlaps: Array) -> None:
    for pair in range(start + lo, start + hi):
        i, j = pair // b.shape[0], pair % b.shape[0]
        first, second, common, union = a[i], b[j], 0, 0
        for word in range(a.shape[1]):
            common += set_bits(first[word] & second[word])
            union += set_bits(first[word] | second[word])
        overlaps[i, j] = share(common, union, overlaps)


@kernel
def _crop(lo: int, hi: int, masks: Array, boxes: Array, matches: Array | None, maps: Array) -> None:
    for r in range(lo, hi):
        for i in range(maps.shape[1]):
            for j in range(maps.shape[2]):
                maps[r, i, j] = cropped(masks, boxes, matches, maps, r, i, j)


@kernel
def _paste(lo: int, hi: int, probs: Array, boxes: Array, threshold: float, masks: Array) -> None:
    _, height, width = masks.shape
    for line in range(lo, hi):
        r, row = line // height, line % height
        for j in lanes(width):
            masks[r, row, j] = False
        top, bottom = covered(boxes[r, 1], boxes[r, 3], height)
        if top <= row < bottom:
            left, right = covered(boxes[r, 0], boxes[r, 2], width)
            for column in range(left, right):
                masks[r, row, column] = pasted(probs, boxes, threshold, r, row, column)


@inline
def bound(masks: Array, boxes: Array) -> None:
    _bound.over(masks.shape[0], masks.shape[1] * masks.shape[2] // 4 + 16, masks.view(np.uint8), boxes)


@inline
def pack(masks: Array, words: Array) -> None:
    _pack.over(masks.shape[0], masks.shape[1], masks, words.view(np.uint8))


@inline
def pairwise_iou(a: Array, b: Array, overlaps: Array) -> None:
    cost = 8 * a.shape[1] + 32
    step = items_per_slice(cost)
    for start in range(0, overlaps.size, step):
        _iou_pairs.over(min(step, overlaps.size - start), cost, start, a, b, overlaps)


@inline
def crop(masks: Array, boxes: Array, matches: Array | None, maps: Array) -> None:
    _crop.over(maps.shape[0], 64 * maps.shape[1] * maps.shape[2], masks, boxes, matches, maps)


@inline
def paste(probs: Array, boxes: Array, threshold: float, masks: Array) -> None:
    _paste.over(masks.shape[0] * masks.shape[1], 8 * masks.shape[2], probs, boxes, threshold, masks)
