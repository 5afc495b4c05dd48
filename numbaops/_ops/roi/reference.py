"""The RoI ops, in NumPy.

Along one axis a bin is a matrix with a row per sample (or pixel), which holds its weight on each pixel.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._shared.reference import divided_sum

__all__ = ["ps_roi_align", "ps_roi_pool", "roi_align", "roi_pool"]

Bins = list[tuple[np.ndarray, float]]
"""Each bin's matrix, and the number of samples that its mean divides by."""


def _pooled(x: Any, rois: Any, size: Any, groups: int | None, mode: str, cut: Callable[..., Bins]) -> Any:
    x, rois = np.asarray(x, np.float64), np.asarray(rois, np.float64)
    height, width = map(int, np.broadcast_to(size, 2))
    g = height if groups is None else groups
    planes = x.reshape(len(x), x.shape[1] // g**2, g, g, *x.shape[2:])
    y = np.zeros((len(rois), planes.shape[1], height, width))
    for k, (n, x0, y0, x1, y1) in enumerate(rois):
        across = cut(x0, x1, width, x.shape[3])
        for i, (rows, row_count) in enumerate(cut(y0, y1, height, x.shape[2])):
            for j, (columns, column_count) in enumerate(across):
                if len(rows) and len(columns):
                    samples = rows @ planes[int(n), :, i * g // height, j * g // width] @ columns.T
                    mean = divided_sum(samples, row_count * column_count, (1, 2))
                    y[k, :, i, j] = samples.max((1, 2)) if mode == "max" else mean
    return y


def _windows(starts: np.ndarray, stops: np.ndarray, length: int) -> Bins:
    pixels = np.arange(length)
    matrices = [np.eye(length)[(start <= pixels) & (pixels < stop)] for start, stop in zip(starts, stops)]
    return [(matrix, len(matrix)) for matrix in matrices]


def _sampler(scale: float, least_side: float, ratio: int, aligned: bool) -> Callable[..., Bins]:
    def cut(low: float, high: float, bins: int, length: int) -> Bins:
        a, b = low * scale - aligned / 2, high * scale - aligned / 2
        d = (b - a if aligned else max(b - a, least_side)) / bins
        n = ratio if ratio > 0 else np.ceil(d)
        positions = a + np.arange(bins)[:, None] * d + (np.arange(n) + 0.5) * d / n
        inside = [p[(p >= -1) & (p <= length) & (length > 0)].clip(0, length - 1) for p in positions]
        return [((1 - abs(p[:, None] - np.arange(length))).clip(0), n) for p in inside]

    return cut


def roi_pool(x: ArrayLike, rois: ArrayLike, output_size: Any, spatial_scale: float = 1.0) -> np.ndarray:
    real = np.result_type(np.asarray(x), np.asarray(rois), np.float32).type

    def cut(low: float, high: float, bins: int, length: int) -> Bins:
        ends = (np.array([low, high], real) * real(spatial_scale)).astype(np.float64)
        a, b = np.trunc(ends + np.copysign(0.5, ends))
        edges = np.arange(bins + 1, dtype=real) * (real(max(b - a + 1, 1)) / real(bins))
        return _windows(a + np.floor(edges[:-1]), a + np.ceil(edges[1:]), length)

    return _pooled(x, rois, output_size, 1, "max", cut)


def roi_align(
    x: ArrayLike,
    rois: ArrayLike,
    output_size: Any,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    mode: str = "avg",
) -> np.ndarray:
    return _pooled(x, rois, output_size, 1, mode, _sampler(spatial_scale, 1.0, sampling_ratio, aligned))


def ps_roi_pool(
    x: ArrayLike,
    rois: ArrayLike,
    output_size: Any,
    spatial_scale: float = 1.0,
    group_size: int | None = None,
    mode: str = "avg",
) -> np.ndarray:
    def cut(low: float, high: float, bins: int, length: int) -> Bins:
        a, b = low * spatial_scale, high * spatial_scale
        edges = a + np.arange(bins + 1) * (max(b - a, 0.1) / bins)
        return _windows(np.floor(edges[:-1]), np.ceil(edges[1:]), length)

    return _pooled(x, rois, output_size, group_size, mode, cut)


def ps_roi_align(
    x: ArrayLike,
    rois: ArrayLike,
    output_size: Any,
    spatial_scale: float = 1.0,
    group_size: int | None = None,
    sampling_ratio: int = -1,
    aligned: bool = False,
    mode: str = "avg",
) -> np.ndarray:
    cut = _sampler(spatial_scale, 0.1, sampling_ratio, aligned)
    return _pooled(x, rois, output_size, group_size, mode, cut)
