"""The routines that a graph needs besides the ops: indexing by traced integers, and a GPU's conversions."""

from typing import Any

from .._algorithms.indices import check_indices
from .._algorithms.items import each, take
from .._compiler.errors import fail
from .._dispatch.convert import as_array
from .._lang import Array, Flat, compiled, inline
from .._runtime.arrays import empty, gpu
from .._runtime.device_array import DeviceArray
from .graph import Routine


@compiled
def _check_on_host(indices: Flat, length: int) -> None:
    for index in indices:
        if not -length <= index < length:
            fail(IndexError, "index {} is out of bounds for an axis of length {}", index, length)


@inline
def _wrap(i: int, indices: Array, length: int, positions: Array) -> None:
    positions[i] = indices[i] + length * (indices[i] < 0)


def _positions(indices: Array, length: int) -> Array:
    """`indices` counted from the front."""
    if type(indices) is DeviceArray:
        check_indices("index", indices, -length, length)
    else:
        _check_on_host(indices, length)
    positions = empty(indices.shape, indices)
    each(_wrap, indices.size, 1, (indices.ravel(), length, positions.ravel()))
    return positions


def _take_rows(source: Array, positions: Array) -> Array:
    return take(source, positions, empty((positions.size, source.shape[1]), source))


@inline
def _put(column: int, target: Array, positions: Array, values: Array) -> None:
    for i in range(positions.size):  # in order, so that the last of repeats is kept
        target[positions[i], column] = values[i, column]


@compiled
def _put_on_host(target: Array, positions: Array, values: Array) -> None:
    for i in range(positions.size):
        for column in range(target.shape[1]):
            target[positions[i], column] = values[i, column]


def _put_rows(target: Array, positions: Array, values: Array) -> None:
    if type(target) is DeviceArray:
        each(_put, target.shape[1], positions.size, (target, positions, values))
    else:
        _put_on_host(target, positions, values)


def for_python(x: Any, is_weak: bool) -> Any:
    """An operand for the user's own function, which must neither change the program's memory nor keep it."""
    if type(x) is DeviceArray:
        return gpu().export(gpu().duplicate(x))
    return x.item() if is_weak else x.copy()[()]


def from_python(results: Any) -> Any:
    if isinstance(results, tuple | list):
        return tuple(map(from_python, results))
    return None if results is None else as_array("its result", results)


POSITIONS = Routine("indexing", _positions)
TAKE_ROWS = Routine("take", _take_rows)
PUT_ROWS = Routine("put", _put_rows, updates=(0,))
