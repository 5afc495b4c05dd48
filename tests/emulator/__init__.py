"""Runs unchanged CUDA kernels on the CPU, and compiles each launched signature to real cubins.

A kernel's module may excuse it from a check, in a dict from its name to the reason:
``FLOAT64_REASONS`` for float64 arithmetic without a float64 argument, ``STACK_REASONS`` for local memory,
and ``ORDER_REASONS`` for scratch output that depends on the order of threads.
``NUMBAOPS_SKIP_CUBINS=1`` skips the cubins.
"""

import contextlib
import functools
import os

import numpy as np
import pytest

from numbaops._runtime import cuda as runtime
from numbaops._runtime.cuda import blas, commands, compiler, driver, launching, numba_arrays, places
from numbaops._runtime.device_array import DeviceArray

from . import cublas
from .errors import KernelError
from .kernels import memory_at
from .libcuda import libcuda, poison

__all__ = ["ForeignArray", "KernelError", "install", "libcuda", "to_device_strided", "to_host"]


@functools.cache
def install():
    """Replace the driver, unless there is a GPU. Returns whether kernels are emulated."""
    try:
        return not driver.gpu_count()
    except RuntimeError as error:
        if os.environ.get("NUMBAOPS_REQUIRE_GPU"):
            pytest.exit(str(error), 1)
    driver.api, blas._library = libcuda, lambda: cublas
    compiler.cubin_of = lambda kernel, signature, capability: (None, (kernel, signature))
    of_numba = compiler.cuda.cudadrv.devices  # its arrays ask for a context even to be sliced
    numba_arrays._context = of_numba.get_context = lambda *_: None
    of_numba._runtime.ensure_context = contextlib.nullcontext
    launching.MAX_BLOCKS = 3  # so that small inputs go round the grid-stride loops
    launching.MULTIPROCESSORS = 2  # and take the paths of both few blocks and many
    blas.WORKSPACE_BYTES = 256
    places.take = _poisoning(places.take)
    launching.submit = _watching(launching.submit)
    return True


def _poisoning(take):
    def poisoned(size, place):
        block = take(size, place)
        poison(block.address, size + size % 2)
        return block

    return poisoned


def _watching(submit):
    """Tell the mock what a kernel reaches by address, and catch a write to an array that is read-only."""

    def on_host(x):
        return memory_at(x.address, x.shape, x.dtype, x.strides)

    def watched(command, reaches=()):
        if isinstance(command, commands.Launch):
            libcuda.reached.pop(command._parameters, None)
            if reaches:
                libcuda.reached[command._parameters] = list(map(on_host, reaches))
        arrays = [] if runtime.recording() else command.arrays.values()
        writeable = [x for x in arrays if x.flags.writeable]
        fixed = [on_host(x) for x in arrays if not any(map(x.overlaps, writeable))]
        before = [x.tobytes() for x in fixed]
        submit(command, reaches)
        if before != [x.tobytes() for x in fixed]:
            raise KernelError(f"{command.kernel.__name__}: wrote to an array that is read-only")

    return watched


class ForeignArray:
    """A device array of some other library: the interface, and no ``__array__``."""

    def __init__(self, view, read_only=False, stream=None):
        self._view = view
        self.shape, self.dtype, self.strides = view.shape, view.dtype, view.strides
        self.ndim, self.size = view.ndim, view.size
        changes = {"data": (view.address, read_only), "stream": stream}
        self.__cuda_array_interface__ = view.__cuda_array_interface__ | changes


def to_device_strided(host):
    """Upload `host` with its strides, alignment, byte order and read-only flag."""
    low, high = np.lib.array_utils.byte_bounds(host)
    offset = host.ctypes.data - low + low % 16
    memory = np.full(high - low + 16, 0xFF, np.uint8)
    if host.size:
        np.ndarray(host.shape, host.dtype, memory, offset, host.strides)[...] = host
    view = runtime.upload(memory, None).restride(host.shape, host.strides, host.dtype, offset)
    return ForeignArray(view, read_only=not host.flags.writeable)


def to_host(array):
    """A NumPy copy of any device array."""
    return runtime.download(DeviceArray.wrap(array))
