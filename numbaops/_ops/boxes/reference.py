"""Boxes and anchors, in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

__all__ = [
    "base_anchors",
    "box_decode",
    "box_encode",
    "box_iou",
    "boxes_inside",
    "clip_boxes",
    "generalized_box_iou_loss",
    "grid_anchors",
]


def _corners(boxes: ArrayLike) -> list[np.ndarray]:
    return np.split(np.asarray(boxes, np.float64), 2, axis=-1)


def _xy(pair: Any) -> np.ndarray:
    return np.broadcast_to(pair, 2)[::-1]


def box_iou(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    (a_low, a_high), (b_low, b_high) = _corners(np.asarray(a)[:, None]), _corners(b)
    common = (np.minimum(a_high, b_high) - np.maximum(a_low, b_low)).clip(0).prod(-1)
    union = (a_high - a_low).prod(-1) + (b_high - b_low).prod(-1) - common
    return np.divide(common, union, out=np.zeros_like(common), where=common > 0)


def box_encode(anchors: ArrayLike, boxes: ArrayLike) -> np.ndarray:
    (low, high), (new_low, new_high) = _corners(anchors), _corners(boxes)
    sides, new_sides = (high - low).clip(2.0**-23), (new_high - new_low).clip(2.0**-23)
    return np.hstack([((new_low - low) + (new_high - high)) / 2 / sides, np.log(new_sides / sides)])


def box_decode(anchors: ArrayLike, deltas: ArrayLike) -> np.ndarray:
    shift, scale = _corners(deltas)
    low, high = _corners(np.asarray(anchors)[:, None] if shift.ndim == 3 else anchors)
    centre, sides = (low + high) / 2 + shift * (high - low), (high - low) * np.exp(scale)
    return np.concatenate([centre - sides / 2, centre + sides / 2], -1)


def clip_boxes(boxes: ArrayLike, size: Any) -> np.ndarray:
    return np.asarray(boxes, np.float64).clip(0, np.tile(_xy(size), 2))


def boxes_inside(boxes: ArrayLike, size: Any) -> np.ndarray:
    low, high = _corners(boxes)
    return np.asarray(((low >= 0) & (high <= _xy(size))).all(-1))


def base_anchors(
    base_size: float = 16, ratios: Any = (0.5, 1, 2), scales: Any = (8, 16, 32), like: Any = None
) -> np.ndarray:
    root = np.sqrt(np.asarray(ratios, np.float64))
    sides = base_size * np.stack([np.outer(1 / root, scales).ravel(), np.outer(root, scales).ravel()], 1)
    return (base_size + np.hstack([-sides, sides])) / 2


def grid_anchors(base: ArrayLike, stride: Any, grid_size: Any) -> np.ndarray:
    cells = np.indices(tuple(np.broadcast_to(grid_size, 2))).reshape(2, -1).T[:, ::-1]
    return (np.tile(cells * _xy(stride), 2)[:, None] + np.asarray(base, np.float64)).reshape(-1, 4)


def generalized_box_iou_loss(a: ArrayLike, b: ArrayLike, reduction: str = "none") -> np.ndarray:
    (a_low, a_high), (b_low, b_high) = _corners(a), _corners(b)
    common = (np.minimum(a_high, b_high) - np.maximum(a_low, b_low)).clip(0).prod(-1)
    union = (a_high - a_low).prod(-1) + (b_high - b_low).prod(-1) - common
    hull = (np.maximum(a_high, b_high) - np.minimum(a_low, b_low)).prod(-1)
    terms = 1 - common / (union + 1e-7) + (hull - union) / (hull + 1e-7)
    return terms if reduction == "none" else terms.sum() / (max(len(terms), 1) if reduction == "mean" else 1)
