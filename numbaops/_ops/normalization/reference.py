"""The norms, in NumPy."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from .._shared.reference import divided_sum, large_unit
from ..reductions.reference import norm

__all__ = [
    "batch_norm",
    "cosine_similarity",
    "group_norm",
    "instance_norm",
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
    return divided_sum(x, np.maximum(np.ones_like(x).sum(axis, keepdims=True), 1), axis, keepdims=True)


def _standardized(x: np.ndarray, axis: Axes, eps: float, centered: bool = True) -> np.ndarray:
    unit = large_unit(x, axis)
    deviations = x / unit - _mean(x / unit, axis) if centered else x / unit
    return _divided(deviations, np.sqrt(_mean(deviations**2, axis) + eps / unit / unit))


def _length(x: np.ndarray, axis: Axes) -> np.ndarray:
    unit = large_unit(x, axis)
    return unit * np.sqrt(np.sum((x / unit) ** 2, axis, keepdims=True))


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
    batch_mean = _mean(x, axes)
    mean[...] = (1 - momentum) * mean.astype(np.float64) + momentum * batch_mean.ravel()
    var[...] = (1 - momentum) * var.astype(np.float64) + momentum * (x - batch_mean).var(axes, ddof=1)


def _over_last_axes(x: ArrayLike, weight: Optional, bias: Optional, eps: float, centered: bool) -> np.ndarray:
    count = max([1] + [np.ndim(part) for part in (weight, bias) if part is not None])
    z = _standardized(np.asarray(x, np.float64), tuple(range(-count, 0)), eps, centered)
    z = z if weight is None else z * np.asarray(weight, np.float64)
    return z if bias is None else z + np.asarray(bias, np.float64)


def layer_norm(x: ArrayLike, weight: Optional = None, bias: Optional = None, eps: float = 1e-5) -> np.ndarray:
    return _over_last_axes(x, weight, bias, eps, True)


def rms_norm(x: ArrayLike, weight: Optional = None, eps: float = 1e-6) -> np.ndarray:
    return _over_last_axes(x, weight, None, eps, False)


def group_norm(
    x: ArrayLike, num_groups: int, weight: Optional = None, bias: Optional = None, eps: float = 1e-5
) -> np.ndarray:
    x = np.asarray(x, np.float64)
    groups = x.reshape(len(x), num_groups, math.prod(x.shape[1:]) // num_groups)
    return _affine(_standardized(groups, -1, eps).reshape(x.shape), weight, bias, 1)


def normalize(x: ArrayLike, axis: int = -1, eps: float = 1e-12, ord: float = 2) -> np.ndarray:
    x = np.asarray(x, np.float64)
    return _divided(x, np.maximum(_length(x, axis) if ord == 2 else norm(x, axis, True, ord), eps))


def weight_norm(v: ArrayLike, g: ArrayLike, axis: int = 0) -> np.ndarray:
    v = np.asarray(v, np.float64)
    norms = _length(v, _other_axes(axis, v.ndim))
    return _affine(_divided(v, norms), g, None, axis)


def instance_norm(
    x: ArrayLike, weight: Optional = None, bias: Optional = None, eps: float = 1e-5
) -> np.ndarray:
    return group_norm(x, max(np.shape(x)[1], 1), weight, bias, eps)


def cosine_similarity(a: ArrayLike, b: ArrayLike, axis: int = -1, eps: float = 1e-8) -> np.ndarray:
    u, v = (normalize(x, axis, eps) for x in np.broadcast_arrays(a, b))
    return (u * v).sum(axis)
