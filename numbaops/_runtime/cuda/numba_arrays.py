"""Results as Numba's device arrays. What this needs of numba-cuda's private API is all here."""

import functools
from collections.abc import Callable
from typing import Any

from cuda.bindings.driver import CUdeviceptr, CUstream

from .. import dlpack
from ..device_array import DeviceArray
from .compiler import cuda
from .driver import DEFAULT_STREAM, Gpu, gpu_holding, order

Stream, MemoryPointer = cuda.cudadrv.driver.Stream, cuda.cudadrv.driver.MemoryPointer


class DeviceNDArray(cuda.cudadrv.devicearray.DeviceNDArray):
    """Numba's array, which also says that work may be pending on the default stream, and has DLPack."""

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        is_dense = self.is_c_contiguous() or not self.size
        return {
            "version": 3,
            "data": (int(self.gpu_data.device_pointer), False),
            "shape": self.shape,
            "strides": None if is_dense else self.strides,
            "typestr": self.dtype.str,
            "stream": int(self.stream) or DEFAULT_STREAM,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, gpu_holding(int(self.gpu_data.device_pointer)).number

    def __dlpack__(
        self, *, stream: int | None = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> Any:
        x, device = DeviceArray.wrap(self), self.__dlpack_device__()
        if copy or (dl_device is not None and tuple(dl_device) != device):
            raise BufferError("this array is shared through DLPack only where it is, without a copy")
        if stream != dlpack.NO_ORDER and (stream or DEFAULT_STREAM) != x.stream:
            with gpu_holding(x.address):
                order(x.stream or DEFAULT_STREAM, stream or DEFAULT_STREAM)
        return dlpack.capsule_of(x.geometry, self, device[1], max_version)


def own_stream(owner: Any, handle: int) -> Any:
    """The stream of Numba's with this `handle` that `owner` keeps alive, or None."""
    held = getattr(owner, "stream", None)
    return held if isinstance(held, Stream) and not held.external and int(held) == handle else None


@functools.cache
def _context(gpu: Gpu) -> Any:
    with gpu:
        return cuda.current_context()


def exporter(x: DeviceArray, gpu: Gpu, handle: int, keeper: Any) -> Callable[[Any, int], Any]:
    """Numba's constructor costs as much as a launch, so each array is a copy of one that it made."""
    stream = keeper or (0 if handle == DEFAULT_STREAM else Stream(CUstream(handle), external=True))
    # Numba takes any zero stride for a broadcast, even on an axis of length 1.
    strides = tuple(step if n > 1 else step or x.itemsize for step, n in zip(x.strides, x.shape))
    with gpu:
        model = vars(DeviceNDArray(x.shape, strides, x.dtype, stream, gpu_data=True))
    context, size = _context(gpu), model["alloc_size"]

    def export(owner: Any, address: int) -> Any:
        y = object.__new__(DeviceNDArray)
        y.__dict__ = model.copy()
        y.gpu_data = MemoryPointer(context, CUdeviceptr(address if size else 0), size, owner)
        return y

    return export
