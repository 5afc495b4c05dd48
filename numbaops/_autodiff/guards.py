"""Keeping the arrays that a backward pass will read from being changed unnoticed.

Small arrays are copied. Large ones would double the tape's memory, so they get a checksum instead.
"""

import copy
from typing import Any, NoReturn

import numpy as np

from .._compiler.nested import map_leaves
from .._compiler.objects import array_fields, array_steps, has_type, is_ndarray, tuple_items
from .._dispatch.convert import is_masked
from .._lang import LANES, Number, array_at, broadcast, compiled, formula, inline, lane, lanes
from .libraries import NUMPY, library_of
from .tape import Abstract

COPIED_BYTES = 1 << 16

EVERY_BYTE, SAMPLED = 2**62, 4096
"""How many bytes of each array a `checksum` reads. A sample still shows an update of the whole array."""

_PIECE = 4 * LANES
_CONTIGUOUS = 0x3  # in C or Fortran order
_ODD = 0x2545F491


@formula
def _mixed(state: Number, words: Number) -> Number:
    """One-to-one in each argument, so that no change of a single word is missed."""
    return (state ^ (state >> 15 & 0x1FFFF)) * _ODD + words


@inline
def _of_bytes(total: int, address: int, count: int) -> int:
    for byte in array_at(address, count, np.uint8):
        total = total * _ODD + int(byte)
    return total


@inline
def _of_block(total: int, address: int, size: int, limit: int) -> int:
    state = broadcast(np.int32(0))
    words = array_at(address, size // 4, np.int32)
    if size <= limit:
        for j in lanes(words.size):
            state = _mixed(state, words[j])
    else:
        pieces = limit // _PIECE
        step = (words.size - LANES) // (pieces - 1)
        for start in range(words.size - LANES, -1, -step):
            for j in lanes(start, start + LANES):
                state = _mixed(state, words[j])
    for k in range(LANES):
        total = total * _ODD + lane(state, k)
    return _of_bytes(total, address + 4 * words.size, size % 4)


@inline
def _of_array(total: int, obj: int, limit: int) -> int:
    if not is_ndarray(obj):
        return total
    address, shape, _, flags = array_fields(obj)
    strides, itemsize = array_steps(obj)
    size = 1
    for length in shape:
        size *= length
    if flags & _CONTIGUOUS:
        return _of_block(total, address, size * itemsize, limit)
    for index in range(0, size, 1 if size * itemsize <= limit else size // (limit // _PIECE) | 1):
        offset, rest = 0, index
        for axis in range(shape.size - 1, -1, -1):
            offset, rest = offset + rest % shape[axis] * strides[axis], rest // shape[axis]
        total = _of_bytes(total, address + offset, itemsize)
    return total


@compiled
def checksum(items: int, limit: int) -> int:
    """Of the NumPy arrays in the tuple whose ``id`` is `items`, and in the tuples inside it."""
    total = 0
    for item in tuple_items(items):
        nested = has_type(item, items)
        for k in range(tuple_items(item).size if nested else 1):
            total = _of_array(total, tuple_items(item)[k] if nested else item, limit)
    return total


def changed(name: str, what: str) -> NoReturn:
    raise RuntimeError(
        f"{name}: {what} was changed in place between its use and the backward pass, which reads it. "
        "Change a copy instead, or pass a copy"
    )


class Guard:
    """The arrays of one call that must stay as they are until its backward has run."""

    __slots__ = "limit", "name", "watched"

    def __init__(self, name: str, limit: int = EVERY_BYTE) -> None:
        self.name, self.limit = name, limit
        self.watched: list[tuple[str, tuple[np.ndarray], int]] = []

    def keep(self, what: str, x: Any) -> Any:
        """What to hold in place of `x`, which is an array, an option, or a container of those."""
        if type(x) is np.ndarray:
            if x.nbytes <= COPIED_BYTES:
                return x.copy()
            distinct = x[tuple(slice(None if stride else 1) for stride in x.strides)]
            if self.limit == EVERY_BYTE and not distinct.flags.forc:  # a copy is quicker than a strided walk
                return np.broadcast_to(distinct.copy(), x.shape)
            if not _is_immutable(x):
                held = (distinct,)
                self.watched.append((what, held, checksum.entry(id(held), self.limit)))
            return x
        if isinstance(x, list | tuple | dict):
            return map_leaves(lambda leaf: self.keep(what, leaf), x)
        if isinstance(x, Abstract | np.generic | type) or is_masked(type(x)) or not hasattr(x, "shape"):
            return x
        if (library := library_of(x)) is not NUMPY:  # reading a checksum back would stall a GPU
            return library.duplicate(x) if self.limit == EVERY_BYTE else x
        return self.keep(what, np.asarray(x)) if type(x) is np.memmap else copy.copy(x)

    def check(self) -> None:
        for what, held, expected in self.watched:
            if checksum.entry(id(held), self.limit) != expected:
                changed(self.name, what)


def _is_immutable(x: Any) -> bool:
    """Whether `x` and every array that it is a view of are read-only."""
    while isinstance(x, np.ndarray):
        if x.flags.writeable:
            return False
        x = x.base
    return True
