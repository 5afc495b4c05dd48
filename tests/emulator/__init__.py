"""Runs unchanged CUDA kernels on the CPU, and compiles each launched signature to real cubins.

A kernel's module may excuse it from a check, in a dict from its name to the reason:
``FLOAT64_REASONS`` for float64 arithmetic without a float64 argument, and ``ORDER_REASONS`` for
scratch output that depends on the order of threads. ``NUMBAOPS_SKIP_CUBINS=1`` skips the cubins.
"""

import functools

import numpy as np

from numbaops._runtime.cuda import download, runtime
from numbaops._runtime.device_array import DeviceArray

from . import driver
from .errors import KernelError

__all__ = ["REAL_DRIVER", "KernelError", "install", "to_device_strided", "to_host"]

REAL_DRIVER = {
    name: getattr(runtime, name)
    for name in ("_describe_device", "_allocate", "_copy_in", "_copy_out", "_export", "_start")
}


@functools.cache
def install():
    """Replace the driver, unless there is a GPU. Returns whether kernels are emulated."""
    if runtime.cuda.is_available():
        return False
    for name in REAL_DRIVER:
        setattr(runtime, name, getattr(driver, name.removeprefix("_")))
    runtime.MAX_BLOCKS = 3  # so that small inputs go round the grid-stride loops
    return True


def to_device_strided(host):
    """Upload `host` with its strides, alignment, byte order and read-only flag."""
    low, high = np.lib.array_utils.byte_bounds(host)
    offset = host.ctypes.data - low + low % 16
    memory = np.full(high - low + 16, 0xFF, np.uint8)
    if host.size:
        np.ndarray(host.shape, host.dtype, memory, offset, host.strides)[...] = host
    view = runtime.upload(memory, None).restride(host.shape, host.strides, host.dtype, offset)
    return driver.ForeignArray(view, read_only=not host.flags.writeable)


def to_host(array):
    """A NumPy copy of any device array."""
    return download(DeviceArray.wrap(array))
