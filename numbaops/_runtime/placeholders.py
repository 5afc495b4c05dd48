"""Running a front on arrays that have no memory, to learn its results' shapes and the kernels it launches.

A placeholder has no values. So a front whose work depends on any raises `NeedsValues`, and the launches
of one that returns are all that it would ever do for those shapes and options.
"""

import math
import struct
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numba import types

from .._compiler import signatures
from .._compiler.native import Compiled, Recorded
from .._compiler.nested import leaves, map_leaves
from .device_array import DeviceArray, geometry_at

_ORIGIN = 1 << 56  # where every placeholder's memory pretends to start


class NeedsValues(Exception):
    """A front did something with a placeholder that only a real array allows."""


class Launch(NamedTuple):
    """A task, and its packed arguments but for the addresses of its operands."""

    task: Callable[[], int]
    """Gives its address, after loading or compiling it."""
    packed: bytes
    pointers: tuple[tuple[int, int], ...]
    """Each has the number of a packed word that holds an offset, and that of the operand to add it to."""
    items: int
    work: int


class Placeholder(DeviceArray, Recorded):
    """A view of a host operand of a `Recording`, which is its `owner`. Its `stream` numbers the operand."""

    __slots__ = ()

    def _with(self, geometry: Any) -> "Placeholder":
        return Placeholder(geometry, self.owner, self.stream)

    @property
    def operand(self) -> int:
        return self.stream or 0

    @property
    def offset(self) -> int:
        return self.address - _ORIGIN if self.size else 0

    def __getitem__(self, key: Any) -> DeviceArray:
        try:
            view = super().__getitem__(key)
        except TypeError:
            raise NeedsValues from None
        if not view.ndim:
            raise NeedsValues
        return view

    @property
    def __cuda_array_interface__(self) -> NoReturn:
        raise NeedsValues

    def _refuse(self, *args: Any, **keywords: Any) -> NoReturn:
        raise NeedsValues

    __getattr__ = __setitem__ = __array__ = __float__ = __index__ = __bool__ = __iter__ = _refuse

    def record(self, function: Compiled, args: tuple[Any, ...]) -> None:
        self.owner.launch(function, args)


class Recording:
    """What a front allocated and launched. Its operands are numbered as they are made."""

    def __init__(self) -> None:
        self.sizes: list[int] = []
        """Of each operand, in bytes."""
        self.launches: list[Launch] = []

    def operand(self, shape: Any, dtype: Any, strides: Any = None) -> Placeholder:
        self.sizes.append(math.prod(shape) * np.dtype(dtype).itemsize)
        return Placeholder(geometry_at(_ORIGIN, shape, strides, dtype, True), self, len(self.sizes) - 1)

    def launch(self, function: Compiled, args: tuple[Any, ...]) -> None:
        """Record ``function(*args)``, or for a kernel ``function.over(*args)``."""
        has_host_data = any(isinstance(x, np.ndarray) and x.size for x in leaves(args))
        if has_host_data or function.function.__annotations__["return"] is not None:
            raise NeedsValues
        given = signatures.plain(map_leaves(lambda x: x.geometry if type(x) is Placeholder else x, args))
        signature = function.signature([signatures.type_of_argument(x) for x in given])
        items, cost = map(int, args[:2]) if function.leading else (1, 0)
        packed = pack(signature[function.leading :], args[function.leading :])
        if items > 0:
            self.launches.append(Launch(lambda: function.address(signature), *packed, items, items * cost))


def pack(signature: Any, values: Any) -> tuple[bytes, tuple[tuple[int, int], ...]]:
    """`values` in the layout that a task with this `signature` reads, and where its pointers are."""
    packed, pointers = bytearray(), []

    def add(typ: Any, x: Any) -> None:
        packed.extend(bytes(-len(packed) % _alignment(typ)))
        if isinstance(typ, types.BaseTuple):
            for part in zip(typ, x):
                add(*part)
            packed.extend(bytes(-len(packed) % _alignment(typ)))
        elif isinstance(typ, types.Array):
            shape = x.shape if x.ndim == typ.ndim else (x.size,)
            dense = [x.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
            if type(x) is Placeholder:
                pointers.append((len(packed) // 8 + 4, x.operand))
            start = x.offset if type(x) is Placeholder else 0
            words = 0, 0, x.size, x.itemsize, start, *shape, *(dense if typ.layout == "C" else x.strides)
            packed.extend(struct.pack(f"{len(words)}q", *words))
        else:
            form = {types.int64: "q", types.float64: "d", types.boolean: "?"}.get(typ)
            packed.extend(struct.pack(form, x) if form else bytes(8))

    add(types.Tuple((*signature, types.none)), (*values, None))
    return bytes(packed), tuple(pointers)


def _alignment(typ: Any) -> int:
    if isinstance(typ, types.BaseTuple):
        return max(map(_alignment, typ), default=1)
    return 1 if typ == types.boolean else 8
