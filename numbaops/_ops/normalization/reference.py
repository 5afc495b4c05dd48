"""The norms, in NumPy."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

__all__ = [
    "batch_norm",
    "group_norm",
    "layer_norm",
    "normalize",
    "rms_norm",
    "update_running_stats",
    "weight_norm",
]

Optional = ArrayLike | None
Axes = int | tuple[int, ...]


def _divided(x: np.ndarray, divisor: np.ndarray) -> np.ndarray:
    return x / np.where(divisor == 0, np.inf, divisor)


def _mean(x: np.ndarray, axis: Axes) -> np.ndarray:
    return x.mean(axis, keepdims=True) if x.size else x.sum(axis, keepdims=True)


def _standardized(x: np.ndarray, axis: Axes, eps: float) -> np.ndarray:
    centered = x - _mean(x, axis)
    return _divided(centered, np.sqrt(_mean(centered**2, axis) + eps))


def _along(values: ArrayLike, axis: int, ndim: int) -> np.ndarray:
    return np.asarray(values, np.float64).reshape([np.size(values)] + [1] * (ndim - 1 - axis % ndim))


def _affine(z: np.ndarray, weight: Optional, bias: Optional, axis: int) -> np.ndarray:
    z = z if weight is None else z * _along(weight, axis, z.ndim)
    return z if bias is None else z + _along(bias, axis, z.ndim)


def _other_axes(axis: int, ndim: int) -> tuple[int, ...]:
    return tuple(other for other in range(ndim) if other != axis % ndim)


def batch_norm(
    x: ArrayLike,
    weight: Optional = None,
    bias: Optional = None,
    mean: Optional = None,
    var: Optional = None,
    eps: float = 1e-5,
) -> np.ndarray:
    x = np.asarray(x, np.float64)
    if mean is None or var is None:
        z = _standardized(x, _other_axes(1, x.ndim), eps)
    else:
        z = _divided(x - _along(mean, 1, x.ndim), np.sqrt(_along(var, 1, x.ndim) + eps))
    return _affine(z, weight, bias, 1)


def update_running_stats(
    mean: np.ndarray, var: np.ndarray, x: ArrayLike, momentum: float = 0.1, saved: object = None
) -> None:
    x = np.asarray(x, np.float64)
    axes = _other_axes(1, x.ndim)
    mean[...] = (1 - momentum) * mean.astype(np.float64) + momentum * x.mean(axes)
    var[...] = (1 - momentum) * var.astype(np.float64) + momentum * x.var(axes, ddof=1)


def layer_norm(x: ArrayLike, weight: Optional = None, bias: Optional = None, eps: float = 1e-5) -> np.ndarray:
    return _affine(_standardized(np.asarray(x, np.float64), -1, eps), weight, bias, -1)


def rms_norm(x: ArrayLike, weight: Optional = None, eps: float = 1e-6) -> np.ndarray:
    x = np.asarray(x, np.float64)
    return _affine(_divided(x, np.sqrt(_mean(x**2, -1) + eps)), weight, None, -1)


def group_norm(
    x: ArrayLike, num_groups: int, weight: Optional = None, bias: Optional = None, eps: float = 1e-5
) -> np.ndarray:
    x = np.asarray(x, np.float64)
    groups = x.reshape(len(x), num_groups, math.prod(x.shape[1:]) // num_groups)
    return _affine(_standardized(groups, -1, eps).reshape(x.shape), weight, bias, 1)


def normalize(x: ArrayLike, axis: int = -1, eps: float = 1e-12) -> np.ndarray:
    x = np.asarray(x, np.float64)
    return _divided(x, np.maximum(np.sqrt(np.sum(x**2, axis, keepdims=True)), eps))


def weight_norm(v: ArrayLike, g: ArrayLike, axis: int = 0) -> np.ndarray:
    v = np.asarray(v, np.float64)
    norms = np.sqrt(np.sum(v**2, _other_axes(axis, v.ndim), keepdims=True))
    return _affine(_divided(v, norms), g, None, axis)
