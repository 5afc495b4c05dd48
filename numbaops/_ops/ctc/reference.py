"""CTC in NumPy, over the target with a blank around each label."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._shared.reference import divided_sum

__all__ = ["ctc_loss"]


def _loss(scores: np.ndarray, target: np.ndarray, blank: int) -> float:
    states = np.append(np.stack([np.full_like(target, blank), target], 1), blank)
    may_skip = np.arange(len(states)) % 2 == 1
    may_skip[3::2] = target[1:] != target[:-1]
    reached = np.where(np.arange(len(states)) == 0, 0.0, -np.inf)
    for row in scores:
        earlier = np.append([-np.inf, -np.inf], reached)
        reached = (
            np.logaddexp.reduce([reached, earlier[1:-1], np.where(may_skip, earlier[:-2], -np.inf)])
            + row[states]
        )
    return -np.logaddexp.reduce(reached[-2:])


def ctc_loss(
    log_probs: ArrayLike,
    targets: ArrayLike,
    input_lengths: ArrayLike,
    target_lengths: ArrayLike,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> np.ndarray:
    x, targets = np.asarray(log_probs, np.float64), np.asarray(targets, np.int64)
    steps, counts = (np.asarray(lengths, np.int64).ravel() for lengths in (input_lengths, target_lengths))
    rows = targets if targets.ndim == 2 else np.split(targets, counts.cumsum())
    scores = x if x.ndim == 3 else x[:, None]
    losses = np.array([_loss(scores[: steps[n], n], rows[n][: counts[n]], blank) for n in range(len(steps))])
    losses = np.where(zero_infinity & (losses == np.inf), 0.0, losses)
    if reduction == "none":
        return losses.reshape(x.shape[1:-1])
    return (
        losses.sum()
        if reduction == "sum"
        else divided_sum(losses / np.maximum(counts, 1), max(len(losses), 1))
    )
