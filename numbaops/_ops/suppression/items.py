"""The work on one candidate, for both devices."""

from ..._lang import Array, Number, formula, inline
from .._shared.boxes import Box, box_at, clipped, decoded, iou, set_box
from .._shared.images import Size


@formula
def suppresses(a: Box, b: Box, threshold: Number) -> Number:
    return iou(a, b) > threshold


@formula
def _at_least(value: Number, threshold: Number) -> Number:
    """As a formula this compares in the data's dtype, where 0.1 equals 0.1."""
    return value >= threshold


@inline
def is_nan(i: int, values: Array) -> bool:
    return values[i] != values[i]


@inline
def picks_nan(i: int, values: Array, order: Array) -> bool:
    return is_nan(order[i], values)


@inline
def screen_scores(r: int, scores: Array, threshold: float, passes: Array, labels: Array) -> None:
    classes = scores.shape[1]
    for c in range(classes):
        passes[r * classes + c], labels[r * classes + c] = _at_least(scores[r, c], threshold), c


@inline
def propose(
    i: int, anchors: Array, deltas: Array, size: Size, min_size: float, boxes: Array, passes: Array
) -> None:
    box = clipped(decoded(box_at(anchors, i), box_at(deltas, i)), size)
    set_box(boxes, i, box)
    passes[i] = _at_least(box[2] - box[0], min_size) & _at_least(box[3] - box[1], min_size)
