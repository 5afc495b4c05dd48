"""Embeddings, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._shared.reference import divided_sum

__all__ = ["embedding", "embedding_bag"]


def embedding(ids: ArrayLike, table: ArrayLike, padding_idx: int | None = None) -> np.ndarray:
    return np.asarray(table, np.float64)[np.asarray(ids, np.int64)]


def embedding_bag(
    ids: ArrayLike,
    table: ArrayLike,
    offsets: ArrayLike | None = None,
    mode: str = "mean",
    padding_idx: int | None = None,
    per_sample_weights: ArrayLike | None = None,
) -> np.ndarray:
    ids, table = np.asarray(ids, np.int64), np.asarray(table, np.float64)
    places = np.arange(ids.size).reshape(ids.shape)
    bags = list(places) if offsets is None else np.split(places, np.asarray(offsets, np.int64))[1:]
    if padding_idx is not None:
        bags = [bag[ids.flat[bag] != padding_idx % len(table)] for bag in bags]
    weights = np.ones(ids.size) if per_sample_weights is None else np.ravel(per_sample_weights)

    def combined(bag: np.ndarray) -> np.ndarray:
        rows = table[ids.flat[bag]] * weights[bag, None]
        if mode == "max" and bag.size:
            return rows.max(0)
        return divided_sum(rows, max(bag.size, 1) if mode == "mean" else 1, 0)

    return np.reshape(list(map(combined, bags)), (len(bags), table.shape[1]))
