"""Running a launch: its packed words become the arguments of the kernel's twin."""

import ctypes
import math
import os
import threading
from types import SimpleNamespace

import numpy as np
from numba import types
from numba.np.numpy_support import as_dtype

from numbaops._compiler.halves import BFLOAT16, FLOAT16, bfloat16

from . import cubins, scheduler, twins
from .errors import KernelError, is_excused

_MAX_GRID, _MAX_BLOCK, _MAX_THREADS = (2**31 - 1, 65535, 65535), (1024, 1024, 64), 1024
_running = threading.RLock()

observers = []
"""Each is called as ``observe(launch, run)``, in place of the launch's ``run()``."""


def memory_at(address, shape, dtype, strides=None):
    """A writeable ndarray over the emulated GPU's memory."""
    interface = {"version": 3, "data": (address or 256, False), "shape": shape, "strides": strides}
    interface["typestr"] = np.dtype(dtype).str
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(dtype)


def _dtype(typ):
    return bfloat16() if typ == BFLOAT16 else np.dtype(np.float16) if typ == FLOAT16 else as_dtype(typ)


def word_count(typ):
    if isinstance(typ, types.BaseTuple):
        return sum(map(word_count, typ))
    return 5 + 2 * typ.ndim if isinstance(typ, types.Array) else 1


class Launch:
    """What the driver was given. The words are copied, as a driver copies them."""

    def __init__(self, kernel, signature, grid, block, parameters):
        self.kernel, self.signature, self.grid, self.block = kernel, signature, grid, block
        self.name = kernel.py_func.__name__
        pointers = (ctypes.c_void_p * (1 + sum(map(word_count, signature)))).from_address(parameters)
        self.guard, *self.words = [ctypes.c_int64.from_address(pointer).value for pointer in pointers]
        self.arrays, words = [], iter(self.words)
        self.args = tuple(self._unpacked(typ, words) for typ in signature)
        within = all(1 <= n <= limit for n, limit in zip(grid + block, _MAX_GRID + _MAX_BLOCK))
        if not within or math.prod(block) > _MAX_THREADS:
            raise KernelError(f"{self.name}: illegal launch with grid {grid} and block {block}")
        if not all(array.flags.aligned for array in self.arrays):
            raise KernelError(f"{self.name}: an array is misaligned")

    def _unpacked(self, typ, words):
        if isinstance(typ, types.BaseTuple):
            parts = [self._unpacked(part, words) for part in typ]
            return typ.instance_class(*parts) if isinstance(typ, types.BaseNamedTuple) else tuple(parts)
        if isinstance(typ, types.Array):
            _, _, size, itemsize, address, *geometry = (next(words) for _ in range(word_count(typ)))
            shape, strides = tuple(geometry[: typ.ndim]), tuple(geometry[typ.ndim :])
            self.arrays.append(array := memory_at(address, shape, _dtype(typ.dtype), strides))
            assert (size, itemsize) == (array.size, array.itemsize)
            return array.view(np.uint16) if array.itemsize == 2 and array.dtype.kind not in "iu" else array
        word = np.int64(next(words))
        return None if typ == types.none else np.frombuffer(word.tobytes(), _dtype(typ))[0]

    def run(self, reached=()):
        """`reached` is the memory that the kernel finds by address."""
        if self.guard and memory_at(self.guard, (), np.int64):
            return
        with _running:
            program = twins.program(self.kernel, self.signature, traced=bool(observers))
            if os.environ.get("NUMBAOPS_SKIP_CUBINS") != "1":
                cubins.prove(self.kernel, self.signature)

            def run(reverse=False):
                scheduler.run(program, self.grid, self.block, self.args, reverse)

            if observers:
                return observers[-1](self, run)
            self._in_both_orders([*self.arrays, *reached], run)

    def _in_both_orders(self, arrays, run):
        memories = [array.view(f"u{array.itemsize}") for array in arrays]
        guard = [memory_at(self.guard, (1,), np.uint64)] if self.guard else []
        memories += guard
        before = [memory.copy() for memory in memories]
        run(False)
        written = {k: memory.copy() for k, memory in enumerate(memories) if (memory != before[k]).any()}
        for k in written:
            memories[k][...] = before[k]
        run(True)
        if is_excused(self.kernel, "ORDER_REASONS"):
            return
        for k, memory in enumerate(memories):
            if (memory != written.get(k, before[k])).any():
                raise KernelError(
                    f"{self.name}: array {k} depends on the order of threads (a race or missing barrier)"
                )
