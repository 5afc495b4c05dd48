"""A view of GPU memory that answers the questions an op's front asks of a NumPy array.

It neither allocates nor copies: the functions that do are in `cuda`.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .._compiler.halves import bfloat16
from .._compiler.nested import LEAF_CLASSES
from . import dlpack


class _Geometry(np.ndarray):
    """An ndarray over a *device* address. NumPy works out its views; nothing may read it."""

    def __repr__(self) -> str:
        return f"<{self.dtype} {self.shape} with strides {self.strides}>"

    __str__ = __repr__


def geometry_at(address: int, shape: Any, strides: Any, dtype: Any, writeable: bool) -> Any:
    interface = {
        "version": 3,
        "data": (address or 256, not writeable),  # an empty array may be null, which NumPy refuses
        "shape": tuple(shape),
        "strides": None if strides is None else tuple(strides),
        "typestr": np.dtype(dtype).str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(dtype, _Geometry)


def is_on_gpu(x: Any) -> bool:
    """Whether `x` is an array that `DeviceArray.wrap` takes."""
    return hasattr(x, "__cuda_array_interface__") or (type(x) is not np.ndarray and dlpack.is_on_gpu(x))


def dtype_named(typestr: str) -> np.dtype[Any]:
    """The interface has no name for bfloat16, and every library exports it as two raw bytes."""
    return bfloat16() if typestr[1:] == "V2" else np.dtype(typestr)


class DeviceArray:
    """Shape, strides and dtype over memory that `owner` keeps alive and `stream` orders."""

    __slots__ = "dtype", "geometry", "ndim", "origin", "owner", "shape", "size", "stream"

    def __init__(self, geometry: Any, owner: Any, stream: int | None, origin: Any = None) -> None:
        self.geometry, self.owner, self.stream = geometry, owner, stream
        self.origin = origin
        """While a call is recorded: the operand that this is a view of."""
        self.shape: tuple[int, ...] = geometry.shape
        self.dtype: np.dtype[Any] = geometry.dtype
        self.ndim: int = geometry.ndim
        self.size: int = geometry.size

    @staticmethod
    def at(address: int, shape: Any, strides: Any, dtype: Any, owner: Any, stream: int | None) -> DeviceArray:
        return DeviceArray(geometry_at(address, shape, strides, dtype, True), owner, stream)

    @staticmethod
    def wrap(array: Any) -> DeviceArray:
        """View any object that has ``__cuda_array_interface__`` or DLPack. Never copies or synchronises."""
        if isinstance(array, DeviceArray):
            return array
        if (interface := getattr(array, "__cuda_array_interface__", None)) is None:
            geometry = dlpack.borrowed(array, stream=1).view(_Geometry)
            return DeviceArray(geometry, geometry, 1)
        if interface.get("mask") is not None:
            raise TypeError("a masked device array is not supported: the ops would ignore its mask")
        dtype = dtype_named(interface["typestr"])
        if dtype.hasobject:
            raise TypeError("a device array cannot have the object dtype")
        address, read_only = interface["data"]
        geometry = geometry_at(address, interface["shape"], interface.get("strides"), dtype, not read_only)
        return DeviceArray(geometry, array, interface.get("stream") or None)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "data": (self.address, not self.flags.writeable),
            "shape": self.shape,
            "strides": None if self.flags.c_contiguous else self.strides,
            "typestr": self.dtype.str,
            "stream": self.stream or 1,  # None would say that no work is pending
        }

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise TypeError("a device array is never copied to the host implicitly: call numbaops.to_numpy")

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"

    def __len__(self) -> int:
        return len(self.geometry)

    @property
    def strides(self) -> tuple[int, ...]:
        return self.geometry.strides

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def flags(self) -> Any:
        return self.geometry.flags

    @property
    def address(self) -> int:
        """The address of the first element; 0 if there is none."""
        return self.geometry.__array_interface__["data"][0] if self.size else 0

    @property
    def bounds(self) -> tuple[int, int]:
        """The lowest address of the elements, and one past the highest."""
        return byte_bounds(self.geometry)

    def overlaps(self, other: DeviceArray) -> bool:
        """Whether the two address ranges meet, as `numpy.may_share_memory` decides it."""
        return bool(np.may_share_memory(self.geometry, other.geometry))

    def shares_elements(self, other: DeviceArray) -> bool:
        """Whether the two have an element in common, as `numpy.shares_memory` decides it."""
        return bool(np.shares_memory(self.geometry, other.geometry))

    # Views

    def _with(self, geometry: Any) -> DeviceArray:
        return DeviceArray(geometry, self.owner, self.stream, self.origin)

    def restride(self, shape: Any, strides: Any, dtype: Any, offset: int = 0) -> DeviceArray:
        """Any view that starts `offset` bytes after the first element. Nothing is checked."""
        return self._with(geometry_at(self.address + offset, shape, strides, dtype, self.flags.writeable))

    def reshape(self, *shape: Any) -> DeviceArray:
        """A view with another shape; `ValueError` where NumPy would copy."""
        return self._with(self.geometry.reshape(*shape, copy=False))

    def ravel(self) -> DeviceArray:
        return self.reshape(self.size)

    def transpose(self, *axes: Any) -> DeviceArray:
        return self._with(self.geometry.transpose(*axes))

    @property
    def T(self) -> DeviceArray:
        return self.transpose()

    def view(self, dtype: Any) -> DeviceArray:
        return self._with(self.geometry.view(np.dtype(dtype)))

    def broadcast_to(self, shape: Any) -> DeviceArray:
        """A read-only view, as from `numpy.broadcast_to`."""
        return self._with(np.broadcast_to(self.geometry, shape, subok=True))

    def __getitem__(self, key: Any) -> DeviceArray:
        key = key if isinstance(key, tuple) else (key,)
        for item in key:
            basic = item is None or item is ... or isinstance(item, int | np.integer | slice)
            if not basic or isinstance(item, bool):
                raise TypeError(f"a device array takes only basic indices, not {type(item).__name__}")
        # With an ellipsis NumPy gives a 0-d view where it would otherwise read an element.
        return self._with(self.geometry[key if ... in key else (*key, ...)])


LEAF_CLASSES.add(DeviceArray)

OnGpu: TypeAlias = DeviceArray | Any
"""A `DeviceArray`, as a parameter whose callers know it only as an `Array`."""
