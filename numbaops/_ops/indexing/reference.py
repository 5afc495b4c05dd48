"""Indexing, in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

__all__ = [
    "argsort",
    "one_hot",
    "scatter_reduce",
    "segment_reduce",
    "segment_softmax",
    "sort",
    "take_along_axis",
    "topk",
]

_COMBINE: dict[str, tuple[Any, float]] = {
    "sum": (np.add, 0),
    "mean": (np.add, 0),
    "prod": (np.multiply, 1),
    "max": (np.maximum, -np.inf),
    "min": (np.minimum, np.inf),
}


def take_along_axis(x: ArrayLike, indices: ArrayLike, axis: int | None) -> np.ndarray:
    return np.take_along_axis(np.asarray(x, np.float64), np.asarray(indices, np.int64), axis)


def topk(x: ArrayLike, k: int, axis: int = -1) -> tuple[np.ndarray, np.ndarray]:
    x = np.asarray(x, np.float64)
    indices = np.lexsort((-x, ~np.isnan(x)), axis).take(np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def one_hot(indices: ArrayLike, num_classes: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    return (np.asarray(indices)[..., None] == np.arange(num_classes)).astype(dtype)


def sort(x: ArrayLike, axis: int = -1) -> np.ndarray:
    return np.sort(np.asarray(x, np.float64), axis, kind="stable")


def argsort(x: ArrayLike, axis: int = -1) -> np.ndarray:
    return np.argsort(x, axis, kind="stable")


def _combined(x: np.ndarray, places: Any, values: np.ndarray, reduce: str, include_self: bool) -> np.ndarray:
    ufunc, neutral = _COMBINE[reduce]
    counts = np.zeros(x.shape)
    np.add.at(counts, places, 1)
    kept = include_self | (counts == 0)
    y = np.where(kept, x, neutral)
    with np.errstate(invalid="ignore"):
        ufunc.at(y, places, values)
    return y / (counts + kept) if reduce == "mean" else y


def scatter_reduce(
    x: ArrayLike,
    indices: ArrayLike,
    source: ArrayLike,
    axis: int,
    reduce: str = "sum",
    include_self: bool = True,
) -> np.ndarray:
    places: list[Any] = list(np.indices(np.shape(indices)))
    values = np.asarray(source, np.float64)[tuple(places)]
    places[axis] = np.asarray(indices, np.int64)
    return _combined(np.asarray(x, np.float64), tuple(places), values, reduce, include_self)


def segment_reduce(
    x: ArrayLike, segment_ids: ArrayLike, num_segments: int, reduce: str = "sum"
) -> np.ndarray:
    zeros = np.zeros((num_segments, *np.shape(x)[1:]))
    return _combined(zeros, np.asarray(segment_ids, np.int64), np.asarray(x, np.float64), reduce, False)


def segment_softmax(x: ArrayLike, segment_ids: ArrayLike, num_segments: int) -> np.ndarray:
    x, ids = np.asarray(x, np.float64), np.asarray(segment_ids, np.int64)
    peak = segment_reduce(x, ids, num_segments, "max")[ids]
    with np.errstate(invalid="ignore"):
        terms = np.exp(np.where(x == peak, 0.0, x - peak))
    return np.where(peak == -np.inf, 0.0, terms / segment_reduce(terms, ids, num_segments)[ids])
