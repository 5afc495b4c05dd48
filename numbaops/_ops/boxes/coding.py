"""Boxes as offsets from anchors, and back."""

from ..._algorithms.items import each
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    backward_of,
    check_shape,
    fail,
    inline,
    op,
    result,
)
from .._shared.boxes import check_boxes
from . import items
from .checks import box_rows, check_per_class

__all__ = ["box_decode", "box_decode_backward", "box_encode", "box_encode_backward"]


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
    check_per_class("deltas", deltas)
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
    each(items.decode, deltas.size // 4, 128, (anchors, box_rows(deltas), classes, box_rows(boxes)))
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
    rows = box_rows(grad), anchors, box_rows(deltas), classes, box_rows(ddeltas)
    each(items.decode_gradient, deltas.size // 4, 128, rows)
    return ddeltas
