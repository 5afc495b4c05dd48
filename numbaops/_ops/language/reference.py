"""The output layers of language models, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._shared.reference import divided_sum
from ..softmax.reference import log_softmax

__all__ = ["linear_cross_entropy", "mixture_log_softmax", "neural_cache_nll"]


def linear_cross_entropy(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None,
    target: ArrayLike,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> np.ndarray:
    x, weight, bias = (np.asarray(array, np.float64) for array in (x, weight, 0 if bias is None else bias))
    target = np.asarray(target, np.int64)
    counted, losses = target != ignore_index, np.zeros(target.shape)
    log_probs = log_softmax(x[counted] @ weight.T + bias)
    losses[counted] = -log_probs[np.arange(len(log_probs)), target[counted]]
    if reduction == "none":
        return losses
    return divided_sum(losses, max(counted.sum(), 1) if reduction == "mean" else 1)


def _log_mixture(log_prior: np.ndarray, log_probs: np.ndarray, axis: int) -> np.ndarray:
    """``log(sum(prior * probs))``. Where that is near 0, it comes from ``sum(prior * (1 - probs))``."""
    y = np.logaddexp.reduce(log_prior + log_probs, axis)
    missed = -(np.exp(log_prior) * np.expm1(log_probs)).sum(axis)
    return np.where(y > -0.5, np.log1p(-np.minimum(missed, 0.5)), y)


def mixture_log_softmax(logits: ArrayLike, prior_logits: ArrayLike) -> np.ndarray:
    return _log_mixture(log_softmax(prior_logits)[..., None], log_softmax(logits), 1)


def neural_cache_nll(
    logits: ArrayLike,
    hidden: ArrayLike,
    target: ArrayLike,
    past_hidden: ArrayLike | None = None,
    past_target: ArrayLike | None = None,
    window: int = 500,
    theta: float = 0.3,
    mix: float = 0.1,
) -> np.ndarray:
    keys, words = np.asarray(hidden, np.float64), np.asarray(target, np.int64)
    log_probs = log_softmax(logits)[np.arange(len(words)), words]
    if past_hidden is not None:
        keys, words = np.concatenate([past_hidden, keys]), np.append(np.asarray(past_target, np.int64), words)
    for t, here in enumerate(range(len(words) - len(log_probs), len(words))):
        earlier = np.arange(max(here - window, 0), here)
        if earlier.size:
            votes = log_softmax(theta * keys[earlier] @ keys[here])
            log_cache = _log_mixture(votes, np.where(words[earlier] == words[here], 0.0, -np.inf), 0)
            with np.errstate(divide="ignore"):
                log_probs[t] = _log_mixture(np.log([1 - mix, mix]), np.array([log_probs[t], log_cache]), 0)
    return -log_probs
