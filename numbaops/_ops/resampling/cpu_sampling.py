"""Sampling on the CPU. Images are ``(N, C, H * W)``, and a grid is ``(N, 2 * points)``.

With enough channels and points, a block of channels is transposed so that each pixel is one
vector, and sampling needs no gathers or scatters. Otherwise each lane takes a point.
"""

from typing import Any

import numpy as np

from ..._algorithms.reduce import sum_axis
from ..._compiler.tuples import each
from ..._lang import (
    LANES,
    Array,
    Formula,
    Number,
    Span,
    compiled,
    deinterleave,
    gather,
    inline,
    interleave,
    lane_sum,
    lane_totals,
    lanes,
    scratch,
    span,
    specialized,
    store_vectors,
    transpose_square,
    vector_sum,
)
from ..._runtime import ceil_div, empty, kernel
from .formulas import TAPS, Frame, Numbers, footprint, interpolated, pixel_weights, slopes


@inline
def _pair_spans(start: int, pairs: Array) -> tuple[Span, Span]:
    """Where a vector of points from `start` lies in one image's grid."""
    left = pairs.size - 2 * start
    return span(2 * start, left), span(2 * start + LANES, left - LANES)


@inline
def _located(locate: Formula, pairs: Array, start: int, frame: Frame) -> tuple[Numbers, Numbers]:
    """The `footprint` of a vector of points."""
    low, high = _pair_spans(start, pairs)
    u, v = deinterleave(pairs[low], pairs[high])
    return locate(u, v, frame)


@inline
def _note(located: tuple[Numbers, Numbers], positions: Array, factors: Array) -> None:
    """Set a footprint down for reading by point: its k-th numbers start at ``k * LANES``."""
    store_vectors(positions, span(0, LANES), LANES, located[0])
    store_vectors(factors, span(0, LANES), LANES, located[1])


@inline
def _noted(k: int, notes: Array, p: int) -> Number:
    return notes[np.uint64(k * LANES + p)]


@inline
def _gathered(at: Number, plane: Array) -> Number:
    return gather(plane, at, at < plane.size)


@inline
def _channels_at(position: int, pixels: Array) -> Number:
    return pixels[position, span(0, LANES)]


@compiled
def _transpose(source: Array, row: int, column: int, target: Array, top: int, left: int) -> None:
    transpose_square(source, row, column, target, top, left)


@inline
def _to_pixels(image: Array, first_channel: int, pixels: Array) -> None:
    """One vector of channels per pixel, and then zeros for those that lie outside."""
    for start in range(0, len(pixels), LANES):
        _transpose(image, first_channel, start, pixels, start, 0)


def _forms(mode: str, padding: str) -> tuple[Formula, tuple[int, ...], tuple[int, ...]]:
    """The `footprint`, and the numbers of its pixels and of its factors."""
    return footprint(mode, padding), tuple(range(TAPS[mode] ** 2)), tuple(range(4 * TAPS[mode]))


@specialized
def _by_points(mode: str, padding: str) -> Any:
    locate = footprint(mode, padding)

    @kernel
    def sample_points(lo: int, hi: int, frame: Frame, x: Array, grid: Array, y: Array) -> None:
        _, channels, points = y.shape
        for item in range(lo, hi):
            n, start = divmod(item * LANES, ceil_div(points, LANES) * LANES)
            at, factors = _located(locate, grid[n], start, frame)
            for c in range(channels):
                y[n, c, span(start, points - start)] = interpolated(each(_gathered, (at,), x[n, c]), factors)

    return sample_points


@specialized
def _grid_gradient(mode: str, padding: str) -> Any:
    locate = footprint(mode, padding)

    @kernel
    def grid_gradient(
        lo: int, hi: int, frame: Frame, grad: Array, x: Array, grid: Array, dgrid: Array
    ) -> None:
        _, channels, points = grad.shape
        for item in range(lo, hi):
            n, start = divmod(item * LANES, ceil_div(points, LANES) * LANES)
            at, factors = _located(locate, grid[n], start, frame)
            du, dv = vector_sum(x), vector_sum(x)
            for c in range(channels):
                g, by = (
                    grad[n, c, span(start, points - start)],
                    slopes(each(_gathered, (at,), x[n, c]), factors),
                )
                du += g * by[0]
                dv += g * by[1]
            low, high = _pair_spans(start, grid[n])
            dgrid[n, low], dgrid[n, high] = interleave(lane_totals(du), lane_totals(dv))

    return grid_gradient


@specialized
def _image_gradient(mode: str, padding: str) -> Any:
    locate, count = footprint(mode, padding), TAPS[mode] ** 2

    @kernel
    def image_gradient(lo: int, hi: int, frame: Frame, grad: Array, grid: Array, dx: Array) -> None:
        _, channels, points = grad.shape
        positions, weights = scratch(count * LANES, np.uint32), scratch(count * LANES, dx)
        for item in range(lo, hi):
            n, c = divmod(item, channels)
            plane = dx[n, c]
            for j in lanes(plane.size):
                plane[j] = 0.0
            for start in range(0, points, LANES):
                at, factors = _located(locate, grid[n], start, frame)
                _note((at, pixel_weights(factors)), positions, weights)
                for p in range(min(LANES, points - start)):
                    for k in range(count):
                        if np.int64(_noted(k, positions, p)) < plane.size:  # type: ignore[arg-type]
                            plane[_noted(k, positions, p)] += grad[n, c, start + p] * _noted(k, weights, p)

    return image_gradient


@specialized
def _by_channels(mode: str, padding: str) -> Any:
    locate, taps, terms = _forms(mode, padding)

    @kernel
    def sample_channels(lo: int, hi: int, frame: Frame, x: Array, grid: Array, y: Array) -> None:
        _, channels, points = y.shape
        positions, factors = scratch(len(taps) * LANES, np.uint32), scratch(len(terms) * LANES, x)
        pixels, tile = scratch((x.shape[2] + len(taps), LANES), x), scratch((LANES, LANES), x)
        for item in range(lo, hi):
            n, block = divmod(item, ceil_div(channels, LANES))
            _to_pixels(x[n], block * LANES, pixels)
            for start in range(0, points, LANES):
                _note(_located(locate, grid[n], start, frame), positions, factors)
                for p in range(LANES):
                    values = each(_channels_at, (each(_noted, (taps,), positions, p),), pixels)
                    tile[p, span(0, LANES)] = interpolated(values, each(_noted, (terms,), factors, p))
                _transpose(tile, 0, 0, y[n], block * LANES, start)

    return sample_channels


@inline
def _add_share(position: int, weight: Number, g: Number, dpixels: Array) -> None:
    dpixels[position, span(0, LANES)] += g * weight


@specialized
def _channels_gradients(mode: str, padding: str) -> Any:
    locate, taps, terms = _forms(mode, padding)

    @kernel
    def channels_gradients(
        lo: int, hi: int, frame: Frame, grad: Array, x: Array, grid: Array, dx: Array, partials: Array
    ) -> None:
        """`partials` gets each block of channels' share of the grid's gradient."""
        (_, channels, points), area, j = grad.shape, x.shape[2], span(0, LANES)
        positions, factors = scratch(len(taps) * LANES, np.uint32), scratch(len(terms) * LANES, x)
        pixels, dpixels = scratch((area + len(taps), LANES), x), scratch((area + len(taps), LANES), x)
        tile = scratch((LANES, LANES), x)
        for item in range(lo, hi):
            n, block = divmod(item, ceil_div(channels, LANES))
            _to_pixels(x[n], block * LANES, pixels)
            for pixel in range(len(dpixels)):
                dpixels[pixel, j] = 0.0
            for start in range(0, points, LANES):
                _note(_located(locate, grid[n], start, frame), positions, factors)
                _transpose(grad[n], block * LANES, start, tile, 0, 0)
                for p in range(min(LANES, points - start)):
                    g, at, own = (
                        tile[p, j],
                        each(_noted, (taps,), positions, p),
                        each(_noted, (terms,), factors, p),
                    )
                    by_u, by_v = slopes(each(_channels_at, (at,), pixels), own)
                    partials[n, block, 2 * (start + p)] = lane_sum(g * by_u)
                    partials[n, block, 2 * (start + p) + 1] = lane_sum(g * by_v)
                    each(_add_share, (at, pixel_weights(own)), g, dpixels)
            for start in range(0, area, LANES):
                _transpose(dpixels, start, 0, dx[n], block * LANES, start)

    return channels_gradients


@inline
def _worth_transposing(x: Array, points: int) -> bool:
    return x.shape[1] >= LANES // 2 and 4 * points >= x.shape[2]


@inline
def sample(mode: str, padding: str, frame: Frame, x: Array, grid: Array, y: Array) -> None:
    batch, channels, points = y.shape
    if _worth_transposing(x, points):
        cost = LANES * (2 * x.shape[2] + 6 * points)
        _by_channels(mode, padding).over(batch * ceil_div(channels, LANES), cost, frame, x, grid, y)
    else:
        cost = 20 * LANES * (channels + 1)
        _by_points(mode, padding).over(batch * ceil_div(points, LANES), cost, frame, x, grid, y)


@inline
def sample_backward(
    mode: str, padding: str, frame: Frame, grad: Array, x: Array, grid: Array, dx: Array, dgrid: Array
) -> None:
    batch, channels, points = grad.shape
    if _worth_transposing(x, points):
        blocks, cost = ceil_div(channels, LANES), LANES * (4 * x.shape[2] + 12 * points)
        partials = empty((batch, blocks, 2 * points), x)
        _channels_gradients(mode, padding).over(batch * blocks, cost, frame, grad, x, grid, dx, partials)
        sum_axis(partials, dgrid)
    else:
        cost = 20 * LANES * (channels + 1)
        _grid_gradient(mode, padding).over(batch * ceil_div(points, LANES), cost, frame, grad, x, grid, dgrid)
        _image_gradient(mode, padding).over(batch * channels, x.shape[2] + 40 * points, frame, grad, grid, dx)
