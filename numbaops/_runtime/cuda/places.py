"""Where work on an array goes: its GPU, its stream, and the library that allocates results like it."""

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..device_array import DeviceArray
from .driver import DEFAULT_STREAM, PER_THREAD_STREAM, Gpu, gpu_holding
from .numba_arrays import exporter, own_stream
from .pool import take

Exporter = Callable[[Any, int], Any]
"""From the owner of some memory and an address in it, to an array of a fixed shape, strides and dtype."""


class Allocator:
    """For Numba's arrays, and those of any library that has no class of its own here."""

    def stream(self, named: int | None, gpu: Gpu) -> int:
        """That of an array which names this one."""
        return named or DEFAULT_STREAM

    def allocate(self, size: int, place: "Place", like: Any) -> tuple[Any, int]:
        """The owner and the address of new bytes. `like` is the owner of another array at `place`."""
        block = take(size, place)
        return block, block.address

    def exporter(self, x: DeviceArray, place: "Place") -> Exporter:
        return exporter(x, place.gpu, place.stream, place.keeper)


class _Cupy(Allocator):
    def stream(self, named: int | None, gpu: Gpu) -> int:
        with gpu:
            return _cupy().cuda.get_current_stream().ptr or DEFAULT_STREAM

    def allocate(self, size: int, place: "Place", like: Any) -> tuple[Any, int]:
        with place.gpu:
            memory = _cupy().cuda.alloc(size)
        return memory, memory.ptr

    def exporter(self, x: DeviceArray, place: "Place") -> Exporter:
        shape, dtype, strides, size, ndarray = x.shape, x.dtype, x.strides, x.size, _cupy().ndarray

        def export(owner: Any, address: int) -> Any:
            memory = owner.data if isinstance(owner, ndarray) else owner
            return ndarray(shape, dtype, memory + (address - memory.ptr if size else 0), strides)

        return export


class _Torch(Allocator):
    def stream(self, named: int | None, gpu: Gpu) -> int:
        return sys.modules["torch"].cuda.current_stream(gpu.number).cuda_stream or DEFAULT_STREAM

    def allocate(self, size: int, place: "Place", like: Any) -> tuple[Any, int]:
        memory = like.new_empty(size, dtype=sys.modules["torch"].uint8)
        return memory, memory.data_ptr()

    def exporter(self, x: DeviceArray, place: "Place") -> Exporter:
        shape, dtype, itemsize = x.shape, getattr(sys.modules["torch"], x.dtype.name), x.itemsize
        steps = [stride // itemsize for stride in x.strides]

        def export(owner: Any, address: int) -> Any:
            """It is no view to autograd, which would refuse to let one be written to."""
            storage = owner.untyped_storage()
            offset = address and (address - storage.data_ptr()) // itemsize
            return owner.new_empty(0, dtype=dtype).set_(storage, offset, shape, steps)

        return export


def _cupy() -> Any:
    import cupy

    return cupy


POOL, CUPY, TORCH = Allocator(), _Cupy(), _Torch()


@functools.cache
def allocator_for(owner: type) -> Allocator:
    packages = {cls.__module__.partition(".")[0] for cls in owner.__mro__}
    return CUPY if "cupy" in packages else TORCH if "torch" in packages else POOL


class Place(NamedTuple):
    gpu: Gpu
    stream: int
    allocator: Allocator
    keeper: Any
    """Numba's object for the stream, which destroys it with its last reference. Otherwise None."""
    thread: int
    """Tells the pool's lists apart for one handle, as those of the per-thread stream must be."""


def place_at(owner: Any, address: int, named: int | None) -> Place:
    """That of an array with this owner, address and stream."""
    allocator, gpu = allocator_for(type(owner)), gpu_holding(address)  # type: ignore[arg-type]
    stream = allocator.stream(named, gpu)
    if stream == DEFAULT_STREAM:
        return Place(gpu, stream, allocator, None, 0)
    thread = threading.get_ident() if stream == PER_THREAD_STREAM else 0
    return Place(gpu, stream, allocator, own_stream(owner, stream), thread)


def place_of(x: DeviceArray | None) -> Place:
    """With no array, that is the current GPU, and CuPy if it is installed."""
    if x is not None:
        return place_at(x.owner, x.address, x.stream)
    gpu = gpu_holding(0)
    try:
        return Place(gpu, CUPY.stream(None, gpu), CUPY, None, 0)
    except ImportError:
        return Place(gpu, DEFAULT_STREAM, POOL, None, 0)


def fresh(shape: tuple[int, ...], dtype: np.dtype[Any], size: int, place: Place, like: Any) -> DeviceArray:
    """A new array of `size` bytes."""
    try:
        owner, address = place.allocator.allocate(size, place, like)
    except MemoryError as error:
        raise MemoryError(f"cannot allocate a {dtype} array of shape {shape} on the GPU") from error
    return DeviceArray.at(address, shape, None, dtype, owner, place.stream)
