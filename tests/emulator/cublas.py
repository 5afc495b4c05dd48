"""The little of nvmath-python's cuBLAS that the package calls, over NumPy, with cuBLAS's own conditions."""

import ctypes

import numpy as np

from numbaops._compiler.halves import bfloat16

from .kernels import memory_at
from .libcuda import libcuda

_state = {}
compute_types = []
"""Of the last product."""


def create():
    return 1


def set_math_mode(handle, mode):
    assert mode == 16


def set_stream(handle, stream):
    _state.update(stream=stream, workspace=None)


def set_workspace(handle, address, size):
    assert address % 256 == 0
    _state["workspace"] = address


def _matrices(address, kind, pitch, stride, batches, rows, columns, transposed=False):
    """A stack whose columns are contiguous, or the transposes of one."""
    dtype = np.dtype({0: np.float32, 1: np.float64, 2: np.float16, 14: bfloat16()}[kind])
    shape = (batches, columns, rows) if transposed else (batches, rows, columns)
    assert pitch >= shape[1]
    stack = memory_at(address, shape, dtype, tuple(dtype.itemsize * n for n in (stride, 1, pitch)))
    return stack.swapaxes(1, 2) if transposed else stack


def gemm_strided_batched_ex(handle, turn_a, turn_b, m, n, k, alpha, *rest):
    *of_a, b, type_b, pitch_b, stride_b, beta, c, type_c, pitch_c, stride_c, batches, compute, _ = rest
    assert _state["workspace"] and of_a[1] == type_b and (compute == 70) == (type_c == 1)
    compute_types[:] = [compute]
    real = ctypes.c_double if compute == 70 else ctypes.c_float
    alpha, beta = (real.from_address(address).value for address in (alpha, beta))
    a = _matrices(*of_a, batches, m, k, turn_a)
    b = _matrices(b, type_b, pitch_b, stride_b, batches, k, n, turn_b)
    c = _matrices(c, type_c, pitch_c, stride_c, batches, m, n)

    def multiply():
        with np.errstate(all="ignore"):
            product = alpha * np.einsum("bik,bkj->bij", a.astype(np.float64), b.astype(np.float64))
            c[...] = (product + beta * c.astype(np.float64) if beta else product).astype(real)

    libcuda.queue("product", _state["stream"], multiply)
