"""Indexing, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

__all__ = ["one_hot", "take_along_axis", "topk"]


def take_along_axis(x: ArrayLike, indices: ArrayLike, axis: int) -> np.ndarray:
    return np.take_along_axis(np.asarray(x, np.float64), np.asarray(indices, np.int64), axis)


def topk(x: ArrayLike, k: int, axis: int = -1) -> tuple[np.ndarray, np.ndarray]:
    x = np.asarray(x, np.float64)
    indices = np.lexsort((-x, ~np.isnan(x)), axis).take(np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def one_hot(indices: ArrayLike, num_classes: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    return (np.asarray(indices)[..., None] == np.arange(num_classes)).astype(dtype)
