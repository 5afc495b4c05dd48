"""What the tape and the shape functions need from each kind of array, beyond the ops."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._compiler.halves import is_float
from .._dispatch.records import FUNCTIONS
from .._runtime.arrays import Shape, empty, fill, gpu
from .._runtime.device_array import DeviceArray, is_on_gpu

Key = tuple[Any, ...]


class Library:
    """NumPy, and the model for the others. A key is basic, or has one integer array per axis."""

    xp: Any = np
    priority = 2
    """Of several arrays, the library with the highest takes them all."""

    def is_floating(self, x: Any) -> bool:
        return is_float(x.dtype)

    def full(self, shape: Shape, value: float, like: Any) -> Any:
        return (
            np.zeros(shape, like.dtype)
            if type(value) is int and not value
            else np.full(shape, value, like.dtype)
        )

    def upload(self, host: np.ndarray, like: Any) -> Any:
        return self.xp.asarray(host)

    def astype(self, x: Any, dtype: Any) -> Any:
        return x.astype(dtype)

    def detach(self, x: Any) -> Any:
        return x

    def is_constant(self, x: Any) -> bool:
        """Whether reading the values of `x` hides nothing from its framework's derivatives and graphs."""
        return True

    def reshape(self, x: Any, shape: Any) -> Any:
        return x.reshape(shape) if type(x) is np.ndarray else self.xp.reshape(x, shape)

    def transpose(self, x: Any, axes: tuple[int, ...]) -> Any:
        return x.transpose(axes) if type(x) is np.ndarray else self.xp.transpose(x, axes)

    def flip(self, x: Any, axes: tuple[int, ...]) -> Any:
        return self.xp.flip(x, axes)

    def broadcast_to(self, x: Any, shape: Shape) -> Any:
        return self.xp.broadcast_to(x, shape)

    def concatenate(self, arrays: Sequence[Any], axis: int) -> Any:
        return self.xp.concatenate(arrays, axis)

    def index(self, x: Any, key: Key) -> Any:
        return x[key]

    def duplicate(self, x: Any) -> Any:
        return self.xp.array(x, order="C")

    def overwrite(self, x: Any, key: Key, values: Any) -> Any:
        """`x` with `values` at `key`. The memory of `x` may be used for it."""
        x[key] = values
        return x

    def call_python(self, call: Any, values: Sequence[Any]) -> tuple[Any, ...]:
        """The outputs of a `FlatCall`. A framework records it, with its backward."""
        return call.run(values)

    # Only the arrays of `jit` and `vmap`, whose values are not known, need the rest.

    def compute(self, function: Any, operands: tuple[Any, ...], as_python: bool = False) -> Any:
        """An elementwise NumPy function through which no gradient passes, or NotImplemented."""
        return NotImplemented

    def concrete(self, x: Any, use: str) -> Any:
        """`x` as an array whose values Python can read. `use` says why, for the error if it cannot."""
        return x


def _packed(view: DeviceArray) -> Any:
    """`view` as the caller's kind of array. It is copied if it is strided, which not all kinds can be."""
    return gpu().export(gpu().astype(view, view.dtype))


def _has_arrays(key: Key) -> bool:
    return bool(key) and type(key[0]) is np.ndarray


class _Cuda(Library):
    """Anything with ``__cuda_array_interface__``, or on a GPU with DLPack."""

    def full(self, shape: Shape, value: float, like: Any) -> Any:
        x = empty(shape, DeviceArray.wrap(like), like.dtype)
        fill(x, value)
        return gpu().export(x)

    def upload(self, host: np.ndarray, like: Any) -> Any:
        return gpu().export(gpu().upload(host, DeviceArray.wrap(like)))

    def astype(self, x: Any, dtype: Any) -> Any:
        return gpu().export(gpu().astype(DeviceArray.wrap(x), dtype))

    def reshape(self, x: Any, shape: Any) -> Any:
        return gpu().export(gpu().astype(DeviceArray.wrap(x), x.dtype).reshape(shape))

    def transpose(self, x: Any, axes: tuple[int, ...]) -> Any:
        return _packed(DeviceArray.wrap(x).transpose(axes))

    def flip(self, x: Any, axes: tuple[int, ...]) -> Any:
        return self.index(x, tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(x.ndim)))

    def broadcast_to(self, x: Any, shape: Shape) -> Any:
        return _packed(DeviceArray.wrap(x).broadcast_to(shape))

    def concatenate(self, arrays: Sequence[Any], axis: int) -> Any:
        if any(library_of(x) is not self for x in arrays):
            raise TypeError("concatenate: some arrays are on the host and some on a GPU: see to_device")
        shape = list(arrays[0].shape)
        shape[axis] = sum(x.shape[axis] for x in arrays)
        whole = empty(tuple(shape), DeviceArray.wrap(arrays[0]), np.result_type(*(x.dtype for x in arrays)))
        start = 0
        for x in arrays:
            gpu().assign(whole[(slice(None),) * axis + (slice(start, start := start + x.shape[axis]),)], x)
        return gpu().export(whole)

    def index(self, x: Any, key: Key) -> Any:
        if not _has_arrays(key):
            return _packed(DeviceArray.wrap(x)[key])
        positions = self.upload(np.asarray(np.ravel_multi_index(key, x.shape)), x)
        return FUNCTIONS["take_along_axis"].public(self.reshape(x, -1), positions, 0)

    def duplicate(self, x: Any) -> Any:
        copied = gpu().duplicate(DeviceArray.wrap(x))
        return copied if type(x) is DeviceArray else gpu().export(copied)  # ``saved`` holds the former

    def overwrite(self, x: Any, key: Key, values: Any) -> Any:
        x = self.upload(x, values) if library_of(x) is NUMPY else x
        if not _has_arrays(key):
            gpu().assign(DeviceArray.wrap(x)[key], values)
            return x
        sources = np.arange(x.size).reshape(x.shape)
        sources[key] = x.size + np.arange(values.size)
        both = self.concatenate([self.reshape(x, -1), self.reshape(values, -1)], 0)
        return self.reshape(self.index(both, (sources.ravel(),)), x.shape)


NUMPY, CUDA = Library(), _Cuda()
NUMPY.priority, CUDA.priority = 0, 1

FRAMEWORKS: list[tuple[Callable[[type], bool], Callable[[], Library]]] = []
"""For each framework that has a bridge: whether a class is its array, and how to load its library."""


@functools.cache
def _framework(cls: Any) -> Library | None:
    return next((load() for recognises, load in FRAMEWORKS if recognises(cls)), None)


def library_of(x: Any) -> Library:
    """The library of an array that is not traced."""
    if type(x) is np.ndarray:
        return NUMPY
    return _framework(x.__class__) or (CUDA if is_on_gpu(x) else NUMPY)


def library_among(values: Sequence[Any]) -> Library:
    return max(map(library_of, values), key=operator.attrgetter("priority"), default=NUMPY)
