"""Resampling between a mask and a box's map, for both devices. Positions are float64."""

from numba import types

from ..._lang import Array, Number, floor, formula, inline, larger, like, select, smaller, wide
from .._shared.boxes import locate, mix


@formula
def set_bits(word: Number) -> Number:
    """The population count, spelt so that LLVM uses the machine's own where it has one."""
    word = word.view(types.uint64)
    word -= word >> 1 & 0x5555555555555555
    word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333)
    return ((word + (word >> 4) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56).view(types.int64)


@formula
def share(common: Number, union: Number, model: Number) -> Number:
    return select(union > 0, like(common, model) / like(union, model), 0.0)


@formula
def cell_centre(low: Number, high: Number, i: Number, cells: Number) -> Number:
    """The centre of a box's cell, in the pixels of the image."""
    return wide(low) - 0.5 + (wide(i) + 0.5) * ((wide(high) - wide(low)) / cells)


@formula
def pixel_centre(low: Number, high: Number, pixel: Number, cells: Number) -> Number:
    """The centre of a pixel, in the cells of a box."""
    return (wide(pixel) + 0.5 - wide(low)) * (cells / (wide(high) - wide(low))) - 0.5


@formula
def covered(low: Number, high: Number, length: Number) -> tuple[Number, Number]:
    """The range of pixels whose centres lie in ``[low, high)``."""
    return tuple(like(smaller(larger(-floor(0.5 - wide(end)), 0.0), length), length) for end in (low, high))


@formula
def _between(a: Number, b: Number, part: Number) -> Number:
    """Interpolate linearly. It is exact if ``a == b``, so a flat map stays on its side of a threshold."""
    return select(a == b, a, mix(a, b, part))


@inline
def _bilinear(plane: Array, y: float, x: float) -> float:
    (top, down), (left, across) = locate(y, plane.shape[0]), locate(x, plane.shape[1])
    bottom, right = top + (down > 0), left + (across > 0)
    upper = _between(wide(plane[top, left]), wide(plane[top, right]), across)
    return _between(upper, _between(wide(plane[bottom, left]), wide(plane[bottom, right]), across), down)


@inline
def cropped(masks: Array, boxes: Array, matches: Array | None, maps: Array, r: int, i: int, j: int) -> float:
    mask = masks[r if matches is None else matches[r]]
    y = cell_centre(boxes[r, 1], boxes[r, 3], i, maps.shape[1])
    x = cell_centre(boxes[r, 0], boxes[r, 2], j, maps.shape[2])
    if mask.size and -1 <= y <= mask.shape[0] and -1 <= x <= mask.shape[1]:
        return _bilinear(mask, y, x)
    return 0.0


@formula
def _reaches(value: Number, threshold: Number, model: Number) -> Number:
    """``value >= threshold`` in the dtype of `model`, so that a float32 0.7 reaches a threshold of 0.7."""
    return like(value, model) >= like(threshold, model)


@inline
def pasted(probs: Array, boxes: Array, threshold: float, r: int, row: int, column: int) -> bool:
    """Whether a pixel that box `r` covers is set."""
    y = pixel_centre(boxes[r, 1], boxes[r, 3], row, probs.shape[1])
    x = pixel_centre(boxes[r, 0], boxes[r, 2], column, probs.shape[2])
    return _reaches(_bilinear(probs[r], y, x), threshold, probs)
