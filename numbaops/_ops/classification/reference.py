"""Classification losses and accuracy, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._shared.reference import divided_sum
from ..softmax.reference import log_softmax

__all__ = ["accuracy", "cross_entropy", "nll_loss"]


def _classes_last(x: ArrayLike) -> np.ndarray:
    x = np.asarray(x, np.float64)
    return np.moveaxis(x, min(1, x.ndim - 1), -1)


def _one_hot(target: ArrayLike, classes: int, ignore_index: int) -> np.ndarray:
    """All false for an ignored target."""
    target = np.asarray(target)[..., None]
    return (target == np.arange(classes)) & (target != ignore_index)


def _loss(mass: np.ndarray, log_probs: np.ndarray, count: float, reduction: str) -> np.ndarray:
    terms = -(mass * np.where(mass == 0, 0.0, log_probs)).sum(-1)
    if reduction == "mean":
        return divided_sum(terms, count) if count else np.zeros(())
    return terms.sum() if reduction == "sum" else terms


def cross_entropy(
    logits: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> np.ndarray:
    log_probs = log_softmax(_classes_last(logits))
    *positions, classes = log_probs.shape
    weight = np.asarray(1.0 if weight is None else weight, np.float64)
    if np.asarray(target).dtype.kind == "f":
        t, counted, count = _classes_last(target), np.ones(1), float(np.prod(positions))
    else:
        t = _one_hot(target, classes, ignore_index)
        counted, count = t.sum(-1, keepdims=True), (t * weight).sum()
    mass = counted * weight * ((1 - label_smoothing) * t + label_smoothing / max(classes, 1))
    return _loss(mass, log_probs, count, reduction)


def nll_loss(
    log_probs: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> np.ndarray:
    log_probs = _classes_last(log_probs)
    weight = np.asarray(1.0 if weight is None else weight, np.float64)
    mass = _one_hot(target, log_probs.shape[-1], ignore_index) * weight
    return _loss(mass, log_probs, mass.sum(), reduction)


def accuracy(scores: ArrayLike, target: ArrayLike, k: int = 1, ignore_index: int = -100) -> np.ndarray:
    scores, target = _classes_last(scores), np.asarray(target)[..., None]
    best = np.argsort(np.where(np.isnan(scores), -np.inf, -scores), kind="stable")[..., :k]
    right = (best == target) & ~np.isnan(np.take_along_axis(scores, best, -1))
    counted = target != ignore_index
    return (right & counted).sum() / max(counted.sum(), 1)
