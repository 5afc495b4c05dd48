"""Philox and the ops built on it, in NumPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..softmax.reference import softmax

__all__ = ["dropout", "gaussian_sample", "gumbel_softmax", "normal", "uniform"]


def philox(seed: int, offset: int, blocks: ArrayLike) -> np.ndarray:
    """The four words of each block, along a new first axis."""
    half = np.uint64(2**32)
    (b, a), (d, c) = np.divmod(np.asarray(blocks, np.uint64), half), np.divmod(np.uint64(offset), half)
    for step in range(10):
        key_0, key_1 = (seed + step * 0x9E3779B9) % 2**32, (seed // 2**32 + step * 0xBB67AE85) % 2**32
        high_0, low_0 = np.divmod(a * np.uint64(0xD2511F53), half)
        high_1, low_1 = np.divmod(c * np.uint64(0xCD9E8D57), half)
        a, b, c, d = high_1 ^ b ^ np.uint64(key_0), low_1, high_0 ^ d ^ np.uint64(key_1), low_0
    return np.stack([a, b, c, d])


def _words(shape: Any, seed: int, offset: int) -> np.ndarray:
    """Enough words for `shape`, as ``(4, tiles, 16)``."""
    tiles = math.ceil(np.prod(shape) / 64)
    return philox(int(seed), int(offset), np.arange(tiles * 16).reshape(tiles, 16))


def _laid_out(draws: np.ndarray, shape: Any) -> np.ndarray:
    return draws.swapaxes(0, 1).ravel()[: int(np.prod(shape))].reshape(shape)


def uniform(
    shape: Any, seed: int, offset: int = 0, dtype: DTypeLike = np.float32, like: Any = None
) -> np.ndarray:
    steps = 2 ** (np.finfo(dtype).nmant + 1)
    return _laid_out(np.floor(_words(shape, seed, offset) / 2**32 * steps) / steps, shape)


def normal(
    shape: Any, seed: int, offset: int = 0, dtype: DTypeLike = np.float32, like: Any = None
) -> np.ndarray:
    words = _words(shape, seed, offset)
    points = np.sqrt(-2 * np.log((words[0::2] + 0.5) / 2**32)) * np.exp(2j * np.pi * (words[1::2] / 2**32))
    return _laid_out(np.stack([points[0].real, points[0].imag, points[1].real, points[1].imag]), shape)


def dropout(x: ArrayLike, p: float, seed: int, offset: int = 0, shared_axes: Any = ()) -> np.ndarray:
    x = np.asarray(x, np.float64)
    keep = uniform(x.sum(shared_axes, keepdims=True).shape, seed, offset, np.float64) >= p
    return np.divide(x, 1 - p, out=np.zeros_like(x), where=keep)


def gaussian_sample(mean: ArrayLike, log_var: ArrayLike, seed: int, offset: int = 0) -> np.ndarray:
    mean, log_var = np.broadcast_arrays(np.asarray(mean, np.float64), np.asarray(log_var, np.float64))
    return mean + np.exp(log_var / 2) * normal(mean.shape, seed, offset)


def gumbel_softmax(
    logits: ArrayLike, seed: int, offset: int = 0, tau: float = 1.0, hard: bool = False, axis: int = -1
) -> np.ndarray:
    u = uniform(np.shape(logits), seed, offset, np.float64) + 2.0**-33
    scores = (np.asarray(logits, np.float64) - np.log(-np.log(u))) / tau
    if not hard or not scores.size:
        return softmax(scores, axis)
    lines, y = np.atleast_1d(scores), np.zeros(np.atleast_1d(scores).shape)
    best = lines.max(axis, keepdims=True)
    np.put_along_axis(
        y, lines.argmax(axis, keepdims=True), np.where(np.isnan(best), best, best > -np.inf), axis
    )
    return y.reshape(scores.shape)
