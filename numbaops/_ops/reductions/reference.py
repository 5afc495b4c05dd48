"""The reductions, in NumPy."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from .._shared.reference import divided_sum, large_unit, log_sum_of_shifted

__all__ = [
    "argmax",
    "argmin",
    "average",
    "cumprod",
    "cumsum",
    "logcumsumexp",
    "logsumexp",
    "max",
    "mean",
    "min",
    "norm",
    "prod",
    "squared_norm",
    "std",
    "sum",
    "sum_to",
    "var",
]

Axis = int | tuple[int, ...] | None


def _wide(x: ArrayLike) -> np.ndarray:
    return np.asarray(x, np.float64)


def sum(x: ArrayLike, axis: Axis = None, keepdims: bool = False) -> Any:
    return _wide(x).sum(axis, keepdims=keepdims)


def mean(x: ArrayLike, axis: Axis = None, keepdims: bool = False) -> Any:
    return divided_sum(x, sum(np.ones_like(x), axis, keepdims), axis, keepdims)


def sum_to(x: ArrayLike, shape: Any) -> np.ndarray:
    kept = (1,) * (np.ndim(x) - np.size(shape)) + tuple(np.ravel(shape))
    return np.reshape(sum(x, tuple(k for k, length in enumerate(kept) if length == 1)), shape)


def cumsum(x: ArrayLike, axis: int = -1) -> np.ndarray:
    return _wide(x).cumsum(axis).reshape(np.shape(x))


def prod(x: ArrayLike, axis: Axis = None, keepdims: bool = False) -> Any:
    return _wide(x).prod(axis, keepdims=keepdims)


def cumprod(x: ArrayLike, axis: int = -1) -> np.ndarray:
    return _wide(x).cumprod(axis).reshape(np.shape(x))


def logcumsumexp(x: ArrayLike, axis: int = -1) -> np.ndarray:
    return np.logaddexp.accumulate(np.atleast_1d(_wide(x)), axis).reshape(np.shape(x))


def average(x: ArrayLike, axis: Axis = None, weights: ArrayLike | None = None, keepdims: bool = False) -> Any:
    if weights is None:
        return mean(x, axis, keepdims)
    x, weights, numpy_average = _wide(x), _wide(weights), cast(Any, np.average)
    with np.errstate(over="ignore", invalid="ignore"):
        plain, weight = numpy_average(x, axis, weights, returned=True, keepdims=keepdims)
    in_range = np.isfinite(plain) & np.isfinite(weight)
    if in_range.all():
        return plain
    shrunk = np.ldexp(weights, -np.frexp(np.abs(weights).max())[1] - weights.size.bit_length())
    return np.where(in_range, plain, numpy_average(x, axis, shrunk, keepdims=keepdims))


def max(x: ArrayLike, axis: Axis = None, keepdims: bool = False) -> Any:
    return _wide(x).max(axis, keepdims=keepdims, initial=-np.inf)


def min(x: ArrayLike, axis: Axis = None, keepdims: bool = False) -> Any:
    return _wide(x).min(axis, keepdims=keepdims, initial=np.inf)


def argmax(x: ArrayLike, axis: Axis = None, keepdims: bool = False) -> Any:
    x = _wide(x)
    axes = sorted(normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim))
    moved = np.moveaxis(x, axes, range(len(axes)))
    lines = moved.reshape(int(np.prod(moved.shape[: len(axes)])), *moved.shape[len(axes) :])
    return np.reshape(lines.argmax(0), np.shape(sum(x, axis, keepdims)))


def argmin(x: ArrayLike, axis: Axis = None, keepdims: bool = False) -> Any:
    return argmax(-_wide(x), axis, keepdims)


def logsumexp(x: ArrayLike, axis: Axis = None, keepdims: bool = False) -> Any:
    peak = max(x, axis, True)
    with np.errstate(invalid="ignore"):
        y = peak + log_sum_of_shifted(np.where(x == peak, 0.0, x - peak), axis)
    return y if keepdims else y.squeeze(axis)


def squared_norm(x: ArrayLike, axis: Axis = None, keepdims: bool = False) -> Any:
    return sum(_wide(x) ** 2, axis, keepdims)


def norm(x: ArrayLike, axis: Axis = None, keepdims: bool = False, ord: float = 2) -> Any:
    if ord not in (1, 2, np.inf):
        peak = norm(x, axis, True, np.inf)
        unit = np.where((peak > 0) & (peak < np.inf) & (ord > 1), peak, 1)
        total = sum(np.abs(_wide(x) / unit) ** ord, axis, keepdims)
        return total ** (1 / ord) * np.reshape(unit, np.shape(total))
    combine: Any = {1: np.add, 2: np.hypot, np.inf: np.maximum}[ord]
    return combine.reduce(np.abs(_wide(x)), axis, keepdims=keepdims, initial=0)


def _variance(x: ArrayLike, axis: Axis, keepdims: bool, ddof: int) -> tuple[Any, Any]:
    """The variance of ``x / unit``, and that `large_unit`."""
    freedom, unit = np.maximum(sum(np.ones_like(x), axis, keepdims) - ddof, 0), large_unit(_wide(x), axis)
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = squared_norm(x / unit - mean(x / unit, axis, True), axis, keepdims) / freedom
    return variance, np.reshape(unit, np.shape(variance))


def var(x: ArrayLike, axis: Axis = None, keepdims: bool = False, ddof: int = 0) -> Any:
    variance, unit = _variance(x, axis, keepdims, ddof)
    return variance * unit * unit


def std(x: ArrayLike, axis: Axis = None, keepdims: bool = False, ddof: int = 0) -> Any:
    variance, unit = _variance(x, axis, keepdims, ddof)
    return np.sqrt(variance) * unit
