"""Elementwise losses and the R² score, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._shared.reference import divided_sum, large_unit

__all__ = ["binary_cross_entropy_with_logits", "l1_loss", "mse_loss", "r2_score", "smooth_l1_loss"]


def _reduced(terms: np.ndarray, reduction: str, count: int) -> np.ndarray:
    return terms if reduction == "none" else divided_sum(terms, max(count, 1) if reduction == "mean" else 1)


def _times(factor: ArrayLike | None, terms: np.ndarray) -> np.ndarray:
    """Zero times anything is zero."""
    return terms if factor is None else np.multiply(factor, np.where(np.equal(factor, 0), 0.0, terms))


def _distance(pred: ArrayLike, target: ArrayLike, ignore_nan: bool = False) -> np.ndarray:
    d = np.abs(np.subtract(pred, target, dtype=np.float64))
    return np.where(ignore_nan & np.isnan(d), 0.0, d)


def mse_loss(
    pred: ArrayLike, target: ArrayLike, reduction: str = "mean", ignore_nan: bool = False
) -> np.ndarray:
    return _reduced(_distance(pred, target, ignore_nan) ** 2, reduction, np.size(pred))


def l1_loss(
    pred: ArrayLike, target: ArrayLike, reduction: str = "mean", ignore_nan: bool = False
) -> np.ndarray:
    return _reduced(_distance(pred, target, ignore_nan), reduction, np.size(pred))


def smooth_l1_loss(
    pred: ArrayLike,
    target: ArrayLike,
    beta: float = 1.0,
    weight: ArrayLike | None = None,
    reduction: str = "mean",
) -> np.ndarray:
    d = _distance(pred, target)
    terms = np.where(d < beta, d**2 / (2 * beta), d - beta / 2) if beta else d
    return _reduced(_times(weight, terms), reduction, d.size)


def binary_cross_entropy_with_logits(
    logits: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> np.ndarray:
    x, t = np.asarray(logits, np.float64), np.asarray(target, np.float64)
    terms = _times(1 - t, np.logaddexp(0, x)) + _times(pos_weight, _times(t, np.logaddexp(0, -x)))
    counted = np.full(t.shape, True) if ignore_index is None else t != ignore_index
    return _reduced(_times(counted, _times(weight, terms)), reduction, counted.sum())


def r2_score(
    pred: ArrayLike, target: ArrayLike, multioutput: str = "uniform_average", ignore_nan: bool = False
) -> np.ndarray:
    pred, target = np.asarray(pred, np.float64), np.asarray(target, np.float64)
    kept = ~(ignore_nan & (np.isnan(pred) | np.isnan(target)))
    unit = large_unit(np.where(kept, target, 0.0), 0)
    pred, target = pred / unit, target / unit
    mean = target.sum(0, where=kept) / np.maximum(kept.sum(0), 1)
    errors, variation = (np.sum((target - centre) ** 2, 0, where=kept) for centre in (pred, mean))
    constant = target.max(0, initial=-np.inf, where=kept) <= target.min(0, initial=np.inf, where=kept)
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.where(constant & ~np.isnan(errors), 0.0, 1 - errors / variation)
    return _reduced(scores, "none" if multioutput == "raw_values" else "mean", scores.size)
