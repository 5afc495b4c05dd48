"""The von Mises-Fisher distribution, in NumPy and SciPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..bessel.reference import bessel_ratio, log_series
from ..random.reference import normal, philox

__all__ = ["vmf_entropy", "vmf_kl", "vmf_log_prob", "vmf_sample"]

_NODES, _WEIGHTS = special.roots_sh_legendre(64)


def _log_area(dim: int) -> float:
    return float(np.log(2) + dim / 2 * np.log(np.pi) - special.gammaln(dim / 2))


def vmf_log_prob(x: ArrayLike, loc: ArrayLike, kappa: ArrayLike) -> np.ndarray:
    x, loc, kappa = (np.asarray(a, np.float64) for a in (x, loc, kappa))
    return kappa * (x * loc).sum(-1) - log_series(x.shape[-1] / 2 - 1, kappa) - _log_area(x.shape[-1])


def vmf_kl(kappa: ArrayLike, dim: int) -> np.ndarray:
    return np.asarray(kappa, np.float64) * bessel_ratio(dim / 2 - 1, kappa) - log_series(dim / 2 - 1, kappa)


def vmf_entropy(kappa: ArrayLike, dim: int) -> np.ndarray:
    return _log_area(dim) - vmf_kl(kappa, dim)


def _angle(share: np.ndarray, kappa: np.ndarray, dim: int) -> np.ndarray:
    """The angle from the mean direction below which `share` of the samples lie, by bisection."""
    share, kappa = share[..., None], kappa[..., None]
    centre = np.arctan(np.sqrt((dim - 1) * (dim - 1 + np.hypot(dim - 1, 2 * kappa)) / 2) / (kappa + 1e-100))
    reach = 14 / np.sqrt(kappa + dim - 1)
    start, end = np.maximum(centre - reach, 0), np.minimum(centre + reach, np.pi)

    def mass(stop: np.ndarray) -> np.ndarray:
        t = start + (stop - start) * _NODES
        log_density = 2 * kappa * (np.sin(centre / 2) ** 2 - np.sin(t / 2) ** 2)
        log_density += (dim - 2) * np.log(np.sin(t) / np.sin(centre))
        return (stop - start) * (np.exp(log_density) @ _WEIGHTS)[..., None]

    low, high, target = start, end, share * mass(end)
    for _ in range(52):
        middle = (low + high) / 2
        short = mass(middle) < target
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return low


def vmf_sample(loc: ArrayLike, kappa: ArrayLike, seed: int, offset: int = 0) -> np.ndarray:
    loc, kappa = np.broadcast_arrays(np.asarray(loc, np.float64), np.asarray(kappa, np.float64)[..., None])
    rows, dim = loc.shape[:-1], loc.shape[-1]
    blocks = np.arange(loc.size // dim, dtype=np.uint64).reshape(rows) + np.uint64(2**63)
    angle = _angle(np.asarray((philox(seed, offset, blocks)[0] + 0.5) / 2**32), kappa[..., 0], dim)
    first = np.arange(dim) == 0
    n = np.where(first, 0.0, normal(loc.shape, seed, offset))
    n /= np.linalg.norm(n, axis=-1, keepdims=True)
    h = loc + np.where(loc[..., :1] < 0, -1.0, 1.0) * first
    tangent = n - h * (loc * n).sum(-1, keepdims=True) / (1 + np.abs(loc[..., :1]))
    return np.cos(angle) * loc + np.sin(angle) * tangent
