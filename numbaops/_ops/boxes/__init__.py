"""Boxes ``(x0, y0, x1, y1)``: their overlap, their coding against anchors, and anchors themselves."""

import numpy as np

from ..._algorithms.items import each
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Pair,
    backends,
    backward_of,
    check_shape,
    fail,
    inline,
    op,
    result,
    several,
)
from .._shared.boxes import check_boxes, check_size
from . import items
from .anchors import base_anchors, grid_anchors

__all__ = [
    "base_anchors",
    "box_decode",
    "box_decode_backward",
    "box_encode",
    "box_encode_backward",
    "box_iou",
    "box_iou_backward",
    "boxes_inside",
    "clip_boxes",
    "clip_boxes_backward",
    "grid_anchors",
]

device = backends(__name__)


@inline
def _rows(boxes: Array) -> Array:
    return boxes.reshape((boxes.size // 4, 4))


@inline
def _check_per_class(name: str, boxes: Array) -> None:
    if not 2 <= boxes.ndim <= 3 or boxes.shape[-1] != 4:
        fail(ValueError, "{} must have shape (R, 4) or (R, C, 4), not {}", name, boxes.shape)


@op
def box_iou(a: Floats, b: Floats, *, out: Out = None) -> Array:
    """The intersection over union of every pair: ``(N, 4), (M, 4) -> (N, M)``.

    ::

        iou = I / U,  I = area(a ∩ b),  U = area(a) + area(b) - I

    An empty or inverted box overlaps nothing.

    Examples
    --------
    >>> box_iou([[0, 0, 2, 2]], [[0, 0, 2, 1], [5, 5, 6, 6]])
    array([[0.5, 0. ]])
    """
    check_boxes("a", a)
    check_boxes("b", b)
    overlaps = result(out, (a.shape[0], b.shape[0]), a)
    device(a).pairwise_iou(a, b, overlaps)
    return overlaps


@backward_of(box_iou, "a", "b")
def box_iou_backward(grad: Floats, a: Floats, b: Floats, *, out: Out = None) -> tuple[Array, Array]:
    """The gradients of `box_iou`.

    Since ``dU = d area(a) - dI`` when `a` moves::

        d iou = ((1 + iou) dI - iou d area(a)) / U

    An edge moves ``I`` only if it is the inner one of the pair, and edges that coincide share that.
    """
    check_boxes("a", a)
    check_boxes("b", b)
    check_shape("grad", grad, (a.shape[0], b.shape[0]))
    out_a, out_b = several(out, 2)
    da, db = result(out_a, a.shape, a), result(out_b, b.shape, b)
    each(items.iou_gradient, a.shape[0], 32 * b.shape[0], (grad, False, a, b, da))
    each(items.iou_gradient, b.shape[0], 32 * a.shape[0], (grad, True, b, a, db))
    return da, db


@inline
def _check_pairs(anchors: Array, boxes: Array) -> None:
    check_boxes("anchors", anchors)
    check_shape("boxes", boxes, anchors.shape)
    check_boxes("boxes", boxes)


@op
def box_encode(anchors: Floats, boxes: Floats, *, out: Out = None) -> Array:
    """The deltas that move each of the ``(N, 4)`` `anchors` onto its box.

    ::

        deltas = ((cx' - cx) / w,  (cy' - cy) / h,  log(w' / w),  log(h' / h))

    Primes mark the box's centre and sides. A side below 2⁻²³ counts as that, so deltas are finite.

    Examples
    --------
    >>> box_encode([[0, 0, 4, 4]], [[2, 1, 6, 5]])
    array([[0.5 , 0.25, 0.  , 0.  ]])
    """
    _check_pairs(anchors, boxes)
    deltas = result(out, boxes.shape, boxes)
    each(items.encode, boxes.shape[0], 128, (anchors, boxes, deltas))
    return deltas


@backward_of(box_encode, "boxes")
def box_encode_backward(grad: Floats, anchors: Floats, boxes: Floats, *, out: Out = None) -> Array:
    """The gradient of `box_encode` in `boxes`.

    With ``cx' = (x0 + x1) / 2`` and ``w' = x1 - x0``, and likewise for y::

        dx0, dx1 = grad_x / (2 w) ∓ grad_w / w'
    """
    _check_pairs(anchors, boxes)
    check_shape("grad", grad, boxes.shape)
    dboxes = result(out, boxes.shape, boxes)
    each(items.encode_gradient, boxes.shape[0], 64, (grad, anchors, boxes, dboxes))
    return dboxes


@inline
def _deltas_per_anchor(anchors: Array, deltas: Array) -> int:
    check_boxes("anchors", anchors)
    _check_per_class("deltas", deltas)
    if deltas.shape[0] != anchors.shape[0]:
        fail(ValueError, "deltas has shape {}, but there are {} anchors", deltas.shape, anchors.shape[0])
    return deltas.shape[1] if deltas.ndim == 3 else 1


@op
def box_decode(anchors: Floats, deltas: Floats, *, out: Out = None) -> Array:
    """Undo `box_encode`. `deltas` is ``(R, 4)``, or ``(R, C, 4)`` for a box per class.

    ::

        cx' = cx + delta_x w,  w' = w exp(delta_w),  x0, x1 = cx' ∓ w' / 2

    Examples
    --------
    >>> box_decode([[0, 0, 4, 4]], [[0.5, 0.25, 0, 0]])
    array([[2., 1., 6., 5.]])
    """
    classes = _deltas_per_anchor(anchors, deltas)
    boxes = result(out, deltas.shape, deltas)
    each(items.decode, deltas.size // 4, 128, (anchors, _rows(deltas), classes, _rows(boxes)))
    return boxes


@backward_of(box_decode, "deltas")
def box_decode_backward(grad: Floats, anchors: Floats, deltas: Floats, *, out: Out = None) -> Array:
    """The gradient of `box_decode` in `deltas`.

    `delta_x` moves both edges by ``w``, and `delta_w` moves them apart by ``w' / 2`` each::

        ddelta_x = (grad_x1 + grad_x0) w,  ddelta_w = (grad_x1 - grad_x0) w' / 2
    """
    classes = _deltas_per_anchor(anchors, deltas)
    check_shape("grad", grad, deltas.shape)
    ddeltas = result(out, deltas.shape, deltas)
    rows = _rows(grad), anchors, _rows(deltas), classes, _rows(ddeltas)
    each(items.decode_gradient, deltas.size // 4, 128, rows)
    return ddeltas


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
    _check_per_class("boxes", boxes)
    check_size("size", size)
    cut = result(out, boxes.shape, boxes)
    each(items.clip, boxes.size // 4, 16, (_rows(boxes), size, _rows(cut)))
    return cut


@backward_of(clip_boxes, "boxes")
def clip_boxes_backward(grad: Floats, boxes: Floats, size: Pair, *, out: Out = None) -> Array:
    """The gradient of `clip_boxes`: `grad` where a coordinate is in the image or on its border, else 0."""
    _check_per_class("boxes", boxes)
    check_size("size", size)
    check_shape("grad", grad, boxes.shape)
    dboxes = result(out, boxes.shape, boxes)
    each(items.clip_gradient, boxes.size // 4, 16, (_rows(grad), _rows(boxes), size, _rows(dboxes)))
    return dboxes


@op
def boxes_inside(boxes: Floats, size: Pair, *, out: Out = None) -> Array:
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
