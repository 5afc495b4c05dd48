"""Launches and transfers. This is the only module that imports `numba.cuda`."""

import contextlib
import functools
import importlib.util
import math
import threading
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
from numba import types

from ..._compiler.errors import fail
from ..._compiler.halves import is_bfloat16
from ..._compiler.interrupts import uninterrupted
from ..._compiler.nested import leaves, map_leaves
from ..._compiler.numba_compat import load_registries
from ..device_array import DeviceArray, OnGpu

try:
    import numba_cuda  # noqa: F401
    from numba import cuda

    if not hasattr(np, "row_stack"):  # NumPy 2.5 dropped it, and numba-cuda 0.30 still implements it
        with mock.patch.object(np, "row_stack", lambda tup: np.vstack(tup), create=True):
            importlib.import_module("numba.cuda.np.arrayobj")
except Exception as error:
    raise ImportError(f"GPU arrays need numba-cuda: pip install 'numbaops[cuda]' ({error})") from error
if getattr(cuda, "implementation", None) != "NVIDIA":
    raise ImportError(
        "numba.cuda is Numba's own deprecated target, although numba-cuda is installed: install numba-cuda "
        "in this environment's site-packages, where its .pth file runs, and not through PYTHONPATH"
    )
if cuda.config.ENABLE_CUDASIM:
    raise ImportError("numbaops' kernels cannot run in Numba's CUDA simulator: unset NUMBA_ENABLE_CUDASIM")

WARP = 32
BLOCK = 256
"""Threads per block in `launch_flat`, `launch_warps` and `launch_blocks`."""

MAX_BLOCKS = 8192
"""Several waves on the largest GPUs. Kernels stride over the work that lies beyond."""


def describe_device() -> str:
    """The current GPU's name and compute capability. Raises if there is none."""
    return _describe_device()


def to_device(host: Any) -> Any:
    """Copy a host array to the GPU: a CuPy array if CuPy is installed, else a Numba device array."""
    _describe_device()
    return export(upload(host, None))


def allocate(shape: Any, dtype: Any, like: DeviceArray | None) -> DeviceArray:
    """A new array from the library, device and stream of `like`."""
    shape = tuple(map(int, shape)) if isinstance(shape, tuple | list) else (int(shape),)
    dtype = np.dtype(dtype)
    if min(shape, default=0) < 0:
        raise ValueError(f"negative dimensions are not allowed, got {shape}")
    if math.prod(shape) * dtype.itemsize >= 2**63:
        raise MemoryError(f"cannot allocate a {dtype} array of shape {shape}")
    return DeviceArray.wrap(_allocate(shape, dtype, like))


def upload(host: Any, like: OnGpu | None) -> DeviceArray:
    """A C-contiguous copy of `host` in native byte order, placed as by `allocate`."""
    host = np.asarray(host)
    if host.dtype.kind not in "biuf" and not is_bfloat16(host.dtype):
        raise TypeError(f"only real numbers and booleans can be copied to the GPU, got {host.dtype}")
    host = np.asarray(host, host.dtype.newbyteorder("="), order="C")
    array = allocate(host.shape, host.dtype, like)
    if array.size:
        _copy_in(_flat(array), _flat(host))
    return array


def download_contiguous(array: DeviceArray) -> np.ndarray:
    """A host copy of a C-contiguous array."""
    host = np.empty(array.shape, array.dtype)
    if array.size:
        _copy_out(_flat(host), _flat(array))
    return host


def _flat(array: Any) -> Any:
    """For a transfer. bfloat16 goes as its bits, since Python's buffers have no such type."""
    return array.ravel().view(np.uint16) if is_bfloat16(array.dtype) else array.ravel()


def export(array: OnGpu) -> Any:
    """`array` as a CuPy array if it came from CuPy, else as a Numba device array."""
    return _export(array)


def launch(kernel: Any, grid: Any, block: Any, *args: Any, reaches: tuple[Any, ...] = ()) -> None:
    """Queue `kernel` on the stream of its first array. Does nothing if the grid is empty.

    Python floats take the dtype of the first floating array; `numpy.float64` scalars keep theirs.
    `reaches` lists the arrays that the kernel finds by address, so that their streams are ordered too.
    """
    grid, block = _three(grid), _three(block)
    if 0 in grid:
        return
    arrays = [leaf for leaf in leaves((args, reaches)) if isinstance(leaf, DeviceArray)]
    real = next((array.dtype.type for array in arrays if array.dtype.kind == "f"), np.float64)

    def prepare(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray):
            raise TypeError(f"{kernel.__name__} was given a host array: upload it first")
        return real(leaf) if type(leaf) is float else leaf

    with np.errstate(over="ignore"):
        args = map_leaves(prepare, args)
    _start(kernel, grid, block, args, arrays)


def launch_flat(kernel: Any, n: int, *args: Any) -> None:
    """Launch a kernel that loops over ``grid_range(n)``: one thread per item."""
    launch(kernel, min(-(-n // BLOCK), MAX_BLOCKS), BLOCK, *args)


def launch_warps(kernel: Any, n: int, *args: Any) -> None:
    """Launch a kernel that loops over ``warp_range(n)``: one warp per item."""
    launch_flat(kernel, int(n) * WARP, *args)


def launch_blocks(
    kernel: Any, n: int, *args: Any, threads: int = BLOCK, reaches: tuple[Any, ...] = ()
) -> None:
    """Launch a kernel that loops over ``block_range(n)``: one block per item."""
    launch(kernel, min(n, MAX_BLOCKS), threads, *args, reaches=reaches)


def _three(extent: Any) -> tuple[int, ...]:
    extent = extent if isinstance(extent, tuple) else (extent,)
    return tuple(map(int, extent)) + (1,) * (3 - len(extent))


# The driver is reached through six functions: _describe_device, _allocate, _copy_in, _copy_out,
# _export and _start. The rest of this file serves only them.


@functools.cache
def _describe_device() -> str:
    if not cuda.is_available():
        raise RuntimeError("no CUDA driver or GPU was found")
    device = cuda.get_current_device()
    name = device.name.decode() if isinstance(device.name, bytes) else device.name
    return "{}, compute capability {}.{}".format(name, *device.compute_capability)


def _allocate(shape: tuple[int, ...], dtype: Any, like: DeviceArray | None) -> Any:
    with _place(like) as stream:
        if uses_cupy(like):
            import cupy

            return cupy.empty(shape, dtype)
        try:
            flat = cuda.device_array(math.prod(shape), dtype, stream=stream)
        except Exception as error:
            if "OUT_OF_MEMORY" in str(error):
                raise MemoryError(f"cannot allocate a {dtype} array of shape {shape} on the GPU") from error
            raise
        return _as_numba(DeviceArray.wrap(flat).reshape(shape)).bind(stream)


def _copy_in(array: DeviceArray, host: np.ndarray) -> None:
    with _place(array) as stream:
        # A queued copy stages pageable memory before it returns, but reads pinned memory later.
        _as_numba(array).copy_to_device(host.copy() if stream else host, stream=stream)


def _copy_out(host: np.ndarray, array: DeviceArray) -> None:
    with _place(array) as stream:
        _as_numba(array).copy_to_host(host, stream=stream)
        if stream:
            stream.synchronize()


def _export(array: DeviceArray) -> Any:
    if not uses_cupy(array):
        with _place(array) as stream:
            return _as_numba(array).bind(stream)
    import cupy

    memory = array.owner.data
    pointer = memory + (array.address - memory.ptr if array.size else 0)
    return cupy.ndarray(array.shape, array.dtype, pointer, array.strides)


def _start(kernel: Any, grid: Any, block: Any, args: tuple[Any, ...], arrays: list[DeviceArray]) -> None:
    with _place(*arrays) as stream:
        args = map_leaves(lambda leaf: _as_numba(leaf) if isinstance(leaf, DeviceArray) else leaf, args)
        handles = set(map(_stream_of, arrays)) - {int(stream)}
        others = [cuda.external_stream(handle) for handle in handles]
        for other in others:
            _order(other, stream)
        _configure(kernel, grid, block, stream)(*args)
        for other in others:
            _order(stream, other)


class _NoneAsNull:
    """A None argument compiles to an unused pointer, which numba-cuda cannot pass unaided."""

    @staticmethod
    def prepare_args(typ: Any, value: Any, **_: Any) -> tuple[Any, Any]:
        return (types.uint64, 0) if value is None else (typ, value)


_configuring = threading.Lock()


@functools.cache
def _prepare_compiler(target: Any) -> None:
    """Do the part of the first compile that Ctrl-C must not interrupt."""
    uninterrupted(load_registries, target)


def _configure(kernel: Any, grid: Any, block: Any, stream: Any) -> Any:
    config = cuda.config
    _prepare_compiler(kernel.targetdescr)
    with _configuring:
        if not kernel.targetoptions.get("extensions"):
            kernel.targetoptions["extensions"] = [_NoneAsNull]
        warns, config.CUDA_LOW_OCCUPANCY_WARNINGS = config.CUDA_LOW_OCCUPANCY_WARNINGS, 0
        try:
            return kernel[grid, block, stream]
        finally:
            config.CUDA_LOW_OCCUPANCY_WARNINGS = warns


def _as_numba(array: DeviceArray) -> Any:
    view = cuda.from_cuda_array_interface(array.__cuda_array_interface__, owner=array.owner, sync=False)
    view.dtype = array.dtype  # the interface cannot name bfloat16
    return view


def uses_cupy(array: OnGpu | None) -> bool:
    if array is None:
        return importlib.util.find_spec("cupy") is not None
    return any(cls.__module__.partition(".")[0] == "cupy" for cls in type(array.owner).__mro__)


def _stream_of(array: DeviceArray | None) -> int:
    """A stream's handle. An array that names none may have work queued on the default stream, 0."""
    if uses_cupy(array):
        import cupy

        return cupy.cuda.get_current_stream().ptr
    return 0 if array is None else array.stream or 0


def _device_of(array: DeviceArray) -> int | None:
    """The number of the GPU that holds `array`, or None if the current one will do."""
    if uses_cupy(array):
        return array.owner.device.id
    if not array.size or len(cuda.gpus) == 1:
        return None
    driver = cuda.cudadrv.driver
    ordinal = driver.binding.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(driver.driver.cuPointerGetAttribute(ordinal, array.address))


@contextlib.contextmanager
def _place(first: DeviceArray | None = None, *others: DeviceArray) -> Iterator[Any]:
    """Make the arrays' GPU current, and give the stream of the first."""
    found = (_device_of(array) for array in (first, *others) if array is not None)
    devices = sorted({device for device in found if device is not None})
    if len(devices) > 1:
        fail(ValueError, "arrays must be on one GPU, but these are on GPUs {} and {}", *devices[:2])
    with contextlib.ExitStack() as stack:
        if first is not None and uses_cupy(first):
            # Before Numba's, whose first visit to a GPU drops the current context if that is another's.
            stack.enter_context(first.owner.device)
        if devices:
            stack.enter_context(cuda.gpus[devices[0]])
        handle = _stream_of(first)
        # Numba destroys a stream with its last reference, so results must hold the object itself.
        held = None if first is None else getattr(first.owner, "stream", None)
        if isinstance(held, cuda.cudadrv.driver.Stream) and int(held.handle) == handle != 0:
            yield held
        else:
            yield cuda.external_stream(handle) if handle else 0


def _order(earlier: Any, later: Any) -> None:
    """Make the stream `later` wait for what `earlier` holds now. The host does not wait."""
    event = cuda.event(timing=False)
    event.record(earlier)
    event.wait(later)
