"""Sampling, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ..random.reference import uniform
from ..softmax.reference import softmax

__all__ = ["categorical_sample"]


def categorical_sample(
    logits: ArrayLike,
    seed: int,
    offset: int = 0,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    min_p: float | None = None,
) -> np.ndarray:
    x = np.asarray(logits, np.float64)
    if temperature == 0 or not x.size:
        return x.argmax(-1) if x.size else np.zeros(x.shape[:-1], np.int64)
    order = np.argsort(-x, -1, kind="stable")
    p = np.take_along_axis(softmax(x / temperature), order, -1)
    if top_k is not None:
        p[..., top_k:] = 0
    if top_p is not None and top_p < 1:
        p[..., 1:] *= p.cumsum(-1)[..., :-1] < top_p * p.sum(-1, keepdims=True)
    p *= p >= (min_p or 0) * p[..., :1]
    running = np.take_along_axis(p, order.argsort(-1), -1).cumsum(-1)
    return (running > uniform((*x.shape[:-1], 1), seed, offset) * running[..., -1:]).argmax(-1)
