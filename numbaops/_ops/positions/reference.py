"""Rotary embedding and the cache, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["rotary_embedding", "update_cache"]


def rotary_embedding(
    x: ArrayLike,
    positions: ArrayLike,
    theta: float = 10000.0,
    interleaved: bool = False,
    rotary_dim: int | None = None,
    frequencies: ArrayLike | None = None,
) -> np.ndarray:
    y = np.array(x, np.float64)
    if frequencies is None:
        turned = y.shape[-1] if rotary_dim is None else rotary_dim
        frequencies = theta ** (-np.arange(0, turned, 2) / turned)
    angles = np.atleast_2d(positions)[:, None, :, None] * np.asarray(frequencies, np.float64)
    pair = np.arange(angles.shape[-1])
    first, second = (2 * pair, 2 * pair + 1) if interleaved else (pair, pair + len(pair))
    turned_pairs = (y[..., first] + 1j * y[..., second]) * np.exp(1j * angles)
    y[..., first], y[..., second] = turned_pairs.real, turned_pairs.imag
    return y


def update_cache(cache: np.ndarray, values: ArrayLike, positions: ArrayLike) -> None:
    tokens = np.asarray(values).swapaxes(1, 2)
    cache[np.arange(len(cache))[:, None], :, np.atleast_2d(positions).astype(int)] = tokens
