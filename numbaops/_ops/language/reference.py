"""The output layers of language models, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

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
    return losses.sum() / (max(counted.sum(), 1) if reduction == "mean" else 1)


def mixture_log_softmax(logits: ArrayLike, prior_logits: ArrayLike) -> np.ndarray:
    log_prior = log_softmax(prior_logits)[..., None]
    rounding = np.nan_to_num(
        np.logaddexp.reduce(log_prior, axis=1), neginf=0
    )  # so a sure class gets exactly 0
    return np.logaddexp.reduce(log_prior + log_softmax(logits), axis=1) - rounding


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
            log_cache = np.logaddexp.reduce(votes[words[earlier] == words[here]])
            with np.errstate(divide="ignore"):
                log_probs[t] = np.logaddexp(np.log1p(-mix) + log_probs[t], np.log(mix) + log_cache)
    return -log_probs
