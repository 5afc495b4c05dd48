"""The order of axes in memory that NumPy would give a result. It decides whether a reshape is a view."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .mutable import Mutable


def follow_layout(result: Any, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Give `result` the layout of ``function(*operands)``, which NumPy computes on tiny stand-ins."""
    if not isinstance(result, Mutable) or len(result.shape) < 2 or all(map(_is_c_ordered, operands)):
        return result
    with np.errstate(all="ignore"):
        return result.laid_out_like(function(*map(_stand_in, operands)))


def _is_c_ordered(x: Any) -> bool:
    return x.is_c_ordered if isinstance(x, Mutable) else type(x) is not np.ndarray or x.flags.c_contiguous


def _stand_in(x: Any) -> Any:
    if isinstance(x, Mutable):
        x = x.layout
    elif type(x) is not np.ndarray:
        return (
            np.ones(np.minimum(np.shape(x), 2).astype(int))
            if isinstance(x, list) or hasattr(x, "shape")
            else x
        )
    shape = tuple(min(length, 2) for length in x.shape)
    distinct = tuple(length if stride else min(length, 1) for length, stride in zip(shape, x.strides))
    return np.broadcast_to(np.ones_like(x, np.float64, shape=distinct), shape)
