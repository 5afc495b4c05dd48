"""Checking one array and writing its entry, in Python and in compiled code."""

from typing import Any

import numpy as np

from ..._algorithms.indices import check_indices
from ..._algorithms.sorting import argsort
from ..._dispatch.front import Array, Shape, compiled_as, empty, fail, inline, length_of, product
from ..._lang import address_of
from .table import ADDRESS, CONTIGUOUS, DETAILS, ORDER, RANK, ROW_COUNT, ROW_SIZE, ROWS, SCALE, SIZE, SPARSE


def _address(x: Any) -> int:
    return x.ctypes.data if type(x) is np.ndarray else x.address


compiled_as(_address)(lambda x: lambda x: address_of(x))


@inline
def blank_entries(count: int, roles: int, rank: int) -> Array:
    """Entries with room for the details of any layout, up to this `rank`."""
    return np.zeros((count, roles, DETAILS + 2 * max(rank, 2)), np.int64)


@inline
def check_state(name: str, role: int, x: Array, shape: Shape) -> None:
    """Reject state that does not suit a parameter of this `shape`."""
    if role == SCALE:
        if x.size != 1:
            fail(ValueError, "{} has shape {}, but must have one element", name, x.shape)
    elif x.shape != shape:
        fail(ValueError, "{} has shape {}, but its parameter has shape {}", name, x.shape, shape)


@inline
def check_gradient(name: str, grad: Array, rows: Array | None, shape: Shape) -> None:
    """Reject a gradient whose shape does not suit its `rows` and a parameter of this `shape`."""
    if rows is None:
        check_state(name, 0, grad, shape)
    else:
        if len(shape) == 0:
            fail(ValueError, "rows is given for a parameter with no axes")
        expected = rows.shape + shape[1:]
        if grad.shape != expected:
            fail(ValueError, "{} has shape {}, but these rows need shape {}", name, grad.shape, expected)


@inline
def enter(entry: Array, x: Array) -> None:
    entry[ADDRESS], entry[SIZE] = _address(x), x.size
    entry[RANK] = CONTIGUOUS if x.flags.c_contiguous else x.ndim
    for axis in range(entry[RANK]):
        entry[DETAILS + 2 * axis] = length_of(x.shape, axis)
        entry[DETAILS + 2 * axis + 1] = length_of(x.strides, axis)


@inline
def ordered_rows(rows: Array, shape: Shape) -> Array:
    """Check the `rows` of a parameter of this `shape`, and give the order that sorts them."""
    check_indices("rows", rows, 0, length_of(shape, 0))
    order = empty((rows.size,), rows)
    argsort(rows.reshape(rows.size), order, False)
    return order


@inline
def make_sparse(entry: Array, rows: Array, order: Array, row_size: int) -> None:
    entry[RANK], entry[ROWS], entry[ORDER] = SPARSE, _address(rows), _address(order)
    entry[ROW_COUNT], entry[ROW_SIZE] = rows.size, row_size


@inline
def enter_rows(entry: Array, rows: Array | None, shape: Shape) -> Any:
    """Make the entry of a C-contiguous gradient sparse. Returns an array that it then points to."""
    if rows is None:
        return None
    order = ordered_rows(rows, shape)
    make_sparse(entry, rows, order, product(shape, 1, len(shape)))
    return order
