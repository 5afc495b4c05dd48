"""Instance masks, in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["crop_masks", "mask_iou", "masks_to_boxes", "paste_masks"]


def masks_to_boxes(masks: ArrayLike) -> np.ndarray:
    masks = np.asarray(masks, bool)
    boxes = np.zeros((len(masks), 4))
    for box, (rows, columns) in zip(boxes, map(np.nonzero, masks)):
        if rows.size:
            box[:] = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    return boxes


def mask_iou(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    a, b = np.asarray(a, bool)[:, None], np.asarray(b, bool)
    return (a & b).sum((2, 3)) / (a | b).sum((2, 3)).clip(1)


def _tents(positions: np.ndarray, length: int) -> np.ndarray:
    """The weight of each pixel at each position, along a new last axis. The edges are repeated."""
    return (1 - abs(positions.clip(0, length - 1)[..., None] - np.arange(length))).clip(0)


def crop_masks(masks: ArrayLike, boxes: ArrayLike, mask_size: Any, matches: Any = None) -> np.ndarray:
    masks = np.asarray(masks, bool)[slice(None) if matches is None else np.asarray(matches, np.int64)]
    x0, y0, x1, y1 = np.asarray(boxes, np.float64).T[:, :, None]

    def weights(low: np.ndarray, high: np.ndarray, cells: int, length: int) -> np.ndarray:
        positions = low + (np.arange(cells) + 0.5) * (high - low) / cells - 0.5
        return _tents(positions, length) * ((positions >= -1) & (positions <= length))[..., None]

    rows, columns = map(weights, (y0, x0), (y1, x1), np.broadcast_to(mask_size, 2), masks.shape[1:])
    return rows @ masks @ columns.mT


def paste_masks(probs: ArrayLike, boxes: ArrayLike, size: Any, threshold: float = 0.5) -> np.ndarray:
    probs = np.asarray(probs, np.float64)
    x0, y0, x1, y1 = np.asarray(boxes, np.float64).T[:, :, None]

    def weights(low: np.ndarray, high: np.ndarray, length: int, cells: int) -> np.ndarray:
        centres = np.arange(length) + 0.5
        inside = (low <= centres) & (centres < high)
        return _tents((centres - low) * cells / np.where(inside, high - low, np.nan) - 0.5, cells)

    rows, columns = map(weights, (y0, x0), (y1, x1), np.broadcast_to(size, 2), probs.shape[1:])
    return rows @ probs @ columns.mT >= threshold
