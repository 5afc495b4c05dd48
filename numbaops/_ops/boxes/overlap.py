"""The overlap of boxes."""

from ..._algorithms.items import each
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    backends,
    backward_of,
    check_shape,
    op,
    result,
    several,
)
from .._shared.boxes import check_boxes
from . import items

__all__ = ["box_iou", "box_iou_backward"]

device = backends(__name__)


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
