"""Indices as one-hot rows."""

from typing import Any

import numpy as np

from ..._algorithms.indices import check_indices
from ..._compiler.halves import is_half, is_real
from ..._dispatch.front import (
    Array,
    DType,
    Indices,
    Out,
    backends,
    check_at_least_zero,
    compiled_as,
    fail,
    op,
    result,
)

__all__ = ["one_hot"]

device = backends(__name__)


def _storage(dtype: Any) -> tuple[Any, int]:
    """A dtype of the same size that kernels can write, and the number in it that stands for one."""
    if not is_real(np.dtype(dtype)):
        fail(TypeError, "dtype is {}, but must hold real numbers of up to 64 bits", np.dtype(dtype))
    return (np.uint16, int(np.ones((), dtype).view(np.uint16))) if is_half(np.dtype(dtype)) else (dtype, 1)


compiled_as(_storage)(lambda dtype: lambda dtype: (dtype, 1))


@op
def one_hot(indices: Indices, num_classes: int, dtype: DType = np.float32, *, out: Out = None) -> Array:
    """Rows of zeros with a one at each index, with shape ``indices.shape + (num_classes,)``.

    Examples
    --------
    >>> one_hot([2, 0], 3)
    array([[0., 0., 1.],
           [1., 0., 0.]], dtype=float32)
    """
    check_at_least_zero("num_classes", num_classes)
    if num_classes >= 2**60:  # NumPy has no longer rows, even in an empty array
        fail(ValueError, "num_classes is {}, but must be under 2**60", num_classes)
    stored, one = _storage(dtype)
    check_indices("indices", indices, 0, num_classes)
    y = result(out, indices.shape + (num_classes,), indices, dtype)
    device(y).mark(indices.reshape(indices.size), one, y.reshape(indices.size, num_classes).view(stored))
    return y
