"""The little of CuPy that the package calls, over NumPy."""

from types import SimpleNamespace

import numpy as np

stream = SimpleNamespace(ptr=9)


class MemoryPointer:
    __module__ = "cupy.cuda.memory"

    def __init__(self, memory, ptr):
        self.memory, self.ptr = memory, ptr

    def __add__(self, offset):
        return MemoryPointer(self.memory, self.ptr + offset)


def _alloc(size):
    memory = np.empty(size + 256, np.uint8)
    return MemoryPointer(memory, memory.ctypes.data + -memory.ctypes.data % 256)


cuda = SimpleNamespace(get_current_stream=lambda: stream, alloc=_alloc)


class ndarray:
    __module__ = "cupy"

    def __init__(self, shape, dtype, memptr, strides):
        self._host = np.ndarray(shape, dtype, memptr.memory, memptr.ptr - memptr.memory.ctypes.data, strides)
        self.data, self.tolist = memptr, self._host.tolist

    @property
    def __cuda_array_interface__(self):
        return self._host.__array_interface__ | {"stream": stream.ptr or 1}
