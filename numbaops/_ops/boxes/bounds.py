"""Boxes against the edges of an image."""

import numpy as np

from ..._algorithms.items import each
from ..._dispatch.front import (
    Array,
    Floats,
    Mask,
    Out,
    Pair,
    backward_of,
    check_shape,
    op,
    result,
)
from .._shared.boxes import check_boxes, check_size
from . import items
from .checks import box_rows, check_per_class

__all__ = ["boxes_inside", "clip_boxes", "clip_boxes_backward"]


@op
def clip_boxes(boxes: Floats, size: Pair, *, out: Out = None) -> Array:
    """Cut ``(R, 4)`` or ``(R, C, 4)`` boxes to an image of ``size = (height, width)``.

    ::

        x = clip(x, 0, width),  y = clip(y, 0, height)

    Infinite coordinates are cut like any other, and NaN stays.

    Examples
    --------
    >>> clip_boxes([[-1, 2, 30, 30]], (10, 20))
    array([[ 0.,  2., 20., 10.]])
    """
    check_per_class("boxes", boxes)
    check_size("size", size)
    cut = result(out, boxes.shape, boxes)
    each(items.clip, boxes.size // 4, 16, (box_rows(boxes), size, box_rows(cut)))
    return cut


@backward_of(clip_boxes, "boxes")
def clip_boxes_backward(grad: Floats, boxes: Floats, size: Pair, *, out: Out = None) -> Array:
    """The gradient of `clip_boxes`: `grad` where a coordinate is in the image or on its border, else 0."""
    check_per_class("boxes", boxes)
    check_size("size", size)
    check_shape("grad", grad, boxes.shape)
    dboxes = result(out, boxes.shape, boxes)
    each(items.clip_gradient, boxes.size // 4, 16, (box_rows(grad), box_rows(boxes), size, box_rows(dboxes)))
    return dboxes


@op
def boxes_inside(boxes: Floats, size: Pair, *, out: Out = None) -> Mask:
    """Whether each box lies in an image of ``size = (height, width)``. It may touch the border.

    Examples
    --------
    >>> boxes_inside([[0, 0, 20, 10], [0, 0, 10, 20]], (10, 20))
    array([ True, False])
    """
    check_boxes("boxes", boxes)
    check_size("size", size)
    inside = result(out, (boxes.shape[0],), boxes, np.bool_)
    each(items.mark_inside, boxes.shape[0], 16, (boxes, size, inside))
    return inside
