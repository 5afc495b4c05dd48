"""Where the direct convolution finds its weights, a tile of `TILE_ROWS` filters at a time."""

from typing import NamedTuple

import numpy as np

from ..._algorithms.gemm.tile import TILE_ROWS
from ..._lang import Array, Flat, inline, view_as
from ..._runtime import ceil_div, kernel
from .geometry import Sweep, Window


class Filters(NamedTuple):
    """The weights, and the steps between them. Tiles are ``TILE_ROWS`` filters' weights apart."""

    values: Flat
    group: int
    filter: int
    channel: int
    tap: int


@inline
def as_given(window: Window, weight: Array) -> Filters:
    """A convolution's own weights: each filter is one run."""
    area, values = weight.shape[2] * weight.shape[3], view_as(weight, (weight.size,))
    return Filters(values, weight.size // window.groups, weight.shape[1] * area, area, 1)


@inline
def from_filter(filters: Filters, group: int, skipped: int) -> Filters:
    """The filters of one `group`, less its first `skipped` weights."""
    values, size, row, channel, tap = filters
    return Filters(values[group * size + skipped :], size, row, channel, tap)


@inline
def transposed_size(weight: Array) -> int:
    """The elements of scratch that `transposed_filters` needs."""
    inputs, outputs, height, width = weight.shape
    return inputs * ceil_div(outputs, TILE_ROWS) * TILE_ROWS * height * width


@kernel
def _transpose(lo: int, hi: int, weight: Array, tiles: Array) -> None:
    _, count, area, inputs, _ = tiles.shape
    for item in range(lo, hi):
        group, tile = divmod(item, count)
        top, target = tile * TILE_ROWS, tiles[group, tile]
        for c in range(inputs):
            source = weight[group * inputs + c]
            for i in range(min(TILE_ROWS, len(source) - top)):
                for tap in range(area):
                    target[tap, c, i] = source[np.uint64(top + i), tap]


@inline
def transposed_filters(window: Window, weight: Array, buffer: Flat) -> Filters:
    """A transposed convolution's weights, copied so that each tap of a tile is one run.

    In place, a filter's channels are so far apart that they fall on a few of the caches' sets.
    """
    channels, outputs, height, width = weight.shape
    inputs, count, area = channels // window.groups, ceil_div(outputs, TILE_ROWS), height * width
    tiles = view_as(buffer, (window.groups, count, area, inputs, TILE_ROWS))
    source = view_as(weight, (channels, outputs, area))
    _transpose.over(window.groups * count, 8 * inputs * area * TILE_ROWS, source, tiles)
    return Filters(buffer, buffer.size // window.groups, 1, TILE_ROWS, inputs * TILE_ROWS)


@inline
def list_weights(
    filters: Filters, width: int, down: Sweep, across: Sweep, channels: int, steps: Array
) -> None:
    """Write where the weights lie that meet the entries of `list_taps`, in a window of this `width`."""
    for u in range(down.taps):
        for v in range(across.taps):
            tap = (down.first_tap + u * down.tap_step) * width + across.first_tap + v * across.tap_step
            for c in range(channels):
                steps[(c * down.taps + u) * across.taps + v] = c * filters.channel + tap * filters.tap
