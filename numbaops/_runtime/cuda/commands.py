"""What goes on a stream. A command's arguments are packed once, as words, whose addresses can change."""

import ctypes
import functools
import struct
from typing import Any

import numpy as np
from numba import types

from ..._compiler.halves import element_type, is_float, working
from ..._compiler.interrupts import uninterrupted
from ..._compiler.nested import leaves
from ..._lang.random import OpenSeed
from ..device_array import DeviceArray
from . import compiler
from .compiler import Signature
from .driver import Gpu, call


class Command:
    obeys_guard = True
    """Whether it does nothing once a check in its graph has failed."""

    def __init__(self, words: list[int], arrays: dict[int, DeviceArray]) -> None:
        self.words = (ctypes.c_int64 * len(words))(*words)
        self.arrays = arrays
        """By the word that holds the address of each."""
        self.seeds: dict[int, OpenSeed] = {}

    def load(self, gpu: Gpu) -> Any:
        """Do what `queue` would the first time."""

    def queue(self, gpu: Gpu, stream: int, guard: int) -> bool:
        """Gives whether to go on. `guard` is as in `compiler.guarded`, and the GPU is current."""
        raise NotImplementedError


class Launch(Command):
    """Its first word is the guard. The others are the parameters that Numba flattens the arguments to."""

    def __init__(self, kernel: Any, grid: tuple[int, ...], block: tuple[int, ...], args: Any) -> None:
        packing = _Packing(kernel, _real_for(args))
        self.kernel, self.extents, self.signature = kernel, grid + block, _type(packing.add(args)).types
        super().__init__(packing.words, packing.arrays)
        self._real = packing.real
        self.seeds, first = packing.seeds, ctypes.addressof(self.words)
        self._pointers = (ctypes.c_void_p * len(self.words))(*range(first, first + 8 * len(self.words), 8))
        self._parameters, self._function = ctypes.addressof(self._pointers), None

    def replace_last(self, numbers: tuple[Any, ...]) -> None:
        """Give the last argument, a tuple of numbers, other values of the same types."""
        packing = _Packing(self.kernel, self._real)
        packing.add(numbers)
        words: list[Any] = packing.words[1:]
        self.words[-len(words) :] = words

    def load(self, gpu: Gpu) -> Any:
        self._function = self._function or function_of(self.kernel, self.signature, gpu)
        return self._function

    def queue(self, gpu: Gpu, stream: int, guard: int) -> bool:
        self.words[0] = guard
        call(
            "cuLaunchKernel", self._function or self.load(gpu), *self.extents, 0, stream, self._parameters, 0
        )
        return True


@functools.cache
def function_of(kernel: Any, signature: Signature, gpu: Gpu) -> Any:
    def load() -> Any:
        with gpu:
            name, cubin = compiler.cubin_of(kernel, signature, gpu.capability)
            return call("cuModuleGetFunction", call("cuModuleLoadData", cubin), name)

    return uninterrupted(load)


def _real_for(args: Any) -> Any:
    """Python floats take the dtype that the first floating array is computed in."""
    floating = (x.dtype for x in leaves(args) if type(x) is DeviceArray and is_float(x.dtype))
    return working(next(floating, np.dtype(np.float64))).type


class _Packing:
    def __init__(self, kernel: Any, real: Any) -> None:
        self.kernel, self.real, self.words = kernel, real, [0]
        self.arrays: dict[int, DeviceArray] = {}
        self.seeds: dict[int, OpenSeed] = {}

    def add(self, x: Any) -> Any:
        """Append the words of `x`, and give a key for its type."""
        if type(x) is float:
            number = ctypes.c_float(x) if self.real is np.float32 else ctypes.c_double(x)
            self.words.append(int.from_bytes(number, "little", signed=True))
            return self.real
        if type(x) is DeviceArray:
            self.arrays[len(self.words) + 4] = x
            self.words += 0, 0, x.size, x.itemsize, x.address, *x.shape, *x.strides
            return DeviceArray, x.dtype, x.ndim, "C" if x.flags.c_contiguous else "A"
        if isinstance(x, tuple):
            return type(x), *map(self.add, x)
        if type(x) is OpenSeed:
            self.seeds[len(self.words)], x = x, 0
        if isinstance(x, np.floating):
            self.words += struct.unpack("q", x.tobytes().ljust(8, b"\0"))
        elif x is None or isinstance(x, int | np.integer | np.bool_):
            self.words.append(int(x or 0))
        else:
            raise TypeError(f"{self.kernel.__name__} cannot take a {type(x).__name__}: upload a host array")
        return np.uint64 if type(x) is int and x >= 2**63 else type(x)


@functools.cache
def _type(key: Any) -> Any:
    if type(key) is not tuple:
        return types.none if key is type(None) else element_type(np.dtype(key))
    if key[0] is DeviceArray:
        return types.Array(element_type(key[1]), *key[2:])
    return types.BaseTuple.from_types([_type(part) for part in key[1:]], key[0])
