"""The metric-learning losses, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._shared.reference import divided_sum

__all__ = ["angular_loss", "proxy_nca_loss"]


def proxy_nca_loss(x: ArrayLike, proxies: ArrayLike, labels: ArrayLike) -> np.ndarray:
    x, proxies = np.asarray(x, np.float64), np.asarray(proxies, np.float64)
    lengths = np.linalg.norm(proxies, axis=1, keepdims=True)
    d = np.square(x[:, None] - proxies / np.where(lengths == 0, 1.0, lengths)).sum(2)
    is_label = np.asarray(labels)[:, None] == np.arange(len(proxies))
    losses = d[is_label] + np.logaddexp.reduce(np.where(is_label, -np.inf, -d), axis=1)
    return divided_sum(losses, max(len(x), 1))


def angular_loss(anchors: ArrayLike, positives: ArrayLike, alpha: float = 45.0) -> np.ndarray:
    a, p = np.asarray(anchors, np.float64), np.asarray(positives, np.float64)
    t = np.tan(np.radians(alpha)) ** 2
    f = 4 * t * (a + p) @ p.T - 2 * (1 + t) * (a * p).sum(1, keepdims=True)
    np.fill_diagonal(f, 0.0)
    return divided_sum(np.logaddexp.reduce(f, axis=1), max(len(a), 1))
