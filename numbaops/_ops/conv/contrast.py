"""Finding the tiles whose range of magnitudes is too wide for Winograd's algorithm.

Its rounding error is relative to the largest value in a 6×6 patch. A fill value such as -9999
would therefore swamp neighbouring results whose 3×3 windows do not hold it.

A window's *peak* is the largest magnitude in it, over all channels. Windows have *high contrast* if
one peak is over `MOST_CONTRAST` times another. Whole images are screened while they are in the
cache, and tiles are examined only if one fails. Maxima and minima do not round, so the answers do
not depend on how the rows are shared among threads.
"""

import math

import numpy as np

from ..._algorithms.items import flagged
from ..._lang import (
    Array,
    Number,
    broadcast,
    compiled,
    formula,
    inline,
    lane_max,
    lane_min,
    lanes,
    larger,
    like,
    load_vectors,
    scratch,
    select,
    smaller,
    view_as,
)
from ..._runtime import Shape, empty, kernel
from .winograd_transforms import Tiling

MOST_CONTRAST = 128.0  # in float32, errors then stay below 1e-3 of the quietest results
TOGETHER = 8  # channels that are read side by side; Winograd's path has at least twice as many


@formula
def _largest_magnitude(values: tuple[Number, ...]) -> Number:
    level = [abs(value) for value in values]
    while len(level) > 1:
        level = [larger(a, b) for a, b in zip(level[::2], level[1::2])]
    return level[0]


@inline
def _peak_range(image: Array, top: int, bottom: int, pixels: Array, columns: Array) -> tuple[Number, Number]:
    """The lowest peak that is not 0, and the highest, of the windows centred on those rows."""
    channels, height, width = image.shape
    first, stop, source = max(top - 1, 0), min(bottom + 1, height), view_as(image, (image.size,))
    for j in lanes((bottom - top + 2) * width):
        pixels[j] = 0.0
    inside = pixels[(first - top + 1) * width :]
    for c in range(0, channels, TOGETHER):
        start = (min(c, channels - TOGETHER) * height + first) * width
        for j in lanes((stop - first) * width):
            values = load_vectors(source, j + start, height * width, TOGETHER)
            inside[j] = larger(_largest_magnitude(values), inside[j])

    for i in range(bottom - top):
        columns[i, 0] = columns[i, width + 1] = 0.0
        for j in lanes(width):
            above, middle, below = load_vectors(pixels, j + i * width, width, 3)
            columns[i, j + 1] = larger(larger(above, middle), below)
    low, high = broadcast(like(math.inf, image)), broadcast(like(0, image))
    for i in range(bottom - top):
        for j in lanes(width):
            peak = larger(larger(columns[i, j], columns[i, j + 1]), columns[i, j + 2])
            low, high = smaller(select(peak > 0, peak, math.inf), low), larger(peak, high)
    return lane_min(low), lane_max(high)


@compiled
def measure_peaks(images: Array, first: int, stop: int, ranges: Array) -> None:
    """Record the range of peaks in the strips from `first` to `stop`. `ranges` is ``(N, strips, 2)``.

    Strip ``i`` of an image stands for its rows from ``4 i``, and the last for all that remain.
    """
    (_, _, height, width), down = images.shape, ranges.shape[1]
    rows = 4 * min(stop - first, down) + 2
    pixels, columns = scratch((rows + 2) * width, images), scratch((rows, width + 2), images)
    while first < stop:
        n, row = divmod(first, down)
        end = min(down, row + stop - first)
        top, bottom = min(4 * row, height), height if end == down else min(4 * end, height)
        low, high = _peak_range(images[n], top, bottom, pixels, columns)
        for strip in range(row, end):
            ranges[n, strip, 0], ranges[n, strip, 1] = low, high
        first += end - row


@inline
def has_high_contrast(ranges: Array) -> bool:
    """Whether any image has high contrast, from what `measure_peaks` recorded."""
    for n in range(len(ranges)):
        low, high = ranges[n, 0, 0], ranges[n, 0, 1]
        for strip in range(ranges.shape[1]):
            low, high = min(low, ranges[n, strip, 0]), max(high, ranges[n, strip, 1])
        if high > MOST_CONTRAST * low:
            return True
    return False


@inline
def _window_peaks(image: Array, tiling: Tiling, pixels: Array, peaks: Array) -> Number:
    """Write the peak of each result's window, and return the lowest that is not 0."""
    (channels, height, width), low = image.shape, broadcast(like(math.inf, image))
    for i in range(len(pixels)):
        for j in lanes(pixels.shape[1]):
            pixels[i, j] = 0.0
    for c in range(channels):
        for i in range(min(height, len(pixels) - tiling.top)):
            row = pixels[i + tiling.top][tiling.left :]
            for j in lanes(min(width, row.size)):
                row[j] = larger(abs(image[c, i, j]), row[j])
    for i in range(len(peaks)):
        for j in lanes(pixels.shape[1]):
            pixels[i, j] = larger(larger(pixels[i, j], pixels[i + 1, j]), pixels[i + 2, j])
        for j in lanes(peaks.shape[1]):
            peaks[i, j] = peak = larger(larger(pixels[i, j], pixels[i, j + 1]), pixels[i, j + 2])
            low = smaller(select(peak > 0, peak, math.inf), low)
    return lane_min(low)


@kernel
def _flag_tiles(lo: int, hi: int, images: Array, tiling: Tiling, size: tuple[int, int], flags: Array) -> None:
    """A window of zeros counts as the image's quietest.

    A tile is compared with the windows just above and left of it too. The weight gradient needs that,
    to see a step between two tiles.
    """
    pixels, peaks = scratch((size[0] + 2, size[1] + 2), images), scratch(size, images)
    for n in range(lo, hi):
        quietest = _window_peaks(images[n], tiling, pixels, peaks)
        for tile in range(flags.shape[1]):
            top, left = tile // tiling.across * 4, tile % tiling.across * 4
            low = high = peaks[top, left]
            for i in range(max(top - 1, 0), min(top + 4, size[0])):
                for j in range(max(left - 1, 0), min(left + 4, size[1])):
                    low, high = min(low, peaks[i, j]), max(high, peaks[i, j])
            flags[n, tile] = high > MOST_CONTRAST * max(low, quietest)


@inline
def high_contrast_tiles(images: Array, tiling: Tiling, output: Shape) -> Array:
    """The numbers of the tiles of `output` that have high contrast, counted over the batch."""
    flags = empty((len(images), tiling.down * tiling.across), images, np.bool_)
    _flag_tiles.over(len(images), images.size // len(images), images, tiling, (output[2], output[3]), flags)
    return flagged(flags.reshape((flags.size,)))
