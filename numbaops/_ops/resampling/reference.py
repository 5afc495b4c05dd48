"""Resizing and sampling, in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["affine_grid", "grid_sample", "resize"]


def _tents(positions: np.ndarray, size: int) -> np.ndarray:
    """The weight of each of `size` pixels, on a new last axis, in a linear interpolation."""
    return np.maximum(0, 1 - np.abs(positions[..., None] - np.arange(size)))


def _cubic(distances: np.ndarray, a: float) -> np.ndarray:
    d = np.abs(distances).clip(0, 2)
    return np.where(d < 1, np.polyval([a + 2, -a - 3, 0, 1], d), a * np.polyval([1, -5, 8, -4], d))


def _matrix(n: int, m: int, factor: Any, mode: str, align_corners: bool, antialias: bool) -> np.ndarray:
    """The weight of each of `n` inputs in each of `m` outputs."""
    outputs, pixels = np.arange(m)[:, None], np.arange(n)
    if mode == "area" or (n == m and (factor is None or mode == "nearest" or "linear" in mode)):
        inside = (pixels >= outputs * n // m) & (pixels * m < (outputs + 1) * n)
        return inside / inside.sum(1, keepdims=True)
    if "nearest" in mode:
        by_sizes = factor is None or (mode == "nearest" and m == 2 * n)
        ratio = np.float32(n) / np.float32(m) if by_sizes else np.float32(1 / factor)
        return 1.0 * (
            pixels
            == np.floor((outputs + 0.5 * (mode != "nearest")).astype(np.float32) * ratio).clip(0, n - 1)
        )
    step = (n - 1) / max(m - 1, 1) * (m > 1) if align_corners else n / m if factor is None else 1 / factor
    centres = outputs * step if align_corners and not antialias else (outputs + 0.5) * step - 0.5
    extended = pixels if antialias else np.arange(-3, n + 3)
    distances = (extended - centres) / (max(step, 1) if antialias else 1)
    weights = (
        _cubic(distances, -0.5 if antialias else -0.75) if mode == "bicubic" else (1 - abs(distances)).clip(0)
    )
    return weights / weights.sum(1, keepdims=True) @ (extended.clip(0, n - 1)[:, None] == pixels)


def resize(
    x: ArrayLike,
    size: Any = None,
    mode: str = "bilinear",
    align_corners: bool = False,
    scale_factor: Any = None,
    antialias: bool = False,
) -> np.ndarray:
    y = np.asarray(x, np.float64)
    for axis, (m, factor) in enumerate(
        zip(*(np.broadcast_to(v, y.ndim - 2) for v in (size, scale_factor))), 2
    ):
        n = y.shape[axis]
        matrix = _matrix(n, int(n * factor) if m is None else m, factor, mode, align_corners, antialias)
        y = np.moveaxis(np.tensordot(matrix, y, (1, axis)), 0, axis)
    return y


def affine_grid(theta: ArrayLike, size: Any, align_corners: bool = False) -> np.ndarray:
    v, u = (np.linspace(1 - n, n - 1, n) / max(n - align_corners, 1) for n in np.broadcast_to(size, 2))
    points = np.stack(np.broadcast_arrays(u, v[:, None], 1.0), axis=-1)
    return np.einsum("nck,ijk->nijc", np.asarray(theta, np.float64), points)


def _padded(positions: np.ndarray, n: int, align_corners: bool, padding_mode: str) -> np.ndarray:
    if padding_mode == "reflection":
        edge, extent = -0.5 * (not align_corners), n - align_corners
        positions = edge + extent - abs((positions - edge) % max(2 * extent, 1) - extent)
    return positions if padding_mode == "zeros" else positions.clip(0, n - 1)


def _sampling_weights(
    coordinates: np.ndarray, n: int, align_corners: bool, mode: str, padding: str
) -> np.ndarray:
    positions = (coordinates * (n - align_corners) + n - 1) / 2
    if mode != "bicubic":
        positions = _padded(positions, n, align_corners, padding)
        return _tents(np.rint(positions) if mode == "nearest" else positions, n)
    positions = (positions if padding == "reflection" else positions.clip(-3, n + 2))[..., None]
    taps = np.floor(positions) + np.arange(-1, 3)
    weights = _cubic(positions - taps, -0.75)[..., None] * _tents(_padded(taps, n, align_corners, padding), n)
    return weights.sum(-2)


def grid_sample(
    x: ArrayLike,
    grid: ArrayLike,
    align_corners: bool = False,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
) -> np.ndarray:
    x, grid = np.asarray(x, np.float64), np.asarray(grid, np.float64)
    across, down = (
        _sampling_weights(grid[..., k], n, align_corners, mode, padding_mode)
        for k, n in enumerate(x.shape[:1:-1])
    )
    return np.einsum("ncij,npqi,npqj->ncpq", x, down, across, optimize=["einsum_path", (0, 1), (0, 1)])
