"""Softmax and its logarithm, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._shared.reference import log_sum_of_shifted

__all__ = ["log_softmax", "softmax"]


def log_softmax(x: ArrayLike, axis: int = -1) -> np.ndarray:
    x = np.asarray(x, np.float64)
    peak = x.max(axis, keepdims=True, initial=np.finfo(np.float64).min)
    with np.errstate(invalid="ignore"):
        shifted = np.where(x == peak, 0.0, x - peak)
    return shifted - log_sum_of_shifted(shifted, axis)


def softmax(x: ArrayLike, axis: int = -1) -> np.ndarray:
    return np.exp(log_softmax(x, axis))
