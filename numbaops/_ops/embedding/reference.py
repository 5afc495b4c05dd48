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
) -> np.ndarray:
    ids, table = np.asarray(ids, np.int64), np.asarray(table, np.float64)
    bags = list(ids) if offsets is None else np.split(ids, np.asarray(offsets, np.int64))[1:]
    if padding_idx is not None:
        bags = [bag[bag != padding_idx % len(table)] for bag in bags]
    rows = [divided_sum(table[bag], max(bag.size, 1) if mode == "mean" else 1, 0) for bag in bags]
    return np.reshape(rows, (len(bags), table.shape[1]))
