"""Normalised coordinates, and interpolation between the pixels around a point, on both devices.

A point reads K *taps* along each axis: 1, 2 or 4. Tuples of its K² pixels are in row-major order.
"""

import functools
import operator
from collections.abc import Iterable
from typing import NamedTuple

from numba import types

from ..._lang import Formula, Number, floor, formula, larger, like, maths, select, smaller, wide

TAPS = {"nearest": 1, "bilinear": 2, "bicubic": 4}

Numbers = tuple[Number, ...]


class Frame(NamedTuple):
    """The image that coordinates from -1 to 1 span: between its corner pixels' centres, if `aligned`."""

    height: int
    width: int
    aligned: bool


@formula
def _extent(size: Number, frame: Frame) -> Number:
    return select(frame.aligned, size - 1, size)


@formula
def coordinate(index: Number, size: Number, frame: Frame, model: Number) -> Number:
    """The coordinate of a pixel's centre, on an axis of this `size`, in the dtype of `model`."""
    return like(2 * index - (size - 1), model) / like(larger(_extent(size, frame), 1), model)


def _padded(position: Number, size: Number, frame: Frame, padding: str) -> tuple[Number, Number]:
    """Where the padding takes a float64 `position` from, and the slope of that: 1, -1 or 0."""
    slope, last = position.constant(1), wide(size - 1)
    if padding == "reflection":
        low, period = 0.5 * (last - wide(_extent(size, frame))), 2.0 * wide(_extent(size, frame))
        rest = position - low - period * maths.rint((position - low) / larger(period, 1.0))
        position, slope = low + abs(rest), select(rest < 0, -slope, slope)
    if padding != "zeros":
        slope = select((position <= 0) | (position >= last), 0.0, slope)
        position = smaller(last, larger(0.0, position))
    return position, slope


def _cubic(t: Number) -> tuple[Numbers, Numbers]:
    """Keys's weights with the slope -3/4 at 1, and their derivatives, at the fraction `t`."""
    a, s = -0.75, 1.0 - t
    inner, rise = (
        (lambda d: ((a + 2) * d - (a + 3)) * d * d + 1),
        (lambda d: (3 * (a + 2) * d - 2 * (a + 3)) * d),
    )
    weights = a * t * s * s, inner(t), inner(s), a * s * t * t
    return weights, (a * s * (s - 2 * t), rise(t), -rise(s), a * t * (2 * s - t))


def _taps(value: Number, size: Number, frame: Frame, count: int, padding: str) -> tuple[Numbers, ...]:
    """Along one axis: the pixels, their weights, and the slopes of those by the coordinate `value`."""
    # In float32 the position's integer part would take digits from its fraction.
    position = 0.5 * (wide(value) * wide(_extent(size, frame)) + wide(size - 1))
    turn = position.constant(1)
    if count < 4:
        position, turn = _padded(position, size, frame, padding)
    elif padding == "reflection":  # each tap is padded below, so only whole periods may go
        period = 2.0 * wide(larger(_extent(size, frame), 1))
        position -= period * maths.rint(position / period)
    reach = wide(size) + 3.0
    bounded = smaller(larger(position, -reach), reach)  # NaN too lands outside
    low = maths.rint(bounded) if count == 1 else floor(bounded)
    t = like(select(position != position, position, bounded - low), value)
    pixels = [low + (k - (count - 1) // 2) for k in range(count)]
    if count == 4:
        pixels = [select(t != t, -1.0, _padded(pixel, size, frame, padding)[0]) for pixel in pixels]
    one = t.constant(1)
    weights, slopes = (
        _cubic(t) if count == 4 else ((1.0 - t, t), (-one, one)) if count == 2 else ((one + 0 * t,), (t,))
    )
    gain = like(0.5 * turn * wide(_extent(size, frame)), value)
    return (
        tuple(pixel.astype(types.int32) for pixel in pixels),
        weights,
        tuple(gain * slope for slope in slopes),
    )


@functools.cache
def footprint(mode: str, padding: str) -> Formula:
    """The formula from a point ``(u, v)`` to the flat positions of its pixels, and its *factors*.

    Pixel k is at ``height * width + k`` if it lies outside. The 4 K factors are the weights across and down,
    and then their slopes.
    """
    count = TAPS[mode]

    @formula
    def locate(u: Number, v: Number, frame: Frame) -> tuple[Numbers, Numbers]:
        across, down = (
            _taps(u, frame.width, frame, count, padding),
            _taps(v, frame.height, frame, count, padding),
        )

        def position(k: int) -> Number:
            row, column = down[0][k // count], across[0][k % count]
            inside = (row >= 0) & (row < frame.height) & (column >= 0) & (column < frame.width)
            return select(inside, row * frame.width + column, frame.height * frame.width + k)

        return tuple(map(position, range(count**2))), across[1] + down[1] + across[2] + down[2]

    return locate


def _parts(numbers: Numbers, length: int) -> list[Numbers]:
    return [numbers[start : start + length] for start in range(0, len(numbers), length)]


def _dot(a: Iterable[Number], b: Iterable[Number]) -> Number:
    return functools.reduce(operator.add, map(operator.mul, a, b))


@formula
def pixel_weights(factors: Numbers) -> Numbers:
    across, down, _, _ = _parts(factors, len(factors) // 4)
    return tuple(b * a for b in down for a in across)


@formula
def interpolated(values: Numbers, factors: Numbers) -> Number:
    across, down, _, _ = _parts(factors, len(factors) // 4)
    return _dot((_dot(row, across) for row in _parts(values, len(across))), down)


@formula
def slopes(values: Numbers, factors: Numbers) -> tuple[Number, Number]:
    """The derivatives of `interpolated` by u and v. Slopes sum to 0, so they apply to differences."""
    across, down, by_u, by_v = _parts(factors, len(factors) // 4)
    if len(across) == 1:
        return values[0].constant(0), values[0].constant(0)

    def along(lines: Iterable[Numbers], own: Numbers, weights: Numbers) -> Number:
        return _dot((_dot((x - line[0] for x in line[1:]), own[1:]) for line in lines), weights)

    rows = _parts(values, len(across))
    return along(rows, by_u, down), along(zip(*rows), by_v, across)
