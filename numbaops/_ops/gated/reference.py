"""Gated linear units, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ..elementwise.reference import gelu, sigmoid, silu

__all__ = ["geglu", "glu", "swiglu"]


def glu(x: ArrayLike, axis: int = -1) -> np.ndarray:
    a, b = np.split(np.asarray(x, np.float64), 2, axis)
    return a * sigmoid(b)


def swiglu(gate: ArrayLike, up: ArrayLike) -> np.ndarray:
    return silu(gate) * np.asarray(up, np.float64)


def geglu(gate: ArrayLike, up: ArrayLike, approximate: str = "none") -> np.ndarray:
    return gelu(gate, approximate) * np.asarray(up, np.float64)
