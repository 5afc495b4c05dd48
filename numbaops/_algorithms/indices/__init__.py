"""Checking indices, and other bounded values, before a kernel uses them."""

import math

from ..._compiler.errors import fail
from ..._lang import Array, inline
from ..._runtime.arrays import backends, host

_device = backends(__name__)


@inline
def check_indices(name: str, indices: Array, low: int, high: int, ignore: int | None = None) -> None:
    """Raise `IndexError` at the first of `indices` that is neither in ``[low, high)`` nor `ignore`.

    `indices` is C-contiguous int64 of any rank. On a GPU this synchronises.
    """
    position = _device(indices).first_outside(indices, low, high, ignore)
    if position < indices.size:
        value = host(indices.reshape(indices.size)[position : position + 1])[0]
        fail(IndexError, "{} holds {}, which is outside the range [{}, {})", name, value, low, high)


@inline
def check_non_negative(name: str, x: Array) -> None:
    """Raise `ValueError` at the first negative value of the floats `x`. On a GPU this synchronises."""
    position = _device(x).first_outside(x, 0.0, math.nan, None)  # nothing compares above NaN
    if position < x.size:
        value = host(x.reshape(x.size)[position : position + 1])[0]
        fail(ValueError, "{} holds {}, but must not be negative", name, value)
