"""Normalised coordinates and bilinear interpolation, on both devices.

The four corners of a cell are always in the order top left, top right, bottom left, bottom right.
"""

from typing import NamedTuple

from numba import types

from ..._lang import Number, floor, formula, larger, like, select, smaller, wide

Corners = tuple[Number, ...]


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


@formula
def _locate(value: Number, size: Number, frame: Frame) -> tuple[Number, Number]:
    """In float32 the position's integer part would take digits from its fraction."""
    position = 0.5 * (wide(value) * wide(_extent(size, frame)) + wide(size - 1))
    bounded = smaller(larger(position, -2.0), wide(size))  # NaN too lands outside
    fraction = like(bounded - floor(bounded), value)
    return floor(bounded).astype(types.int32), select(value != value, value, fraction)


@formula
def cell_of(u: Number, v: Number, frame: Frame) -> tuple[Number, Number, tuple[Number, Number]]:
    """The top and left pixel of the cell that holds the point (u, v), and how far right and down it lies."""
    (left, right), (top, down) = _locate(u, frame.width, frame), _locate(v, frame.height, frame)
    return top, left, (right, down)


@formula
def corner_positions(top: Number, left: Number, frame: Frame) -> Corners:
    """Flat positions in a plane. Corner k of a cell is at ``height * width + k`` if it lies outside."""

    def position(k: int) -> Number:
        row, column = top + k // 2, left + k % 2
        inside = (row >= 0) & (row < frame.height) & (column >= 0) & (column < frame.width)
        return select(inside, row * frame.width + column, frame.height * frame.width + k)

    return tuple(map(position, range(4)))


@formula
def corner_weights(fractions: tuple[Number, Number]) -> Corners:
    right, down = fractions
    return (1.0 - right) * (1.0 - down), right * (1.0 - down), (1.0 - right) * down, right * down


@formula
def interpolated(values: Corners, weights: Corners) -> Number:
    return (values[0] * weights[0] + values[1] * weights[1]) + (
        values[2] * weights[2] + values[3] * weights[3]
    )


@formula
def slopes(values: Corners, fractions: tuple[Number, Number], frame: Frame) -> tuple[Number, Number]:
    """The derivatives of `interpolated` by the coordinates u and v."""
    (a, b, c, d), (right, down) = values, fractions
    per_u, per_v = (0.5 * like(_extent(size, frame), a) for size in (frame.width, frame.height))
    return per_u * ((b - a) * (1.0 - down) + (d - c) * down), per_v * (
        (c - a) * (1.0 - right) + (d - b) * right
    )
