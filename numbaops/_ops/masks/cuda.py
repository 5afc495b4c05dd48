"""Masks on a GPU."""

import numpy as np

from ..._lang import Array
from ..._runtime import empty
from ..._runtime.cuda import (
    block_max,
    block_min,
    block_range,
    cuda,
    divide,
    grid_range,
    lane_id,
    lane_range,
    launch_blocks,
    launch_flat,
    launch_warps,
    parts_to_fill,
    thread_range,
    unravel,
    warp_range,
    warp_sum,
)
from .formulas import covered, cropped, pasted, set_bits, share

FLOAT64_REASONS = dict.fromkeys(("_crop", "_paste"), "float32 keeps few digits of a position far from 0")


@cuda.jit
def _bound_bands(masks: Array, sides: Array) -> None:
    (count, height, width), bands = masks.shape, sides.shape[1]
    for item in block_range(count * bands):
        (n, band), left, top, right, bottom = divide(item, bands), width, height, 0, 0
        first = band * height // bands
        for pixel in thread_range(((band + 1) * height // bands - first) * width):
            row, column = divide(first * width + pixel, width)
            if masks[n, row, column]:
                left, top = min(left, column), min(top, row)
                right, bottom = max(right, column + 1), max(bottom, row + 1)
        found = block_min(left), block_min(top), block_max(right), block_max(bottom)
        for side in thread_range(4):
            sides[n, band, side] = found[side]


@cuda.jit
def _join_bands(sides: Array, boxes: Array) -> None:
    for item in grid_range(2 * len(boxes)):
        n, axis = divide(item, 2)
        low, high = sides[n, 0, axis], sides[n, 0, axis + 2]
        for band in range(1, sides.shape[1]):
            low, high = min(low, sides[n, band, axis]), max(high, sides[n, band, axis + 2])
        boxes[n, axis], boxes[n, axis + 2] = min(low, high), high


@cuda.jit
def _pack(masks: Array, words: Array) -> None:
    """Pack masks into bits. A word takes pixels that lie far apart, so that the reads are coalesced."""
    length = words.shape[1]
    for item in grid_range(words.size):
        n, word, bits = item // length, item % length, 0
        for pixel in range(word, masks.shape[1], length):
            bits = bits << 1 | masks[n, pixel]
        words[n, word] = bits


@cuda.jit
def _iou_pairs(a: Array, b: Array, overlaps: Array) -> None:
    for pair in warp_range(overlaps.size):
        i, j, common, union = pair // b.shape[0], pair % b.shape[0], 0, 0
        for word in lane_range(a.shape[1]):
            common += set_bits(a[i, word] & b[j, word])
            union += set_bits(a[i, word] | b[j, word])
        common, union = warp_sum(common), warp_sum(union)
        if lane_id() == 0:
            overlaps[i, j] = share(common, union, overlaps)


@cuda.jit
def _crop(masks: Array, boxes: Array, matches: Array | None, maps: Array) -> None:
    for item in grid_range(maps.size):
        r, i, j = unravel(item, maps.shape[1], maps.shape[2])
        maps[r, i, j] = cropped(masks, boxes, matches, maps, r, i, j)


@cuda.jit
def _paste(probs: Array, boxes: Array, threshold: float, masks: Array) -> None:
    for item in grid_range(masks.size):
        r, row, column = unravel(item, masks.shape[1], masks.shape[2])
        top, bottom = covered(boxes[r, 1], boxes[r, 3], masks.shape[1])
        left, right = covered(boxes[r, 0], boxes[r, 2], masks.shape[2])
        inside = top <= row < bottom and left <= column < right
        masks[r, row, column] = inside and pasted(probs, boxes, threshold, r, row, column)


def bound(masks: Array, boxes: Array) -> None:
    sides = empty((len(masks), parts_to_fill(len(masks)), 4), masks, np.int64)
    launch_blocks(_bound_bands, sides.size // 4, masks, sides)
    launch_flat(_join_bands, 2 * len(masks), sides, boxes)


def pack(masks: Array, words: Array) -> None:
    launch_flat(_pack, words.size, masks, words)


def pairwise_iou(a: Array, b: Array, overlaps: Array) -> None:
    launch_warps(_iou_pairs, overlaps.size, a, b, overlaps)


def crop(masks: Array, boxes: Array, matches: Array | None, maps: Array) -> None:
    launch_flat(_crop, maps.size, masks, boxes, matches, maps)


def paste(probs: Array, boxes: Array, threshold: float, masks: Array) -> None:
    launch_flat(_paste, masks.size, probs, boxes, threshold, masks)
