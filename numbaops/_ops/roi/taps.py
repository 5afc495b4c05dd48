"""Which pixels each bin of a RoI reads, for both devices.

Every RoI op is separable: a bin reads each pair of one of its row *taps* and one of its column
taps. So the geometry is worked out once per RoI and axis, whatever the number of channels. Only
what lies on the map is listed, which is why a huge RoI costs no more than one that covers the map.
"""

from typing import NamedTuple

import numpy as np

from ..._lang import (
    Array,
    Number,
    copysign,
    floor,
    formula,
    inline,
    larger,
    like,
    rounded_product,
    select,
    smaller,
    wide,
)
from .._shared.boxes import locate

# How a RoI is cut into bins.
ROUNDED, WINDOWS, SAMPLES = range(3)
# How a bin's taps become its value.
WEIGHTED_SUM, LARGEST_PIXEL, LARGEST_SAMPLE = range(3)

NO_WINNER = -1


class Binning(NamedTuple):
    cut: int
    largest: bool
    scale: float
    least_side: float
    sampling_ratio: int
    aligned: bool


class RoiLayout(NamedTuple):
    height: int
    width: int
    rows: int
    """The output's height."""
    columns: int
    groups: int
    """The side of the grid of position-sensitive channels; 1 for the plain ops."""
    pooling: int


class RoiTaps(NamedTuple):
    """Line ``2 k`` lists the rows of RoI ``k``, and line ``2 k + 1`` its columns."""

    starts: Array
    """Bin ``i`` has the taps from ``starts[line, i]`` up to ``starts[line, i + 1]``."""
    pixels: Array
    """These ascend within a bin."""
    weights: Array
    """For `LARGEST_SAMPLE` a tap is a sample, and this is the share of the next pixel in it."""


@formula
def _ceil(x: Number) -> Number:
    return -floor(-x)


@formula
def _on_map(first: Number, stop: Number, length: Number) -> tuple[Number, Number]:
    return tuple(like(smaller(larger(end, 0.0), length), length) for end in (first, stop))


@formula
def _rounded_window(
    low: Number, high: Number, scale: Number, i: Number, bins: Number, length: Number
) -> Number:
    """The range of pixels in bin `i` of `roi_pool`.

    It is computed in the data's dtype, as in torchvision, since rounding can move an edge by a whole pixel.
    """
    a, b = (copysign(floor(abs(wide(end * scale)) + 0.5), wide(end)) for end in (low, high))
    step = like(larger(b - a + 1.0, 1.0), low) / bins
    return _on_map(a + floor(step * i), a + _ceil(step * (i + 1)), length)


@formula
def _extent(low: Number, high: Number, binning: Binning, bins: Number) -> tuple[Number, Number]:
    """Where the first bin starts, and the side of a bin."""
    a, b = (rounded_product(end, binning.scale) - 0.5 * wide(binning.aligned) for end in (low, high))
    return a, select(binning.aligned, b - a, larger(b - a, binning.least_side)) / bins


@formula
def _window(start: Number, side: Number, i: Number, length: Number) -> tuple[Number, Number]:
    low, high = start + rounded_product(side, i), start + rounded_product(side, i + 1)
    return _on_map(floor(low), _ceil(high), length)


@formula
def _samples(start: Number, side: Number, i: Number, ratio: Number) -> tuple[Number, Number, Number]:
    """A bin's lower edge, its number of samples, and how many of them surely lie before the map."""
    edge = start + rounded_product(side, select(side < 0, i + 1, i))
    count = select(ratio > 0, wide(ratio), _ceil(side))
    return edge, count, larger(floor((-1.0 - edge) * (count / abs(side))) - 1.0, 0.0)


@inline
def _add_tap(taps: RoiTaps, line: int, first: int, end: int, pixel: int, weight: float) -> int:
    """Add `weight` to the bin's tap at `pixel`, or append a tap, and return the bin's new `end`.

    Samples come in ascending order, so only the last two taps can be at this pixel already.
    """
    for t in range(max(first, end - 2), end):
        if taps.pixels[line, t] == pixel:
            taps.weights[line, t] += weight
            return end
    taps.pixels[line, end], taps.weights[line, end] = pixel, weight
    return end + 1


@inline
def _list_samples(
    taps: RoiTaps, line: int, i: int, start: float, side: float, binning: Binning, length: int
) -> int:
    first = end = taps.starts[line, i]
    edge, count, skipped = _samples(start, side, i, binning.sampling_ratio)
    # Adaptive samples are more than half a pixel apart. The bounds hold even where rounding has eaten that.
    for s in range(max(binning.sampling_ratio, 2 * length + 8) if length else 0):
        position = edge + (skipped + s + 0.5) * abs(side) / count
        if not (skipped + s < count and position <= length and end + 2 <= taps.pixels.shape[1]):
            break
        if position < -1:
            continue
        pixel, share = locate(position, length)
        if binning.largest:
            taps.pixels[line, end], taps.weights[line, end] = pixel, share
            end += 1
        else:
            end = _add_tap(taps, line, first, end, pixel, (1 - share) / count)
            if share > 0:
                end = _add_tap(taps, line, first, end, pixel + 1, share / count)
    return end


@inline
def list_taps(line: int, rois: Array, binning: Binning, layout: RoiLayout, taps: RoiTaps) -> None:
    k, axis = line >> 1, line & 1
    length, bins = (layout.width, layout.columns) if axis else (layout.height, layout.rows)
    low, high = rois[k, 2 - axis], rois[k, 4 - axis]
    start, side = _extent(wide(low), wide(high), binning, bins)
    end = taps.starts[line, 0] = 0
    for i in range(bins):
        if binning.cut == SAMPLES:
            end = _list_samples(taps, line, i, start, side, binning, length)
        else:
            if binning.cut == ROUNDED:
                first, stop = _rounded_window(low, high, binning.scale, i, bins, length)
            else:
                first, stop = _window(start, side, i, length)
            for pixel in range(first, min(stop, first + taps.pixels.shape[1] - end)):
                taps.pixels[line, end], taps.weights[line, end] = pixel, 1 / (stop - first)
                end += 1
        taps.starts[line, i + 1] = end


@inline
def bins_of(group: int, groups: int, bins: int) -> range:
    """The bins `i` with ``i * groups // bins == group``."""
    return range((group * bins + groups - 1) // groups, ((group + 1) * bins + groups - 1) // groups)


@inline
def sample_at(taps: RoiTaps, line: int, t: int) -> tuple[Number, ...]:
    """The two pixels that a sample interpolates, and the weight of the second."""
    pixel, share = np.int64(taps.pixels[line, t]), taps.weights[line, t]
    return pixel, pixel + _is_positive(share), share


@inline
def winning_taps(taps: RoiTaps, k: int, i: int, j: int, winner: int) -> tuple[int, int]:
    """The row and column taps of the sample numbered `winner` in its bin; `NO_WINNER` if there is none."""
    top, left = taps.starts[2 * k, i], taps.starts[2 * k + 1, j]
    across = taps.starts[2 * k + 1, j + 1] - left
    if 0 <= winner < across * (taps.starts[2 * k, i + 1] - top):
        return top + winner // across, left + winner % across
    return NO_WINNER, NO_WINNER


@formula
def _is_positive(x: Number) -> Number:
    return x > 0
