"""Bessel functions from SciPy. These inherit its limits: nothing above x = 1e9, and NaN or -inf where
the scaled function underflows and its power series overflows."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

__all__ = ["bessel_ratio", "log_bessel_ive"]


def log_series(order: float, x: ArrayLike) -> np.ndarray:
    """``log(Γ(v + 1) (2/x)^v I_v(x))``: for a small x, from its power series."""
    x = np.asarray(x, np.float64)
    k = np.arange(1, 100)
    with np.errstate(all="ignore"):
        summed = np.log1p(np.cumprod(x[..., None] ** 2 / (4 * k * (order + k)), -1).sum(-1))
        scaled = np.log(special.ive(order, x)) + x + special.gammaln(order + 1) - order * np.log(x / 2)
    return np.where(x**2 < 120 * (order + 1), summed, scaled)


def log_bessel_ive(order: float, x: ArrayLike) -> np.ndarray:
    x = np.asarray(x, np.float64)
    from_series = log_series(order, x) - x - special.gammaln(order + 1) + special.xlogy(order, x / 2)
    scaled = special.ive(order, x)
    return np.log(scaled, out=np.asarray(from_series), where=scaled > 1e-290)


def bessel_ratio(order: float, x: ArrayLike) -> np.ndarray:
    x = np.asarray(x, np.float64)
    from_series = x / (2 * order + 2) * np.exp(log_series(order + 1, x) - log_series(order, x))
    above = special.ive(order + 1, x)
    return np.divide(above, special.ive(order, x), out=np.asarray(from_series), where=above > 1e-290)
