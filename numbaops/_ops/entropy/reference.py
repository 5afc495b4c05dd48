"""Entropies, in SciPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..softmax.reference import softmax

__all__ = ["bernoulli_entropy", "categorical_entropy"]


def categorical_entropy(logits: ArrayLike, axis: int = -1) -> np.ndarray:
    return special.entr(softmax(logits, axis)).sum(axis)


def bernoulli_entropy(logits: ArrayLike) -> np.ndarray:
    logits = np.asarray(logits, np.float64)
    return special.entr(special.expit(logits)) + special.entr(special.expit(-logits))
