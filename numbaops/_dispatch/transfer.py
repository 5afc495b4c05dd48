"""Moving arrays between the host and a GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._compiler.errors import Rejected
from .._runtime.arrays import gpu
from .._runtime.device_array import DeviceArray
from .convert import as_array
from .packed import PackedWeight, assembled

FRAMEWORK_MEMORY: list[Callable[[Any], Any]] = []
"""Each gives the memory of its framework's array, and anything else as it is."""


def without_framework(x: Any) -> Any:
    """A constant's values, for a function that is no op. NumPy cannot read every tensor by itself."""
    for memory_of in FRAMEWORK_MEMORY:
        x = memory_of(x)
    return x


def _read(op: str, x: Any) -> Any:
    try:
        return as_array("x", x)
    except Rejected as rejected:
        raise rejected.named(op) from None


def to_device(x: Any) -> Any:
    """`x` on the GPU: a CuPy array if CuPy is installed, else a Numba device array.

    An array that is on a GPU already is returned as it is. A `PackedWeight` stays one.
    """
    if type(x) is PackedWeight:
        return assembled(to_device(x._data), x.format, x.shape)
    array = _read("to_device", x)
    return x if isinstance(array, DeviceArray) else gpu().to_device(array)


def to_numpy(x: Any) -> np.ndarray:
    """`x` as a NumPy array. A GPU array is copied, after the work queued on it is done."""
    array = _read("to_numpy", x)
    return gpu().download(array) if isinstance(array, DeviceArray) else array
