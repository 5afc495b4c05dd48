"""``np.shares_memory`` for compiled code."""

import numpy as np

from .._dispatch.compiled_arrays import extent_of, overlaps
from .._lang import Array, address_of, inline


@inline
def _address(x: Array, index: int) -> int:
    """Of a different element of `x` for each `index` below its size."""
    address = address_of(x)
    for length, stride in zip(x.shape + (1,), x.strides + (0,)):
        address, index = address + index % length * stride, index // length
    return address


@inline
def share_memory(a: Array, b: Array) -> bool:
    """Exact, since the columns of a matrix interleave and yet are apart."""
    if a.size == 0 or b.size == 0 or not overlaps(a, b):
        return False
    low, high = extent_of(a)
    is_in_a = np.zeros(high - low, np.bool_)
    for i in range(a.size):
        start = _address(a, i) - low
        for byte in range(start, start + a.itemsize):
            is_in_a[byte] = True
    for i in range(b.size):
        start = _address(b, i) - low
        for byte in range(max(start, 0), min(start + b.itemsize, high - low)):
            if is_in_a[byte]:
                return True
    return False
