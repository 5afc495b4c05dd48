"""Gaussian likelihood and divergence, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._shared.reference import divided_sum

__all__ = ["gaussian_kl", "gaussian_nll"]


def _reduced(terms: np.ndarray, reduction: str) -> np.ndarray:
    if reduction == "none":
        return terms
    return divided_sum(terms, max(terms.size, 1) if reduction == "mean" else 1)


def gaussian_nll(x: ArrayLike, mean: ArrayLike, log_var: ArrayLike, reduction: str = "mean") -> np.ndarray:
    x, mean, log_var = (np.asarray(a, np.float64) for a in (x, mean, log_var))
    return _reduced((np.log(2 * np.pi) + log_var + (x - mean) ** 2 / np.exp(log_var)) / 2, reduction)


def gaussian_kl(
    mean: ArrayLike,
    log_var: ArrayLike,
    prior_mean: ArrayLike | None = None,
    prior_log_var: ArrayLike | None = None,
    reduction: str = "mean",
) -> np.ndarray:
    mean, log_var, prior_mean, prior_log_var = (
        np.asarray(0 if a is None else a, np.float64) for a in (mean, log_var, prior_mean, prior_log_var)
    )
    r = log_var - prior_log_var
    return _reduced((np.expm1(r) - r + (mean - prior_mean) ** 2 / np.exp(prior_log_var)) / 2, reduction)
