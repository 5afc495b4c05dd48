"""Checking indices, and other bounded values, before a kernel uses them."""

import functools
import math
from typing import Any

from ..._compiler.errors import fail
from ..._compiler.inline import compiled_as
from ..._lang import Array, Flat, compiled, inline
from ..._runtime.arrays import backends, host
from ..._runtime.placeholders import Placeholder
from . import cpu

_device = backends(__name__)
_OUTSIDE = "{} holds {}, which is outside the range [{}, {})"


def check_indices(name: str, indices: Array, low: int, high: int, ignore: int | None = None) -> None:
    """Raise `IndexError` at the first of `indices` that is neither in ``[low, high)`` nor `ignore`.

    `indices` is C-contiguous int64 of any rank. On a GPU this synchronises.
    """
    if type(indices) is Placeholder:
        _recordable_check(name)(indices, low, high, ignore)
    else:
        _check(name, indices, low, high, ignore)


@inline
def first_outside(indices: Array, low: int, high: int) -> int:
    """The position of the first index that is not in ``[low, high)``, or their number. A GPU synchronises."""
    return _device(indices).first_outside(indices, low, high, None)


def _check(name: str, indices: Array, low: int, high: int, ignore: int | None = None) -> None:
    position = _device(indices).first_outside(indices, low, high, ignore)
    if position < indices.size:
        value = host(indices.reshape(indices.size)[position : position + 1])[0]
        fail(IndexError, _OUTSIDE, name, value, low, high)


compiled_as(check_indices)(lambda *_: _check)


@functools.cache
def _recordable_check(name: str) -> Any:
    """The whole check as one launch, so that what a front launches does not depend on the indices."""

    @compiled
    def check_range(indices: Flat, low: int, high: int, ignore: int | None) -> None:
        position = cpu.first_outside(indices, low, high, ignore)
        if position < indices.size:
            fail(IndexError, _OUTSIDE, name, indices[position], low, high)

    return check_range


@inline
def check_non_negative(name: str, x: Array) -> None:
    """Raise `ValueError` at the first negative value of the floats `x`. On a GPU this synchronises."""
    position = _device(x).first_outside(x, 0.0, math.nan, None)  # nothing compares above NaN
    if position < x.size:
        value = host(x.reshape(x.size)[position : position + 1])[0]
        fail(ValueError, "{} holds {}, but must not be negative", name, value)
