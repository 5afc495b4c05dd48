"""Exact reductions of traced 64-bit integers. The ops compute in floats, so they get the bits in pieces."""

from collections.abc import Callable
from typing import Any

import numpy as np

_PIECE = 22  # bits: float64 holds the sum of 2³¹ of these
_LOW = 2**32 - 1


def linear(op: Callable[[Any], Any], a: Any, dtype: Any) -> Any:
    """``op(a)`` in `dtype`, for an `op` that selects or adds elements. It wraps around as NumPy does."""
    if a.dtype.itemsize < 8:
        return op(a).astype(dtype)
    pieces = a & (2**_PIECE - 1), (a >> _PIECE) & (2**_PIECE - 1), a >> 2 * _PIECE
    low, middle, high = (op(piece).astype(dtype) for piece in pieces)
    return low + (middle << _PIECE) + (high << 2 * _PIECE)


def extreme(name: str, ops: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    """`max`, `min`, `argmax` or `argmin`. The low half decides among those whose high half is the best."""
    op = getattr(ops, name)
    if a.dtype.itemsize < 8:
        return op(a, axis, keepdims).astype(np.intp if name.startswith("arg") else a.dtype)
    high = (a >> 32).astype(np.float64)
    best = getattr(ops, name.removeprefix("arg"))(high, axis, True)
    loser = -np.inf if name.endswith("max") else np.inf
    low = op(ops.where(high == best, (a & _LOW).astype(np.float64), loser), axis, keepdims)
    if name.startswith("arg"):
        return low
    return (best.reshape(low.shape).astype(a.dtype) << 32) + low.astype(a.dtype)
