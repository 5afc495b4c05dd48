"""Attention, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ..random.reference import dropout
from ..softmax.reference import softmax

__all__ = ["scaled_dot_product_attention"]


def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    key_lengths: ArrayLike | None = None,
    window: int | None = None,
    softcap: float | None = None,
    seed: int | None = None,
    offset: int = 0,
) -> np.ndarray:
    q, k, v = (np.asarray(x, np.float64) for x in (query, key, value))
    if enable_gqa and min(q.ndim, k.ndim, v.ndim) > 2 and k.shape[-3] > 1:
        k, v = (x.repeat(q.shape[-3] // x.shape[-3], axis=-3) for x in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    scores = np.broadcast_to(scores, np.broadcast_shapes(scores.shape, (*v.shape[:-2], 1, 1)))
    if softcap is not None:
        scores = softcap * np.tanh(scores / softcap)

    own, position = np.ogrid[: q.shape[-2], : k.shape[-2]]
    seen = np.ones(scores.shape, bool)
    if key_lengths is not None:
        lengths = np.asarray(key_lengths)
        lengths = lengths.reshape(lengths.shape + (1,) * (scores.ndim - lengths.ndim))
        seen &= position < lengths
        own = own + (lengths - q.shape[-2]) * is_causal
    if is_causal or window is not None:
        seen &= (position <= own) & (own - position < (np.inf if window is None else window))
    if attn_mask is not None:
        mask = np.asarray(attn_mask)
        is_added = mask.dtype.kind not in "biu"
        seen &= mask != (-np.inf if is_added else 0)
        scores = scores + (mask if is_added else 0)

    weights = dropout(softmax(np.where(seen, scores, -np.inf)), dropout_p, seed or 0, offset)
    if np.isfinite(v).all():
        return weights @ v
    return np.where(seen[..., None], weights[..., None] * v[..., None, :, :], 0).sum(-2)
