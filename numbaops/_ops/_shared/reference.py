"""What the NumPy references share."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def divided_sum(x: ArrayLike, divisor: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """``sum(x) / divisor`` in float64, also where only the sum overflows."""
    x, shrink = np.asarray(x, np.float64), 2.0**-64
    with np.errstate(over="ignore", invalid="ignore"):
        plain, shrunk = (np.sum(terms, axis, keepdims=keepdims) / divisor for terms in (x, x * shrink))
        return np.where(np.isfinite(plain), plain, shrunk / shrink)[()]


def log_sum_of_shifted(shifted: np.ndarray, axis: Any) -> np.ndarray:
    """``log(sum(exp(shifted)))`` with its axes kept, for lines whose maximum is 0. All ``-inf`` gives 0.

    The maximum's own term is left to `log1p`, since it would swallow the small ones.
    """
    below = np.where(shifted == 0, 0.0, np.exp(shifted)).sum(axis, keepdims=True)
    return np.log1p(below + np.maximum(np.sum(shifted == 0, axis, keepdims=True) - 1, 0))


def large_unit(x: np.ndarray, axis: Any) -> np.ndarray:
    """For each line, a power of two in whose units no sum of squares overflows. It is 1 for ordinary data."""
    return np.where(np.abs(x).max(axis, keepdims=True, initial=0) > 2.0**400, 2.0**600, 1.0)
