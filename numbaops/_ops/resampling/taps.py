"""Resizing as a separable map."""

import math
from typing import NamedTuple

import numpy as np

from ..._dispatch.front import Array, inline
from ..._lang import compiled
from .._shared.separable import Taps, blank_table, even_means, finished_taps

NEAREST, NEAREST_EXACT, AREA, LINEAR, CUBIC = range(5)


class Filter(NamedTuple):
    kind: int
    align_corners: bool
    antialias: bool


@compiled
def _fill_nearest(size: int, step: float, centre: float, bounds: Array, weights: Array) -> None:
    outputs = bounds.shape[1]
    # PyTorch's rounding decides which pixel is taken.
    ratio = np.float32(step) if step else np.float32(size) / np.float32(outputs)
    for o in range(outputs):
        bounds[0, o] = min(int(np.float32(o + centre) * ratio), size - 1)
        bounds[1, o], weights[0, o] = bounds[0, o] + 1, 1.0


@compiled
def _fill_linear(size: int, align_corners: bool, bounds: Array, weights: Array) -> None:
    """Positions are exact fractions. One that falls on a pixel reads no other, which might be infinite."""
    outputs = bounds.shape[1]
    denominator = max(outputs - 1, 1) if align_corners else 2 * outputs
    for o in range(outputs):
        numerator = o * (size - 1) if align_corners else (2 * o + 1) * size - outputs
        left, rest = divmod(min(max(numerator, 0), (size - 1) * denominator), denominator)
        bounds[0, o], bounds[1, o] = left, left + (2 if rest else 1)
        weights[0, o], weights[1, o] = (denominator - rest) / denominator, rest / denominator


@inline
def _response(distance: float, filter: Filter) -> float:
    """A tent, or Keys's cubic: with the slope -1/2 at 1 where it antialiases, as in Pillow, and else -3/4."""
    d, a = abs(distance), -0.5 if filter.antialias else -0.75
    if filter.kind == LINEAR:
        return max(1 - d, 0.0)
    return ((a + 2) * d - (a + 3)) * d * d + 1 if d < 1 else a * (d - 1) * (d - 2) ** 2 if d < 2 else 0.0


@inline
def _reach(filter: Filter, step: float) -> tuple[float, float]:
    """How far the filter is stretched, and how many pixels it then extends to either side."""
    stretch = max(step, 1.0) if filter.antialias else 1.0
    return stretch, stretch * (2 if filter.kind == CUBIC else 1)


@compiled
def _fill_filtered(size: int, step: float, filter: Filter, bounds: Array, weights: Array) -> None:
    """Beyond the edges an antialiasing filter is cut off, and any other repeats the last pixel."""
    stretch, reach = _reach(filter, step)
    for o in range(bounds.shape[1]):
        centre = o * step if filter.align_corners and not filter.antialias else (o + 0.5) * step - 0.5
        first, last, total = math.floor(centre - reach) + 1, math.floor(centre + reach), 0.0
        bounds[0, o], bounds[1, o] = min(max(first, 0), size - 1), min(max(last, 0), size - 1) + 1
        for k in range(len(weights)):
            weights[k, o] = 0.0
        for pixel in range(first, last + 1):
            if 0 <= pixel < size or not filter.antialias:
                weight = _response((pixel - centre) / stretch, filter)
                weights[min(max(pixel, 0), size - 1) - bounds[0, o], o] += weight
                total += weight
        for k in range(len(weights)):
            weights[k, o] /= total


@inline(memoize=True)
def resize_taps(size: int, outputs: int, factor: float, filter: Filter, transposed: bool) -> Taps:
    """For one axis. A `factor` of 0 means that of the sizes."""
    if filter.kind == AREA or (size == outputs and (factor == 0 or filter.kind in (NEAREST, LINEAR))):
        return even_means(size, outputs, transposed)
    step = 1 / factor if factor else 0.0
    if filter.kind < AREA:
        table = blank_table(outputs, 1)
        step = 0.0 if filter.kind == NEAREST and outputs == 2 * size else step
        _fill_nearest(size, step, 0.5 * (filter.kind == NEAREST_EXACT), table[0], table[1])
    elif filter.kind == LINEAR and not filter.antialias and (filter.align_corners or not factor):
        table = blank_table(outputs, 2)
        _fill_linear(size, filter.align_corners, table[0], table[1])
    else:
        aligned = (size - 1) / (outputs - 1) if outputs > 1 else 0.0
        step = aligned if filter.align_corners else step if factor else size / outputs
        table = blank_table(outputs, min(int(2 * _reach(filter, step)[1]) + 2, size))
        _fill_filtered(size, step, filter, table[0], table[1])
    return finished_taps(table, size, transposed)
