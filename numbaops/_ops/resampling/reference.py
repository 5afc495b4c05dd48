"""Resizing and sampling, in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["affine_grid", "grid_sample", "resize"]


def _tents(positions: np.ndarray, size: int) -> np.ndarray:
    """The weight of each of `size` pixels, on a new last axis, in a linear interpolation."""
    return np.maximum(0, 1 - np.abs(positions[..., None] - np.arange(size)))


def _positions(n: int, m: int, mode: str, align_corners: bool) -> np.ndarray:
    if mode == "nearest":
        return np.floor(np.arange(m, dtype=np.float32) * (np.float32(n) / np.float32(m)))
    return np.linspace(0, n - 1, m) if align_corners else (np.arange(m) + 0.5) * n / m - 0.5


def resize(x: ArrayLike, size: Any, mode: str = "bilinear", align_corners: bool = False) -> np.ndarray:
    x = np.asarray(x, np.float64)
    down, across = (
        _tents(np.clip(_positions(n, m, mode, align_corners), 0, n - 1), n)
        for n, m in zip(x.shape[2:], np.broadcast_to(size, 2))
    )
    return down @ x @ across.T


def affine_grid(theta: ArrayLike, size: Any, align_corners: bool = False) -> np.ndarray:
    v, u = (np.linspace(1 - n, n - 1, n) / max(n - align_corners, 1) for n in np.broadcast_to(size, 2))
    points = np.stack(np.broadcast_arrays(u, v[:, None], 1.0), axis=-1)
    return np.einsum("nck,ijk->nijc", np.asarray(theta, np.float64), points)


def grid_sample(x: ArrayLike, grid: ArrayLike, align_corners: bool = False) -> np.ndarray:
    x, grid = np.asarray(x, np.float64), np.asarray(grid, np.float64)
    across, down = (
        _tents((grid[..., k] * (n - align_corners) + n - 1) / 2, n) for k, n in enumerate(x.shape[:1:-1])
    )
    return np.einsum("ncij,npqi,npqj->ncpq", x, down, across, optimize=["einsum_path", (0, 1), (0, 1)])
