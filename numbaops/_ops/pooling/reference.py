"""Pooling, in NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from .._shared.reference import divided_sum

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
]


def _windows(
    rank: int, x: np.ndarray, options: Any, pad_with: float, overhang_with: float, dilation: Any = 1
) -> np.ndarray:
    """`x` with a place for each window, and then an axis that holds its values."""
    kernel_size, stride, padding, ceil_mode = options
    stride = kernel_size if stride is None else stride
    taps, steps, pads, gaps = (np.broadcast_to(p, rank) for p in (kernel_size, stride, padding, dilation))
    kernels = (taps - 1) * gaps + 1
    lead, sizes = x.ndim - rank, x.shape[-rank:]
    x = np.pad(x, [(0, 0)] * lead + [*zip(pads, pads)], constant_values=pad_with)
    x = np.pad(x, [(0, 0)] * lead + [(0, kernel) for kernel in kernels], constant_values=overhang_with)
    for axis, (size, kernel, step, pad) in enumerate(zip(sizes, kernels, steps, pads), lead):
        count = (math.ceil if ceil_mode else math.floor)((size + 2 * pad - kernel) / step) + 1
        starts = [start for start in range(0, count * step, step) if start < size + pad]
        x = sliding_window_view(x, kernel, axis).take(starts, axis)[..., :: gaps[axis - lead]]
    return x.reshape(*x.shape[:-rank], taps.prod())


def _max_pool(rank: int) -> Callable[..., np.ndarray]:
    def max_pool(
        x: ArrayLike,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        dilation: Any = 1,
        return_indices: bool = False,
    ) -> Any:
        x, options = np.asarray(x, np.float64), (kernel_size, stride, padding, ceil_mode)
        values = _windows(rank, x, options, -np.inf, -np.inf, dilation)
        y = values.max(-1)
        if not return_indices:
            return y
        pixels = np.arange(float(math.prod(x.shape[-rank:]))).reshape(x.shape[-rank:])
        places = _windows(rank, pixels, options, np.inf, np.inf, dilation)
        return y, np.where((values == y[..., None]) | np.isnan(values), places, np.inf).min(-1).astype(
            np.int64
        )

    return max_pool


def _avg_pool(rank: int) -> Callable[..., np.ndarray]:
    def avg_pool(
        x: ArrayLike,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> np.ndarray:
        x, options = np.asarray(x, np.float64), (kernel_size, stride, padding, ceil_mode)
        if divisor_override is not None:
            return _windows(rank, x, options, 0, 0).sum(-1) / divisor_override
        counted = _windows(rank, np.ones(x.shape[-rank:]), options, float(count_include_pad), 0)
        return divided_sum(_windows(rank, x, options, 0, 0), counted.sum(-1), -1)

    return avg_pool


def _adaptive(rank: int, pool: Callable[[np.ndarray, int], np.ndarray]) -> Callable[..., np.ndarray]:
    def adaptive_pool(x: ArrayLike, output_size: Any) -> np.ndarray:
        y = np.asarray(x, np.float64)
        for axis, size in enumerate(np.broadcast_to(output_size, rank), -rank):
            n, m = y.shape[axis], size or y.shape[axis]
            windows = (range(math.floor(i * n / m), math.ceil((i + 1) * n / m)) for i in range(m))
            y = np.stack([pool(y.take(window, axis), axis) for window in windows], axis)
        return y

    return adaptive_pool


def _mean(x: np.ndarray, axis: int) -> np.ndarray:
    return divided_sum(x, x.shape[axis], axis)


max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = map(_avg_pool, (1, 2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = (_adaptive(k, _mean) for k in (1, 2, 3))
adaptive_max_pool2d = _adaptive(2, np.max)
