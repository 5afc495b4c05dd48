"""The training targets of a two-stage detector, in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..boxes.reference import box_encode, box_iou, boxes_inside
from ..random.reference import uniform

__all__ = ["anchor_targets", "proposal_targets"]


def _matched(boxes: np.ndarray, gt_boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each box's best IoU, the true box that gives it, and the deltas to that box."""
    if not len(gt_boxes):
        return np.zeros(len(boxes)), np.zeros(len(boxes), np.int64), np.zeros_like(boxes)
    overlaps = box_iou(boxes, gt_boxes)
    return overlaps.max(1), overlaps.argmax(1), box_encode(boxes, gt_boxes[overlaps.argmax(1)])


def _sampled(positive: Any, negative: Any, quota: int, samples: int, seed: int, offset: int) -> Any:
    shuffled = np.argsort(uniform(len(positive), seed, offset, np.float64), kind="stable")
    positives = shuffled[positive[shuffled]][:quota]
    return positives, shuffled[(negative & ~positive)[shuffled]][: samples - len(positives)]


def anchor_targets(
    anchors: ArrayLike,
    gt_boxes: ArrayLike,
    size: Any,
    seed: int,
    offset: int = 0,
    samples: int = 256,
    pos_ratio: float = 0.5,
    pos_iou: float = 0.7,
    neg_iou: float = 0.3,
) -> tuple[np.ndarray, np.ndarray]:
    anchors, gt_boxes = np.asarray(anchors, np.float64), np.asarray(gt_boxes, np.float64)
    inside = boxes_inside(anchors, size)
    best, _, deltas = _matched(anchors, gt_boxes)
    overlaps = box_iou(anchors, gt_boxes) * inside[:, None]
    positive = ((overlaps >= pos_iou) | (overlaps == overlaps.max(0, initial=0)) & (overlaps > 0)).any(1)
    quota, labels = int(pos_ratio * samples), np.full(len(anchors), -1)
    positives, negatives = _sampled(
        inside & positive, inside & (best < neg_iou), quota, samples, seed, offset
    )
    labels[positives], labels[negatives] = 1, 0
    return deltas * inside[:, None], labels


def proposal_targets(
    boxes: ArrayLike,
    gt_boxes: ArrayLike,
    gt_labels: ArrayLike,
    seed: int,
    offset: int = 0,
    samples: int = 128,
    pos_ratio: float = 0.25,
    pos_iou: float = 0.5,
    neg_iou: Any = (0.0, 0.5),
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    gt_boxes = np.asarray(gt_boxes, np.float64)
    boxes = np.concatenate([np.asarray(boxes, np.float64), gt_boxes])
    best, matches, deltas = _matched(boxes, gt_boxes)
    positive, negative = (best >= pos_iou) & (len(gt_boxes) > 0), (neg_iou[0] <= best) & (best < neg_iou[1])
    positives, negatives = _sampled(positive, negative, round(pos_ratio * samples), samples, seed, offset)
    chosen = np.concatenate([positives, negatives])
    labels = np.pad(np.asarray(gt_labels, np.int64)[matches[positives]] + 1, (0, len(negatives)))
    return boxes[chosen], deltas[chosen], labels, matches[chosen]
