"""The runtime's six driver functions, over host memory."""

import math
import os
import threading
from types import SimpleNamespace

import numpy as np

from numbaops._runtime.cuda import download, runtime
from numbaops._runtime.device_array import DeviceArray

from . import cubins, scheduler, twins
from .errors import KernelError, is_excused
from .machine import poison

_MAX_GRID, _MAX_BLOCK, _MAX_THREADS = (2**31 - 1, 65535, 65535), (1024, 1024, 64), 1024
_running = threading.RLock()


class ForeignArray:
    """A device array of some other library: the interface, and no ``__array__``."""

    def __init__(self, view, read_only=False):
        self._view = view
        self.shape, self.dtype, self.strides = view.shape, view.dtype, view.strides
        self.ndim, self.size = view.ndim, view.size
        self.__cuda_array_interface__ = view.__cuda_array_interface__ | {"data": (view.address, read_only)}

    def copy_to_host(self):
        return download(self._view)


def on_host(array):
    """The memory of a `DeviceArray` as a writeable ndarray."""
    interface = array.__cuda_array_interface__ | {"data": (array.address or 256, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array)).view(array.dtype)


def describe_device():
    return "emulated on the CPU"


def allocate(shape, dtype, like):
    memory = np.empty(shape, dtype)
    memory.reshape(-1).view(np.uint8).fill(poison(dtype))
    interface = memory.__array_interface__ | {"stream": None if like is None else like.stream}
    return ForeignArray(DeviceArray.wrap(SimpleNamespace(__cuda_array_interface__=interface, memory=memory)))


def copy_in(array, host):
    on_host(array)[...] = host


def copy_out(host, array):
    host[...] = on_host(array)


def export(array):
    return ForeignArray(array)


def start(kernel, grid, block, args, arrays):
    name = kernel.py_func.__name__
    within = all(1 <= n <= limit for n, limit in zip(grid + block, _MAX_GRID + _MAX_BLOCK))
    if not within or len(grid + block) != 6 or math.prod(block) > _MAX_THREADS:
        raise KernelError(f"{name}: illegal launch with grid {grid} and block {block}")
    if not all(array.flags.aligned for array in arrays):
        raise KernelError(f"{name}: an array is misaligned")
    for leaf in runtime.leaves(args):
        if not (leaf is None or isinstance(leaf, DeviceArray | int | float | np.number | np.bool_)):
            raise KernelError(f"{name}: a {type(leaf).__name__} cannot be passed to a kernel")
    args = runtime.map_leaves(lambda leaf: on_host(leaf) if isinstance(leaf, DeviceArray) else leaf, args)
    with _running:
        program = twins.program(kernel, args)
        if os.environ.get("NUMBAOPS_SKIP_CUBINS") != "1":
            cubins.prove(kernel, program.signature)
        _run_in_both_orders(
            kernel, arrays, lambda reverse: scheduler.run(program, grid, block, args, reverse)
        )


def _run_in_both_orders(kernel, arrays, run):
    name = kernel.py_func.__name__
    memories = [on_host(array).view(f"u{array.itemsize}") for array in arrays]
    before = [memory.copy() for memory in memories]
    run(False)
    written = {k: memory.copy() for k, memory in enumerate(memories) if (memory != before[k]).any()}
    for k in written:
        if not any(other.flags.writeable and other.overlaps(arrays[k]) for other in arrays):
            raise KernelError(f"{name}: wrote to array {k}, which is read-only")
        memories[k][...] = before[k]
    run(True)
    if is_excused(kernel, "ORDER_REASONS"):
        return
    for k, memory in enumerate(memories):
        if (memory != written.get(k, before[k])).any():
            raise KernelError(
                f"{name}: array {k} depends on the order of threads (a race or missing barrier)"
            )
