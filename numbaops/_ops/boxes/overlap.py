"""The overlap of boxes."""

from ..._algorithms.elementwise import map_elements
from ..._algorithms.items import each
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Reduction,
    backends,
    backward_of,
    check_shape,
    empty,
    inline,
    op,
    result,
    several,
)
from ..._lang import times
from .._shared.boxes import check_boxes
from .._shared.reduction_option import check_loss_grad, loss_result, reduction_scale
from . import items

__all__ = ["box_iou", "box_iou_backward", "generalized_box_iou_loss", "generalized_box_iou_loss_backward"]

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
    device(a).iou_gradients(grad, a, b, da, db)
    return da, db


@inline
def _check_pairs(a: Array, b: Array) -> None:
    check_boxes("a", a)
    check_shape("b", b, a.shape)
    check_boxes("b", b)


@op
def generalized_box_iou_loss(
    a: Floats, b: Floats, reduction: Reduction = "none", *, out: Out = None
) -> Array:
    """One less the IoU of each pair of ``(N, 4)`` boxes, plus the share of their hull that neither covers.

    With the areas of the intersection I, the union U and the smallest box H around both::

        loss = 1 - I / (U + ε) + (H - U) / (H + ε),  ε = 1e-7

    Examples
    --------
    >>> generalized_box_iou_loss([[0, 0, 1, 1]], [[3, 0, 4, 1]]).round(6)
    array([1.5])
    """
    _check_pairs(a, b)
    terms = empty(a.shape[:1], a)
    loss = loss_result(out, reduction, terms.shape, a)
    each(items.hull_loss, terms.size, 32, (a, b, terms))
    map_elements(times, terms.shape, (terms,), (reduction_scale(reduction, terms.shape),), (loss,))
    return loss


@backward_of(generalized_box_iou_loss, "a", "b")
def generalized_box_iou_loss_backward(
    grad: Floats, a: Floats, b: Floats, reduction: Reduction = "none", *, out: Out = None
) -> tuple[Array, Array]:
    """The gradients of `generalized_box_iou_loss`.

    When `a` moves, ``dU = d area(a) - dI``, and::

        d loss = -dI / (U + ε) + (I / (U + ε)² - 1 / (H + ε)) dU + (U + ε) / (H + ε)² dH

    The inner edge of a pair moves I, and the outer one H. Edges that coincide share both.
    """
    _check_pairs(a, b)
    check_loss_grad(grad, reduction, a.shape[:1])
    out_a, out_b = several(out, 2)
    da, db, scale = (
        result(out_a, a.shape, a),
        result(out_b, b.shape, b),
        reduction_scale(reduction, a.shape[:1]),
    )
    each(items.hull_gradients, a.shape[0], 64, (grad.reshape(grad.size), scale, a, b, da, db))
    return da, db
