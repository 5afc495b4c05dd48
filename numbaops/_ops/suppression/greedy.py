"""Non-maximum suppression, and the proposals that are made with it."""

import numpy as np

from ..._algorithms.items import each, first_by, first_where, flagged, sorted_by, take
from ..._dispatch.front import (
    Array,
    Floats,
    Indices,
    Out,
    Pair,
    backends,
    check_at_least_zero,
    check_fraction,
    check_shape,
    empty,
    fail,
    inline,
    op,
    result,
    several,
)
from .._shared.boxes import check_boxes, check_size
from . import items
from .ranking import best_first, delivered

__all__ = ["batched_nms", "multiclass_nms", "nms", "proposals"]

device = backends(__name__)


@inline
def _check_scored(name: str, boxes: Array, scores: Array, iou_threshold: float) -> None:
    check_boxes(name, boxes)
    check_shape("scores", scores, (boxes.shape[0],))
    check_fraction("iou_threshold", iou_threshold)
    position = first_where(items.is_nan, scores.size, (scores,))
    if position < scores.size:
        fail(ValueError, "scores holds NaN at position {}, which cannot be ranked", position)


@inline
def _survival(boxes: Array, order: Array, classes: Array | None, threshold: float, limit: int) -> Array:
    """A flag for each box in `order`, which lists them by class and then best first."""
    kept = empty((boxes.shape[0],), boxes, np.bool_)
    device(boxes).suppress(boxes, order, classes, threshold, limit, kept)
    return kept


@inline
def _limit(limit: int | None, count: int) -> int:
    if limit is None:
        return count
    check_at_least_zero("limit", limit)
    return limit


@op
def nms(
    boxes: Floats, scores: Floats, iou_threshold: float, limit: int | None = None, *, out: Out = None
) -> Indices:
    """Non-maximum suppression: the indices of up to `limit` boxes to keep, best first.

    A box is dropped if its IoU with a better box that was kept exceeds `iou_threshold`. Of equal
    scores the first is the better. It takes O(N²) time at worst, and O(N) memory.

    Examples
    --------
    >>> nms([[0, 0, 10, 10], [1, 0, 11, 10], [20, 0, 30, 10]], [0.8, 0.9, 0.1], 0.5)
    array([1, 2])
    """
    _check_scored("boxes", boxes, scores, iou_threshold)
    most = _limit(limit, scores.size)
    order = best_first(scores)
    return delivered(flagged(_survival(boxes, order, None, iou_threshold, most), order), out)


@op
def batched_nms(
    boxes: Floats, scores: Floats, classes: Indices, iou_threshold: float, *, out: Out = None
) -> Indices:
    """`nms` in which only boxes of one class suppress each other. Any integers serve as `classes`.

    Examples
    --------
    >>> batched_nms([[0, 0, 10, 10]] * 3, [0.7, 0.8, 0.9], [4, 1, 1], 0.5)
    array([2, 0])
    """
    _check_scored("boxes", boxes, scores, iou_threshold)
    check_shape("classes", classes, scores.shape)
    order = best_first(scores)
    kept = _survival(boxes, sorted_by(classes, order, False), classes, iou_threshold, scores.size)
    return delivered(flagged(kept, order), out)


@op
def multiclass_nms(
    boxes: Floats, scores: Floats, iou_threshold: float, score_threshold: float = 0.0, *, out: Out = None
) -> tuple[Array, Indices, Array]:
    """`nms` of each class in a detector's ``(R, C, 4)`` boxes and ``(R, C)`` scores.

    Scores below `score_threshold` are dropped first. Gives ``(boxes, labels, scores)``, by class and
    then by score. No class is special: slice a background class off beforehand.

    Examples
    --------
    >>> boxes, labels, scores = multiclass_nms([[[0, 0, 9, 9]] * 2] * 2, [[0.1, 0.9], [0.6, 0.4]], 0.5)
    >>> labels, scores
    (array([0, 1]), array([0.6, 0.9]))
    """
    if boxes.ndim != 3 or boxes.shape[-1] != 4:
        fail(ValueError, "boxes must have shape (R, C, 4), not {}", boxes.shape)
    check_shape("scores", scores, boxes.shape[:2])
    out_boxes, out_labels, out_scores = several(out, 3)
    all_boxes, all_scores = boxes.reshape((scores.size, 4)), scores.reshape((scores.size,))
    _check_scored("boxes", all_boxes, all_scores, iou_threshold)
    passes, labels = empty((scores.size,), boxes, np.bool_), empty((scores.size,), boxes, np.int64)
    each(items.screen_scores, scores.shape[0], 8 * scores.shape[1], (scores, score_threshold, passes, labels))
    order = sorted_by(labels, sorted_by(all_scores, flagged(passes), True), False)
    kept = flagged(_survival(all_boxes, order, labels, iou_threshold, scores.size), order)
    kept_boxes = result(out_boxes, (kept.size, 4), boxes)
    kept_labels, kept_scores = result(out_labels, kept.shape, labels), result(out_scores, kept.shape, scores)
    return (
        take(all_boxes, kept, kept_boxes),
        take(labels, kept, kept_labels),
        take(all_scores, kept, kept_scores),
    )


@op
def proposals(
    deltas: Floats,
    scores: Floats,
    anchors: Floats,
    size: Pair,
    iou_threshold: float = 0.7,
    pre_nms: int = 6000,
    post_nms: int = 300,
    min_size: float = 16.0,
    *,
    out: Out = None,
) -> Array:
    """The boxes that a region proposal network suggests for one image, best first.

    The anchors are moved by `box_decode` and cut by `clip_boxes`. Of those with both sides at least
    `min_size`, the `pre_nms` best go through `nms`, which keeps up to `post_nms`.

    Examples
    --------
    >>> proposals(np.zeros((2, 4)), [0.1, 0.9], [[0, 0, 50, 20], [0, 0, 8, 8]], (32, 32))
    array([[ 0.,  0., 32., 20.]])
    """
    _check_scored("anchors", anchors, scores, iou_threshold)
    check_shape("deltas", deltas, anchors.shape)
    check_boxes("deltas", deltas)
    check_size("size", size)
    check_at_least_zero("pre_nms", pre_nms)
    check_at_least_zero("post_nms", post_nms)
    boxes, passes = empty(anchors.shape, anchors), empty(scores.shape, scores, np.bool_)
    each(items.propose, scores.size, 128, (anchors, deltas, size, min_size, boxes, passes))
    order = first_by(scores, flagged(passes), pre_nms, True)
    kept = flagged(_survival(boxes, order, None, iou_threshold, post_nms), order)
    return take(boxes, kept, result(out, (kept.size, 4), boxes))
