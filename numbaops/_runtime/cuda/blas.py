"""Matrix products by cuBLAS, through nvmath-python."""

import ctypes
import functools
import os
import threading
from typing import Any

import numpy as np

from ..device_array import DeviceArray, OnGpu
from .commands import Command
from .copying import duplicate
from .driver import Gpu
from .launching import submit
from .places import CUPY
from .tensor_cores import allows_tf32
from .transfers import allocate, placed_like

WORKSPACE_BYTES = 1 << 25
"""What NVIDIA advises for Hopper. With one of our own, cuBLAS allocates nothing and repeats its bits."""

_DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}
_SINGLE, _DOUBLE, _TF32 = 68, 70, 77  # compute types
_WIDE_PARTIAL_SUMS = 16  # a math mode: those of half precision stay in float32
_DEFAULT_ALGORITHM = -1
_calling = threading.Lock()  # a handle holds its stream and workspace


@functools.cache
def _library() -> Any:
    from nvmath.bindings import cublas

    return cublas


@functools.cache
def _handle(gpu: Gpu) -> int | None:
    """None where nvmath-python or cuBLAS is not installed."""
    try:
        with gpu:
            handle = _library().create()
    except (ImportError, RuntimeError, OSError):
        return None
    _library().set_math_mode(handle, _WIDE_PARTIAL_SUMS)
    return handle


class _Product(Command):
    """In cuBLAS's terms, where columns are contiguous."""

    obeys_guard = False

    def __init__(self, a: DeviceArray, b: DeviceArray, c: DeviceArray, alpha: float, beta: float) -> None:
        arrays = [c, a, b, allocate(WORKSPACE_BYTES, np.uint8, c)]
        super().__init__([x.address for x in arrays], dict(enumerate(arrays)))
        real = ctypes.c_double if c.itemsize == 8 else ctypes.c_float
        self.alpha, self.beta, self.sizes = real(alpha), real(beta), (*c.shape, a.shape[2])
        self.transposes = [int(_pitch(x) is None) for x in (a, b)]
        self.layouts = [
            (_DATA_TYPES[x.dtype.name], _pitch(x) or _pitch(_swapped(x)), x.strides[0] // x.itemsize)
            for x in (a, b, c)
        ]
        by_cupy = placed_like(c).allocator is CUPY and os.environ.get("CUPY_TF32", "0") not in ("", "0")
        is_rounded = a.dtype == np.float32 and (allows_tf32() or by_cupy)
        self.compute = _DOUBLE if c.itemsize == 8 else _TF32 if is_rounded else _SINGLE

    def queue(self, gpu: Gpu, stream: int, guard: int) -> bool:
        cublas, handle, (c, a, b, workspace) = _library(), _handle(gpu), self.words
        (batches, *sizes), (of_a, of_b, of_c) = self.sizes, self.layouts
        alpha, beta = ctypes.addressof(self.alpha), ctypes.addressof(self.beta)
        operands = alpha, a, *of_a, b, *of_b, beta, c, *of_c
        with _calling:
            cublas.set_stream(handle, stream)
            cublas.set_workspace(handle, workspace, WORKSPACE_BYTES)
            cublas.gemm_strided_batched_ex(
                handle, *self.transposes, *sizes, *operands, batches, self.compute, _DEFAULT_ALGORITHM
            )
        return True


def _swapped(x: DeviceArray) -> DeviceArray:
    return x.transpose((0, 2, 1))


def _pitch(x: DeviceArray) -> int | None:
    """The elements from one column to the next, if a stack of matrices lies as cuBLAS needs."""
    (_, rows, columns), (batch, down, across) = x.shape, [step // x.itemsize for step in x.strides]
    pitch = across if columns > 1 else rows
    return pitch if (down == 1 or rows == 1) and rows <= pitch < 2**31 and batch >= 0 else None


def _is_usable(x: DeviceArray) -> bool:
    return bool(_pitch(x) or _pitch(_swapped(x)))


def multiply(a: OnGpu, b: OnGpu, c: OnGpu, alpha: float, beta: float) -> bool:
    """``c = alpha * a @ b + beta * c`` for stacks of matrices. Does nothing and gives False if it cannot."""
    is_supported = a.dtype == b.dtype and (c.dtype == a.dtype or (a.itemsize, c.itemsize) == (2, 4))
    fits = a.size and c.size and max(*a.shape, *c.shape) < 2**31
    if not (is_supported and fits and _is_usable(c) and _handle(placed_like(c).gpu)):
        return False
    a, b = (x if _is_usable(x) else duplicate(x) for x in (a, b))
    if not _pitch(c):
        a, b, c = _swapped(b), _swapped(a), _swapped(c)
    submit(_Product(a, b, c, alpha, beta))
    return True
