"""Entropies, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ..softmax.reference import log_softmax

__all__ = ["bernoulli_entropy", "categorical_entropy"]


def categorical_entropy(logits: ArrayLike, axis: int = -1) -> np.ndarray:
    log_p = log_softmax(logits, axis)
    return (np.exp(log_p) * np.where(log_p == -np.inf, 0.0, -log_p)).sum(axis)


def bernoulli_entropy(logits: ArrayLike) -> np.ndarray:
    logits = np.asarray(logits, np.float64)
    return categorical_entropy(np.stack([logits, np.zeros_like(logits)]), 0)
