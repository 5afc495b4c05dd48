"""Moving the elements of immutable values. Each move is linear, so its backward is its transpose."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Shape
from .libraries import Key, library_among, library_of
from .tape import ON_HOST, Abstract, Traced, full, innermost, is_floating, ops, plain, upload

_BASIC = int, np.integer, slice, type(None), type(...)
_SPARSE = 16  # a gather of fewer than one element in so many has a gradient that is worth keeping sparse


class Part(NamedTuple):
    """A gradient that is zero outside `key`. Adding it to a total costs its own size alone."""

    shape: Shape
    key: Key
    values: Any


def _step(x: Traced, y: Any, transposed: Callable[[Any], Any]) -> Any:
    return x.tape.record(y, [x.slot], lambda grad: [transposed(grad)])


def along(axis: int, item: Any) -> Key:
    return (slice(None),) * axis + (item,)


def is_basic(key: Key) -> bool:
    """Whether NumPy would give a view, or one element, for this key."""
    return all(isinstance(item, _BASIC) and type(item) is not bool for item in key)


def astype(x: Any, dtype: Any) -> Any:
    if type(x) is not Traced:
        return library_of(x).astype(x, dtype)
    return _step(x, astype(x.value, dtype), lambda grad: grad)  # the sweep casts it back


def duplicate(x: Any) -> Any:
    """`x` in memory of its own."""
    return Traced(duplicate(x.value), x.tape, x.slot) if type(x) is Traced else library_of(x).duplicate(x)


def reshape(x: Any, shape: Any) -> Any:
    if type(x) is not Traced:
        return library_of(x).reshape(x, shape)
    before = x.shape
    return _step(x, reshape(x.value, shape), lambda grad: reshape(grad, before))


def transpose(x: Any, axes: tuple[int, ...]) -> Any:
    if type(x) is not Traced:
        return library_of(x).transpose(x, axes)
    inverse = tuple(sorted(range(len(axes)), key=axes.__getitem__))
    return _step(x, transpose(x.value, axes), lambda grad: transpose(grad, inverse))


def flip(x: Any, axes: tuple[int, ...]) -> Any:
    if type(x) is not Traced:
        return library_of(x).flip(x, axes)
    return _step(x, flip(x.value, axes), lambda grad: flip(grad, axes))


def broadcast_to(x: Any, shape: Shape) -> Any:
    if type(x) is not Traced:
        return library_of(x).broadcast_to(x, shape)
    before = x.shape
    return _step(x, broadcast_to(x.value, shape), lambda grad: ops.sum_to(grad, before))


def concatenate(arrays: Sequence[Any], axis: int) -> Any:
    if (tape := innermost(arrays)) is None:
        return library_among(arrays).concatenate(arrays, axis)
    ends = itertools.pairwise(itertools.accumulate((x.shape[axis] for x in arrays), initial=0))
    keys = [along(axis, slice(*pair)) for pair in ends]
    joined = concatenate([tape.unwrap(x) for x in arrays], axis)
    return tape.record(
        joined, [tape.slot_of(x) for x in arrays], lambda grad: [select(grad, k) for k in keys]
    )


def stack(arrays: Sequence[Any], axis: int) -> Any:
    """`concatenate` along a new axis, as one step."""
    if (tape := innermost(arrays)) is not None:
        joined, keys = (
            stack([tape.unwrap(x) for x in arrays], axis),
            [along(axis, k) for k in range(len(arrays))],
        )
        return tape.record(
            joined, [tape.slot_of(x) for x in arrays], lambda grad: [select(grad, k) for k in keys]
        )
    if not axis and ON_HOST.issuperset(map(type, arrays)):
        return np.array(arrays)
    shape = (*arrays[0].shape[:axis], 1, *arrays[0].shape[axis:])
    return concatenate([reshape(x, shape) for x in arrays], axis)


def select(x: Any, key: Key) -> Any:
    """``x[key]``, for a basic key or for one integer array per axis that name no element twice."""
    if type(x) is not Traced:
        return x[key] if type(x) is np.ndarray else library_of(x).index(x, key)
    return x.tape.record(select(x.value, key), (x.slot,), _as_part, x.shape, key)


def _as_part(grad: Any, shape: Shape, key: Key) -> tuple[Part]:
    return (Part(shape, key, grad),)


def index(x: Any, key: Key) -> Any:
    """``x[key]``, by NumPy's rules."""
    return select(x, key) if is_basic(key) else gather(x, positions(x.shape, key))


def positions(shape: Shape, key: Key) -> Any:
    """Where each element of ``x[key]`` lies in `x`, counted in C order."""
    # Indexing each axis's broadcast coordinates costs the size of the result, not that of `x`.
    found = np.broadcast_to(np.int64(0), shape)[key]
    for axis, coordinates in enumerate(np.indices(shape, sparse=True)):
        found = found + np.broadcast_to(coordinates * math.prod(shape[axis + 1 :]), shape)[key]
    return np.asarray(found)


def gather(x: Any, where: Any) -> Any:
    """The elements at `positions`, by `take_along_axis`, whose backward sums repeats in a fixed order."""
    flat = where.ravel()
    if isinstance(x, Abstract) and not is_floating(x):  # the op would make floats of integers under `jit`
        return reshape(select(reshape(x, (-1,)), (flat,)), where.shape)
    if type(x) is Traced and type(plain(x)) is np.ndarray and flat.size * _SPARSE < x.size:
        distinct, flat = np.unique(flat, return_inverse=True)
        x = select(x, np.unravel_index(distinct, x.shape))
    return reshape(ops.take_along_axis(reshape(x, (-1,)), upload(flat, x), 0), where.shape)


def overwrite(x: Any, key: Key, values: Any) -> Any:
    """`x` with `values`, of its dtype, at a key that `select` takes. Nothing may use `x` afterwards."""
    if (tape := innermost((x, values))) is None:
        return library_among((x, values)).overwrite(x, key, values)
    written = overwrite(tape.unwrap(x), key, tape.unwrap(values))
    return tape.record(written, [tape.slot_of(x), tape.slot_of(values)], Overwritten(key, values.shape))


class Buffer:
    """A value that can be written to. It is copied on the first write after anyone else has seen it."""

    __slots__ = "private", "value"

    def __init__(self, value: Any, private: bool = False) -> None:
        self.value, self.private = value, private

    def read(self) -> Any:
        self.private = False
        return self.value

    def read_part(self, key: Key) -> Any:
        part = select(self.value, key)
        return duplicate(part) if self.private else part

    def write_part(self, key: Key, values: Any) -> None:
        self.value = overwrite(self.value if self.private else duplicate(self.value), key, values)
        self.private = True


@dataclass(slots=True)
class Overwritten:
    """The pullback of `overwrite`. It takes and gives a `Buffer`, so that a loop of writes stays linear."""

    key: Key
    shape: Shape

    def __call__(self, grad: Buffer) -> list[Any]:
        part = grad.read_part(self.key)
        grad.write_part(self.key, full((), 0, part))
        return [grad, part if part.shape == self.shape else ops.sum_to(part, self.shape)]
