"""Views of a program's memory, which has no addresses yet. Reshapes, slices and transposes make these."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Shape
from .._runtime.device_array import geometry_at

_ORIGIN = 1 << 56


@dataclass(eq=False)
class Memory:
    """A run of bytes. `planning` puts it at an `offset` in a slot, unless it lies `inside` another."""

    size: int
    on_gpu: bool = False
    slot: int | None = None
    """Which of a call's arrays holds it: an argument, a result, or by default the arena."""
    offset: int = 0
    held: Any = None
    """The array that it is, if the program refers to one."""
    inside: "Memory | None" = None

    @property
    def home(self) -> "Memory":
        memory = self
        while memory.inside is not None:
            memory = memory.inside
        return memory


class View(NamedTuple):
    """Offset and strides are in bytes. An axis of length 1 has stride 0, so equal views compare equal."""

    memory: Memory
    offset: int
    shape: Shape
    strides: Shape
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        return self.strides == dense_strides(self.shape, self.dtype.itemsize) or not self.size

    @property
    def is_whole(self) -> bool:
        """Whether it is all of its memory, in C order."""
        return self.offset == 0 and self.size * self.dtype.itemsize == self.memory.size and self.is_contiguous

    @property
    def order(self) -> tuple[int, ...]:
        """The axes, from the slowest in memory to the fastest."""
        return tuple(sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis] or 1 << 62)))

    @property
    def numpy_strides(self) -> Shape | None:
        return None if self.is_contiguous else self.strides


@functools.lru_cache(maxsize=4096)
def dense_strides(shape: Shape, itemsize: int, order: tuple[int, ...] | None = None) -> Shape:
    strides, step = [0] * len(shape), itemsize
    for axis in reversed(order or range(len(shape))):
        strides[axis], step = step * (shape[axis] != 1), step * shape[axis]
    return tuple(strides)


def allocate(shape: Shape, dtype: Any, on_gpu: bool, order: tuple[int, ...] | None = None) -> View:
    memory = Memory(math.prod(shape) * dtype.itemsize, on_gpu)
    return View(memory, 0, shape, dense_strides(shape, dtype.itemsize, order), dtype)


def view_of(memory: Memory, offset: int, array: Any) -> View:
    """The view of `memory` with the geometry of `array`."""
    strides = tuple([step * (length != 1) for step, length in zip(array.strides, array.shape)])
    return View(memory, offset, array.shape, strides, array.dtype)


def hashable(key: tuple[Any, ...]) -> tuple[Any, ...]:
    """A basic key with each slice as a tuple."""
    return tuple([(item.start, item.stop, item.step) if type(item) is slice else item for item in key])


def index(x: Any, key: tuple[Any, ...]) -> Any:
    key = tuple([slice(*item) if type(item) is tuple else item for item in key])
    return x[key if ... in key else (*key, ...)]


FUNCTIONS: dict[str, Callable[[np.ndarray, Any], np.ndarray]] = {
    "reshape": lambda x, shape: x.reshape(shape, copy=False),
    "transpose": np.ndarray.transpose,
    "flip": np.flip,
    "broadcast_to": np.broadcast_to,
    "index": index,
}


@functools.lru_cache(maxsize=4096)
def _derived(shape: Shape, strides: Shape, dtype: Any, name: str, option: Any) -> tuple[int, Shape, Shape]:
    found = FUNCTIONS[name](np.asarray(geometry_at(_ORIGIN, shape, strides, dtype, True)), option)
    offset = found.__array_interface__["data"][0] - _ORIGIN if found.size else 0
    return offset, *view_of(Memory(0), 0, found)[2:4]


def derive(x: View, name: str, option: Any) -> View:
    """One of `FUNCTIONS`, by NumPy's rules. A reshape that would copy is a `ValueError`."""
    offset, shape, strides = _derived(x.shape, x.strides, x.dtype, name, option)
    return View(x.memory, x.offset + offset, shape, strides, x.dtype)


def shape_after(shape: Shape, name: str, option: Any) -> Shape:
    return _derived(shape, dense_strides(shape, 1), np.dtype(bool), name, option)[1]


def expanded(x: View, shape: Shape) -> View:
    """`x` repeated to fill `shape`, which it broadcasts to."""
    if x.shape == shape:
        return x
    return View(x.memory, x.offset, shape, (0,) * (len(shape) - len(x.shape)) + x.strides, x.dtype)
