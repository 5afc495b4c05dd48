"""Suppression and hard example mining, in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..boxes.reference import box_decode, box_iou, clip_boxes

__all__ = ["batched_nms", "hardest_examples", "multiclass_nms", "nms", "proposals"]


def _best_first(scores: ArrayLike) -> np.ndarray:
    return np.argsort(-np.asarray(scores, np.float64), kind="stable")


def batched_nms(boxes: ArrayLike, scores: ArrayLike, classes: ArrayLike, iou_threshold: float) -> np.ndarray:
    boxes, classes = np.asarray(boxes), np.asarray(classes)
    rest, kept = _best_first(scores), []
    while rest.size:
        best, rest = rest[0], rest[1:]
        kept.append(best)
        rest = rest[
            (box_iou(boxes[[best]], boxes[rest])[0] <= iou_threshold) | (classes[rest] != classes[best])
        ]
    return np.array(kept, np.int64)


def nms(boxes: ArrayLike, scores: ArrayLike, iou_threshold: float, limit: int | None = None) -> np.ndarray:
    return batched_nms(boxes, scores, np.zeros(np.shape(scores)), iou_threshold)[:limit]


def multiclass_nms(
    boxes: ArrayLike, scores: ArrayLike, iou_threshold: float, score_threshold: float = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, labels = np.nonzero(np.asarray(scores) >= score_threshold)
    boxes, scores = np.asarray(boxes, np.float64)[rows, labels], np.asarray(scores, np.float64)[rows, labels]
    kept = batched_nms(boxes, scores, labels, iou_threshold)
    kept = kept[np.argsort(labels[kept], kind="stable")]
    return boxes[kept], labels[kept], scores[kept]


def proposals(
    deltas: ArrayLike,
    scores: ArrayLike,
    anchors: ArrayLike,
    size: Any,
    iou_threshold: float = 0.7,
    pre_nms: int = 6000,
    post_nms: int = 300,
    min_size: float = 16.0,
) -> np.ndarray:
    boxes, order = clip_boxes(box_decode(anchors, deltas), size), _best_first(scores)
    best = order[(boxes[order, 2:] - boxes[order, :2] >= min_size).all(1)][:pre_nms]
    return boxes[best][nms(boxes[best], np.asarray(scores)[best], iou_threshold, post_nms)]


def hardest_examples(losses: ArrayLike, k: int) -> np.ndarray:
    order = _best_first(losses)
    return order[~np.isnan(losses)[order]][:k]
