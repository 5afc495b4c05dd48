"""Reading tuples and NumPy arrays in compiled code, given their ``id``. The caller keeps them alive."""

import numpy as np

from .inline import inline
from .python_entry import _DATA, _DTYPE, _FLAGS, _HEAD, _ITEMS, _LENGTH, _NDIM, _SHAPE, _STRIDES, _TYPE
from .signatures import Array
from .system import array_at, symbol_address

C_CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x100, 0x400
_ITEM_SIZE = object.__basicsize__ + 24  # in NumPy 2's PyArray_Descr


@inline
def _word(address: int) -> int:
    return array_at(address, 1, np.int64)[0]


@inline
def tuple_items(obj: int) -> Array:
    """The ``id`` of each item of a tuple."""
    return array_at(obj + _ITEMS, _word(obj + _LENGTH), np.int64)


@inline
def float_bits(obj: int) -> int:
    """The bits of a Python float."""
    return _word(obj + _HEAD)


@inline
def is_ndarray(obj: int) -> bool:
    """Whether the object's type is exactly `numpy.ndarray`."""
    return _word(obj + _TYPE) == symbol_address("numbaops.ndarray")


@inline
def array_fields(obj: int) -> tuple[int, Array, int, int]:
    """An array's address, its shape, the ``id`` of its dtype, and its flags."""
    ndim, flags = array_at(obj + _NDIM, 1, np.int32)[0], array_at(obj + _FLAGS, 1, np.int32)[0]
    return (
        _word(obj + _DATA),
        array_at(_word(obj + _SHAPE), np.int64(ndim), np.int64),
        _word(obj + _DTYPE),
        flags,
    )


@inline
def array_steps(obj: int) -> tuple[Array, int]:
    """An array's strides and its item size."""
    ndim = np.int64(array_at(obj + _NDIM, 1, np.int32)[0])
    return array_at(_word(obj + _STRIDES), ndim, np.int64), _word(_word(obj + _DTYPE) + _ITEM_SIZE)


@inline
def has_type(obj: int, model: int) -> bool:
    """Whether two objects have exactly the same type."""
    return _word(obj + _TYPE) == _word(model + _TYPE)
