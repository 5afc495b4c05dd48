"""The work on one box, for both devices."""

from typing import Any

from ..._lang import (
    Array,
    Number,
    exp,
    finish,
    formula,
    inline,
    larger,
    like,
    rounded_product,
    scalar_sum,
    select,
    smaller,
    sqrt,
)
from .._shared.boxes import (
    LEAST_SIDE,
    Box,
    area,
    box_at,
    clipped,
    coded_sides,
    common_sides,
    decoded,
    encoded,
    is_inside,
    set_box,
)
from .._shared.images import Size

GUARD = 1e-7  # added to an area that divides


@formula
def _iou_slopes(grad: Number, a: Box, b: Box) -> Box:
    """`grad` times the derivatives of the IoU in the coordinates of `a`, for boxes that overlap."""
    sides = common_sides(a, b)
    common = sides[0] * sides[1]
    inverse_union = 1.0 / (area(a) + area(b) - common)
    ratio = common * inverse_union

    def slope(k: int) -> Number:
        across, outwards = 1 - k % 2, 1.0 if k >= 2 else -1.0
        is_inner = a[k] < b[k] if k >= 2 else a[k] > b[k]
        dcommon = sides[across] * select(a[k] == b[k], 0.5, like(is_inner, grad))
        darea = a[across + 2] - a[across]
        return outwards * grad * inverse_union * ((1.0 + ratio) * dcommon - ratio * darea)

    return tuple(map(slope, range(4)))


@formula
def _meet(a: Box, b: Box) -> Number:
    width, height = common_sides(a, b)
    return (width > 0) & (height > 0)


@inline
def iou_gradient(i: int, grad: Array, transposed: bool, a: Array, b: Array, da: Array) -> None:
    box = box_at(a, i)
    x0 = y0 = x1 = y1 = scalar_sum(a)
    for j in range(b.shape[0]):
        other = box_at(b, j)
        if _meet(box, other):
            slopes = _iou_slopes(grad[j, i] if transposed else grad[i, j], box, other)
            x0, y0, x1, y1 = x0 + slopes[0], y0 + slopes[1], x1 + slopes[2], y1 + slopes[3]
    set_box(da, i, (finish(x0), finish(y0), finish(x1), finish(y1)))


def _regions(a: Box, b: Box) -> tuple[Any, ...]:
    """The sides of the intersection and of the hull, and the areas I, U and H."""
    common = [select(_meet(a, b), side, 0.0) for side in common_sides(a, b)]
    hull = [larger(a[k + 2], b[k + 2]) - smaller(a[k], b[k]) for k in (0, 1)]
    shared = rounded_product(*common)
    return common, hull, shared, area(a) + area(b) - shared, rounded_product(*hull)


@formula
def _hull_term(a: Box, b: Box) -> Number:
    _, _, shared, union, whole = _regions(a, b)
    return 1.0 - shared / (union + GUARD) + (whole - union) / (whole + GUARD)


@inline
def hull_loss(i: int, a: Array, b: Array, terms: Array) -> None:
    terms[i] = _hull_term(box_at(a, i), box_at(b, i))


@formula
def _hull_slopes(grad: Number, scale: Number, a: Box, b: Box) -> Box:
    common, hull, shared, union, whole = _regions(a, b)
    per_union, per_whole = 1.0 / (union + GUARD), 1.0 / (whole + GUARD)
    by_union, by_whole = shared * per_union * per_union - per_whole, (union + GUARD) * per_whole * per_whole

    def slope(k: int) -> Number:
        across, outwards = 1 - k % 2, 1.0 if k >= 2 else -1.0
        inner = select(a[k] == b[k], 0.5, like(a[k] < b[k] if k >= 2 else a[k] > b[k], grad))
        dshared, darea = common[across] * inner, a[across + 2] - a[across]
        total = by_union * (darea - dshared) - per_union * dshared + by_whole * hull[across] * (1.0 - inner)
        return outwards * grad * scale * total

    return tuple(map(slope, range(4)))


@inline
def hull_gradients(i: int, grad: Array, scale: float, a: Array, b: Array, da: Array, db: Array) -> None:
    upstream = grad[min(i, grad.size - 1)]
    set_box(da, i, _hull_slopes(upstream, scale, box_at(a, i), box_at(b, i)))
    set_box(db, i, _hull_slopes(upstream, scale, box_at(b, i), box_at(a, i)))


@inline
def encode(i: int, anchors: Array, boxes: Array, deltas: Array) -> None:
    set_box(deltas, i, encoded(box_at(anchors, i), box_at(boxes, i)))


@formula
def _encode_slopes(grad: Box, anchor: Box, box: Box) -> Box:
    old, new = coded_sides(anchor), coded_sides(box)
    x, y = (0.5 * grad[k] / old[k] for k in (0, 1))
    width, height = (select(new[k] > LEAST_SIDE, grad[k + 2] / new[k], 0.0) for k in (0, 1))
    return x - width, y - height, x + width, y + height


@inline
def encode_gradient(i: int, grad: Array, anchors: Array, boxes: Array, dboxes: Array) -> None:
    set_box(dboxes, i, _encode_slopes(box_at(grad, i), box_at(anchors, i), box_at(boxes, i)))


@inline
def decode(i: int, anchors: Array, deltas: Array, classes: int, boxes: Array) -> None:
    set_box(boxes, i, decoded(box_at(anchors, i // classes), box_at(deltas, i)))


@formula
def _decode_slopes(grad: Box, anchor: Box, delta: Box) -> Box:
    sides = [anchor[k + 2] - anchor[k] for k in (0, 1)]
    shifts = [(grad[k + 2] + grad[k]) * sides[k] for k in (0, 1)]
    scales = [(grad[k + 2] - grad[k]) * (0.5 * sides[k] * exp(delta[k + 2])) for k in (0, 1)]
    return *shifts, *scales


@inline
def decode_gradient(i: int, grad: Array, anchors: Array, deltas: Array, classes: int, ddeltas: Array) -> None:
    set_box(ddeltas, i, _decode_slopes(box_at(grad, i), box_at(anchors, i // classes), box_at(deltas, i)))


@inline
def clip(i: int, boxes: Array, size: Size, cut: Array) -> None:
    set_box(cut, i, clipped(box_at(boxes, i), size))


@formula
def _clip_slopes(grad: Box, box: Box, size: Size) -> Box:
    return tuple(select(cut == given, g, 0.0) for g, given, cut in zip(grad, box, clipped(box, size)))


@inline
def clip_gradient(i: int, grad: Array, boxes: Array, size: Size, dboxes: Array) -> None:
    set_box(dboxes, i, _clip_slopes(box_at(grad, i), box_at(boxes, i), size))


@inline
def mark_inside(i: int, boxes: Array, size: Size, inside: Array) -> None:
    inside[i] = is_inside(box_at(boxes, i), size)


@formula
def _centred(base_size: Number, ratio: Number, scale: Number) -> Box:
    centre = 0.5 * base_size
    half_width, half_height = centre * scale / sqrt(ratio), centre * scale * sqrt(ratio)
    return centre - half_width, centre - half_height, centre + half_width, centre + half_height


@inline
def base_anchor(i: int, ratios: Array, scales: Array, base_size: float, anchors: Array) -> None:
    set_box(anchors, i, _centred(base_size, ratios[i // scales.size], scales[i % scales.size]))


@formula
def _moved(box: Box, x: Number, y: Number) -> Box:
    return box[0] + x, box[1] + y, box[2] + x, box[3] + y


@inline
def cell_anchors(cell: int, base: Array, stride: Size, columns: int, anchors: Array) -> None:
    x, y = cell % columns * stride[1], cell // columns * stride[0]
    for a in range(base.shape[0]):
        set_box(anchors, cell * base.shape[0] + a, _moved(box_at(base, a), x, y))
