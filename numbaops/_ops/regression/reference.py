"""Elementwise losses and the R² score, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .._shared.reference import divided_sum, large_unit

__all__ = [
    "binary_cross_entropy_with_logits",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "r2_score",
    "sigmoid_focal_loss",
    "smooth_l1_loss",
]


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


def huber_loss(pred: ArrayLike, target: ArrayLike, delta: float = 1.0, reduction: str = "mean") -> np.ndarray:
    return _reduced(special.huber(delta, _distance(pred, target)), reduction, np.size(pred))


def sigmoid_focal_loss(
    logits: ArrayLike, target: ArrayLike, alpha: float = 0.25, gamma: float = 2.0, reduction: str = "none"
) -> np.ndarray:
    x, t = np.asarray(logits, np.float64), np.asarray(target, np.float64)
    miss = (1 - t) * special.expit(x) + t * special.expit(-x)
    terms = miss**gamma * binary_cross_entropy_with_logits(x, t, reduction="none")
    return _reduced(
        _times(None if alpha < 0 else alpha * t + (1 - alpha) * (1 - t), terms), reduction, x.size
    )


def kl_div(
    log_probs: ArrayLike, target: ArrayLike, reduction: str = "mean", log_target: bool = False
) -> np.ndarray:
    x, t = np.asarray(log_probs, np.float64), np.asarray(target, np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = _times(np.exp(t), t - x) if log_target else _times(t, np.log(t) - x)
    if reduction == "batchmean":
        return _reduced(terms, "mean", len(np.atleast_1d(x)))
    return _reduced(terms, reduction, x.size)
