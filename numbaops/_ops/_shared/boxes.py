"""What the detection families share: checks of boxes, and formulas on ``(x0, y0, x1, y1)`` tuples."""

from numba import types

from ..._algorithms.items import first_where
from ..._compiler.errors import fail
from ..._lang import (
    Array,
    Number,
    exp,
    floor,
    formula,
    inline,
    is_finite,
    larger,
    log,
    maximum,
    minimum,
    rounded_product,
    select,
    smaller,
)
from ..._runtime import host
from .images import Size

Box = tuple[Number, ...]

LEAST_SIDE = 2.0**-23
"""Shorter sides are encoded as this, so that empty and inverted boxes give finite deltas."""


@inline
def box_at(boxes: Array, i: int) -> Box:
    """The last four columns of a row."""
    first = boxes.shape[1] - 4
    return boxes[i, first], boxes[i, first + 1], boxes[i, first + 2], boxes[i, first + 3]


@inline
def set_box(boxes: Array, i: int, box: Box) -> None:
    boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3] = box


@formula
def _all_finite(box: Box) -> Number:
    return is_finite(box[0]) & is_finite(box[1]) & is_finite(box[2]) & is_finite(box[3])


@inline
def _is_not_finite(i: int, boxes: Array) -> bool:
    return not _all_finite(box_at(boxes, i))


@inline
def check_finite(name: str, boxes: Array) -> None:
    """Reject a row whose last four columns are not all finite."""
    i = first_where(_is_not_finite, boxes.shape[0], (boxes,))
    if i < boxes.shape[0]:
        x0, y0, x1, y1 = box_at(host(boxes[i : i + 1]), 0)
        fail(ValueError, "{}[{}] is ({}, {}, {}, {}), but must be finite", name, i, x0, y0, x1, y1)


@inline
def check_box_shape(name: str, boxes: Array) -> None:
    if boxes.ndim != 2 or boxes.shape[-1] != 4:
        fail(ValueError, "{} must have shape (N, 4), not {}", name, boxes.shape)


@inline
def check_boxes(name: str, boxes: Array) -> None:
    """Reject anything but ``(N, 4)`` finite coordinates."""
    check_box_shape(name, boxes)
    check_finite(name, boxes)


@inline
def check_size(name: str, size: Size) -> None:
    """Unlike an image that is pooled, the one that boxes lie in may be empty."""
    if size[0] < 0 or size[1] < 0:
        fail(ValueError, "{} is {}, but must not be negative", name, size)


@formula
def area(box: Box) -> Number:
    """Like every product of `iou`, never fused: a pair has one IoU in every kernel and on every device."""
    return rounded_product(box[2] - box[0], box[3] - box[1])


@formula
def common_sides(a: Box, b: Box) -> tuple[Number, Number]:
    """The width and height of the intersection. One is negative if there is none."""
    return smaller(a[2], b[2]) - larger(a[0], b[0]), smaller(a[3], b[3]) - larger(a[1], b[1])


@formula
def iou(a: Box, b: Box) -> Number:
    width, height = common_sides(a, b)
    common = rounded_product(larger(width, 0.0), larger(height, 0.0))
    return select(common > 0, common / (area(a) + area(b) - common), 0.0)


@formula
def coded_sides(box: Box) -> tuple[Number, Number]:
    return larger(box[2] - box[0], LEAST_SIDE), larger(box[3] - box[1], LEAST_SIDE)


@formula
def encoded(anchor: Box, box: Box) -> Box:
    old, new = coded_sides(anchor), coded_sides(box)
    # Corners are subtracted first: centres far from the origin would cancel.
    shifts = [0.5 * ((box[k] - anchor[k]) + (box[k + 2] - anchor[k + 2])) / old[k] for k in (0, 1)]
    return *shifts, log(new[0] / old[0]), log(new[1] / old[1])


@formula
def decoded(anchor: Box, delta: Box) -> Box:
    sides = [anchor[k + 2] - anchor[k] for k in (0, 1)]
    x, y = (anchor[k] + (0.5 + delta[k]) * sides[k] for k in (0, 1))
    half_width, half_height = (0.5 * sides[k] * exp(delta[k + 2]) for k in (0, 1))
    return x - half_width, y - half_height, x + half_width, y + half_height


@formula
def clipped(box: Box, size: Size) -> Box:
    return tuple(minimum(maximum(box[k], 0.0), size[1 - k % 2]) for k in range(4))


@formula
def is_inside(box: Box, size: Size) -> Number:
    return (box[0] >= 0) & (box[1] >= 0) & (box[2] <= size[1]) & (box[3] <= size[0])


@formula
def locate(position: Number, length: Number) -> tuple[Number, Number]:
    """The pixel at or before `position`, and the share of the next one. The edges are repeated."""
    position = smaller(larger(position, 0.0), length - 1)
    return floor(position).astype(types.int64), position - floor(position)


@formula
def mix(a: Number, b: Number, share: Number) -> Number:
    """Linear interpolation. A `share` of 0 gives `a`, also where it is infinite."""
    return select(share > 0, (1.0 - share) * a + share * b, a)
