"""Pooling, in NumPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from .._shared.reference import divided_sum

__all__ = ["adaptive_avg_pool2d", "avg_pool2d", "max_pool2d"]


def _windows(x: np.ndarray, options: tuple[Any, ...], pad_with: float, overhang_with: float) -> np.ndarray:
    """``(N, C, rows, columns, kernel height, kernel width)``."""
    kernel_size, stride, padding, ceil_mode = options
    stride = kernel_size if stride is None else stride
    kernels, steps, pads = (np.broadcast_to(p, 2) for p in (kernel_size, stride, padding))
    sizes = x.shape[2:]
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads, pads)], constant_values=pad_with)
    x = np.pad(x, [(0, 0), (0, 0), *zip((0, 0), kernels)], constant_values=overhang_with)
    for axis, size, kernel, step, pad in zip((2, 3), sizes, kernels, steps, pads):
        count = (math.ceil if ceil_mode else math.floor)((size + 2 * pad - kernel) / step) + 1
        starts = [start for start in range(0, count * step, step) if start < size + pad]
        x = sliding_window_view(x, kernel, axis).take(starts, axis)
    return x


def max_pool2d(
    x: ArrayLike, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False
) -> np.ndarray:
    options = kernel_size, stride, padding, ceil_mode
    return _windows(np.asarray(x, np.float64), options, -np.inf, -np.inf).max((4, 5))


def avg_pool2d(
    x: ArrayLike,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> np.ndarray:
    x, options = np.asarray(x, np.float64), (kernel_size, stride, padding, ceil_mode)
    counted = _windows(np.ones((1, 1, *x.shape[2:])), options, float(count_include_pad), 0)
    return divided_sum(_windows(x, options, 0, 0), counted.sum((4, 5)), (4, 5))


def adaptive_avg_pool2d(x: ArrayLike, output_size: Any) -> np.ndarray:
    y = np.asarray(x, np.float64)
    for axis, m in zip((2, 3), np.broadcast_to(output_size, 2)):
        n = y.shape[axis]
        windows = (range(math.floor(i * n / m), math.ceil((i + 1) * n / m)) for i in range(m))
        y = np.stack([divided_sum(y.take(window, axis), len(window), axis) for window in windows], axis)
    return y
