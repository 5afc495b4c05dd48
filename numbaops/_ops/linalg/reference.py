"""Matrix products and distances, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

__all__ = ["axpy", "einsum", "gemm", "linear", "matmul", "squared_distances"]


def matmul(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    return np.asarray(a, np.float64) @ np.asarray(b, np.float64)


def linear(x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> np.ndarray:
    return matmul(x, np.transpose(weight)) + (0 if bias is None else np.asarray(bias))


def squared_distances(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    return cdist(np.asarray(a, np.float64), np.asarray(b, np.float64), "sqeuclidean")


def gemm(a: ArrayLike, b: ArrayLike, out: np.ndarray, alpha: float = 1.0, beta: float = 0.0) -> None:
    out[...] = alpha * matmul(a, b) + (beta * out if beta else 0)


def axpy(alpha: float, x: ArrayLike, y: np.ndarray) -> None:
    y += alpha * np.asarray(x, np.float64)


def einsum(subscripts: str, *operands: ArrayLike) -> np.ndarray:
    return np.einsum(subscripts, *(np.asarray(x, np.float64) for x in operands))
