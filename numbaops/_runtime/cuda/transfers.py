"""New arrays on a GPU, and copies between it and the host."""

import collections
import functools
import math
import threading
from typing import Any

import numpy as np

from ..._compiler.halves import is_real
from ..device_array import DeviceArray, OnGpu
from ..placeholders import NeedsValues
from . import pool
from .driver import call, check_not_captured
from .places import Exporter, Place, fresh, place_of
from .plans import recording

MOST_CONSTANTS = 1024
STAGED_BYTES = 1 << 20
"""An upload of up to this size goes through a private copy, and so needs no wait."""

_constants: collections.OrderedDict[Any, DeviceArray] = collections.OrderedDict()
_constants_lock = threading.Lock()


def to_device(host: Any) -> Any:
    """Copy a host array to the GPU: a CuPy array if CuPy is installed, else a Numba device array."""
    return export(upload(host, None))


def placed_like(like: OnGpu | None) -> Place:
    return recorded.place if (recorded := recording()) else place_of(like)


def _owner_like(like: OnGpu | None) -> Any:
    """That of an array at the place `placed_like`."""
    return recorded.owner if (recorded := recording()) else getattr(like, "owner", None)


def allocate(shape: Any, dtype: Any, like: DeviceArray | None) -> DeviceArray:
    """A new array from the library, device and stream of `like`."""
    shape = tuple(map(int, shape)) if isinstance(shape, tuple | list) else (int(shape),)
    dtype, owner = np.dtype(dtype), _owner_like(like)
    if min(shape, default=0) < 0:
        raise ValueError(f"negative dimensions are not allowed, got {shape}")
    if (size := math.prod(shape) * dtype.itemsize) >= 2**56:
        raise MemoryError(f"cannot allocate a {dtype} array of shape {shape}")
    if (recorded := recording()) and not recorded.pinned:
        return recorded.allocate(shape, dtype, size, owner)
    return fresh(shape, dtype, size, placed_like(like), owner)


def _native(host: Any) -> np.ndarray:
    host = np.asarray(host)
    if not is_real(host.dtype):
        raise TypeError(f"only real numbers and booleans can be copied to the GPU, got {host.dtype}")
    return np.asarray(host, host.dtype.newbyteorder("="), order="C")


def _copied_in(host: np.ndarray, place: Place, like: OnGpu | None) -> DeviceArray:
    array = fresh(host.shape, host.dtype, host.nbytes, place, _owner_like(like))
    if host.size:
        # The driver has read pageable memory by the time it returns, but reads pinned memory later.
        source = host.copy() if host.nbytes <= STAGED_BYTES else host
        with place.gpu:
            check_not_captured(place.stream)
            call("cuMemcpyHtoDAsync", array.address, source.ctypes.data, host.nbytes, place.stream)
            if source is host:
                call("cuStreamSynchronize", place.stream)
    return array


def upload(host: Any, like: OnGpu | None) -> DeviceArray:
    """A C-contiguous copy of `host` in native byte order, placed as by `allocate`."""
    if recording():
        raise NeedsValues
    return _copied_in(_native(host), place_of(like), like)


def constant(host: Any, like: OnGpu) -> DeviceArray:
    """`upload` for a table that no kernel writes to. It stays on the GPU for the next call that needs it."""
    host, place = _native(host), placed_like(like)
    if host.nbytes > STAGED_BYTES:
        return _copied_in(host, place, like)
    key = place, host.dtype, host.shape, host.tobytes()
    with _constants_lock:
        if key not in _constants:
            # In a list of its own, it cannot displace the temporaries whose addresses a table may hold.
            _constants[key] = _copied_in(host, place._replace(thread=~place.thread), like)
            if len(_constants) > MOST_CONSTANTS:
                _constants.popitem(last=False)
        _constants.move_to_end(key)
        return _constants[key]


def download_contiguous(array: DeviceArray) -> np.ndarray:
    """A host copy of a C-contiguous array. Waits for its stream."""
    if recording():
        raise NeedsValues
    host = np.empty(array.shape, array.dtype)
    if array.size:
        with (place := place_of(array)).gpu:
            call("cuMemcpyDtoHAsync", host.ctypes.data, array.address, host.nbytes, place.stream)
            call("cuStreamSynchronize", place.stream)
    return host


def wait_for(array: DeviceArray) -> None:
    """Return when the work that is queued on its stream is done."""
    with (place := place_of(array)).gpu:
        call("cuStreamSynchronize", place.stream)


@functools.lru_cache(maxsize=1024)
def exporter(place: Place, shape: Any, strides: Any, dtype: Any) -> Exporter:
    return place.allocator.exporter(DeviceArray.at(0, shape, strides, dtype, None, None), place)


def export(array: OnGpu) -> Any:
    """`array` as the kind that it came from: CuPy's or PyTorch's, or else a Numba device array."""
    if recording():
        raise NeedsValues
    return exporter(place_of(array), array.shape, array.strides, array.dtype)(array.owner, array.address)


def release_memory() -> None:
    with _constants_lock:
        _constants.clear()
    exporter.cache_clear()
    pool.release()
