"""The little of CuPy that the package calls, over NumPy."""

import contextlib
from types import SimpleNamespace

import numpy as np

STREAM = 9

cuda = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=STREAM))
matmul = np.matmul


class _Device(contextlib.nullcontext):
    id = 0


class _Pointer:
    def __init__(self, memory, ptr):
        self.memory, self.ptr = memory, ptr

    def __add__(self, offset):
        return _Pointer(self.memory, self.ptr + offset)


class ndarray(np.ndarray):
    __module__ = "cupy"
    device = _Device()

    def __new__(cls, shape, dtype, memptr, strides):
        offset = memptr.ptr - memptr.memory.ctypes.data
        array = super().__new__(cls, shape, dtype, memptr.memory, offset, strides)
        array._pointer = memptr
        return array

    @property
    def data(self):
        return self._pointer

    @property
    def __cuda_array_interface__(self):
        return self.__array_interface__ | {"stream": STREAM}


def empty(shape, dtype):
    memory = np.empty(shape, dtype)
    return ndarray(shape, dtype, _Pointer(memory, memory.ctypes.data), None)
