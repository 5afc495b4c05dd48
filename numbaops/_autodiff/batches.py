"""The arrays inside `vmap`: each move of one sample's elements is a move of the whole batch's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._compiler.nested import map_leaves
from .._runtime.arrays import Shape
from . import primitives
from .flat_calls import apply
from .libraries import FRAMEWORKS, Key, Library, library_of
from .mutable import expose, read_all
from .pullbacks import as_data
from .tape import Batch, Batched, full, newest, plain, upload


def varies(batch: Batch, x: Any) -> bool:
    return type(x) is Batched and x.batch is batch


def aligned(batch: Batch, x: Any, rank: int) -> Any:
    """The values of `x`, in a shape that broadcasts with a batch of arrays of this rank."""
    if not varies(batch, x):
        return x
    return x.value if x.ndim == rank else primitives.reshape(x.value, _stack_shape(batch, x.shape, rank))


def spread(batch: Batch, x: Any, rank: int = 0) -> Any:
    """`aligned`, with a value for each sample even if they all share `x`."""
    if varies(batch, x):
        return aligned(batch, x, max(rank, x.ndim))
    return primitives.broadcast_to(x, _stack_shape(batch, tuple(x.shape), rank))


def _stack_shape(batch: Batch, shape: Shape, rank: int) -> Shape:
    return batch.size, *(1,) * (rank - len(shape)), *shape


def sample(batch: Batch, x: Any, k: int) -> Any:
    """Sample `k` of `x`. An empty batch has zeros, from which a call still gives its results' shapes."""
    if not varies(batch, x):
        return x
    return primitives.select(x.value, (k, ...)) if batch.size else full(x.shape, 0, x)


def looped(batch: Batch, call: Callable[[Any], Any], arguments: Any) -> Any:
    """``call(arguments)`` for one sample at a time. It gives an array, or a tuple of arrays and Nones."""
    results = [
        call(map_leaves(lambda x, k=k: sample(batch, x, k), arguments))  # type: ignore[misc]
        for k in range(batch.size or 1)
    ]

    def stacked(parts: Sequence[Any]) -> Any:
        if not isinstance(parts[0], int | float) and not hasattr(parts[0], "shape"):
            if any(part is not parts[0] and part != parts[0] for part in parts):
                raise TypeError(f"vmap: a {type(parts[0]).__name__} differs between samples: use an array")
            return parts[0]
        arrays = [np.asarray(y) if isinstance(y, int) else as_data(y) for y in parts]
        if len(shapes := {tuple(y.shape) for y in arrays}) > 1:
            raise ValueError(f"vmap: a result's shape differs between samples: {sorted(shapes)}")
        whole = primitives.concatenate([primitives.reshape(y, (1, *y.shape)) for y in arrays], 0)
        return Batched(whole if batch.size else primitives.select(whole, (slice(0),)), batch)

    return tuple(map(stacked, zip(*results))) if type(results[0]) is tuple else stacked(results)


def on_elements(function: Callable[..., Any], values: Sequence[Any]) -> Any:
    """A `function` that broadcasts, and passes no gradient. It gets users' arrays, but no batched one."""
    values = list(map(plain, values))
    if (batch := newest(values)) is None:
        return read_all(function(*map(expose, values)))
    rank = max(len(x.shape) if hasattr(x, "shape") else np.ndim(x) for x in values)
    results = on_elements(function, [aligned(batch, x, rank) for x in values])
    return map_leaves(lambda y: Batched(y, batch), results)


def _key_of_all(batch: Batch, key: Key) -> tuple[Key, Shape]:
    """A key of integer arrays for each sample in turn, and the shape that it selects from one."""
    arrays = np.broadcast_arrays(*key)
    return (
        np.arange(batch.size).repeat(arrays[0].size),
        *(np.tile(x.ravel(), batch.size) for x in arrays),
    ), arrays[0].shape


def _shape_at(shape: Shape, key: Key) -> Shape:
    return np.broadcast_to(False, shape)[key].shape


class _Batches(Library):
    priority = 3

    def full(self, shape: Shape, value: float, like: Any) -> Any:
        return full(shape, value, like)

    def upload(self, host: np.ndarray, like: Any) -> Any:
        return upload(host, like)

    def astype(self, x: Any, dtype: Any) -> Any:
        return Batched(primitives.astype(x.value, dtype), x.batch)

    def detach(self, x: Any) -> Any:
        return Batched(library_of(value := plain(x.value)).detach(value), x.batch)

    def is_constant(self, x: Any) -> bool:
        return False

    def reshape(self, x: Any, shape: Any) -> Any:
        lengths = np.broadcast_to(False, x.shape).reshape(shape).shape
        return Batched(primitives.reshape(x.value, (x.batch.size, *lengths)), x.batch)

    def transpose(self, x: Any, axes: tuple[int, ...]) -> Any:
        return Batched(primitives.transpose(x.value, (0, *[axis + 1 for axis in axes])), x.batch)

    def flip(self, x: Any, axes: tuple[int, ...]) -> Any:
        return Batched(primitives.flip(x.value, tuple([axis + 1 for axis in axes])), x.batch)

    def broadcast_to(self, x: Any, shape: Shape) -> Any:
        np.broadcast_to(np.broadcast_to(False, x.shape), shape)  # raises for one sample's shapes
        stack = aligned(x.batch, x, len(shape))
        return Batched(primitives.broadcast_to(stack, (x.batch.size, *shape)), x.batch)

    def concatenate(self, arrays: Sequence[Any], axis: int) -> Any:
        batch = newest(arrays)
        return Batched(primitives.concatenate([spread(batch, x) for x in arrays], axis + 1), batch)

    def index(self, x: Any, key: Key) -> Any:
        if primitives.is_basic(key):
            return Batched(primitives.select(x.value, (slice(None), *key)), x.batch)
        key, shape = _key_of_all(x.batch, key)
        return Batched(primitives.reshape(primitives.select(x.value, key), (x.batch.size, *shape)), x.batch)

    def duplicate(self, x: Any) -> Any:
        return Batched(primitives.duplicate(x.value), x.batch)

    def overwrite(self, x: Any, key: Key, values: Any) -> Any:
        batch = newest((x, values))
        stack = x.value if varies(batch, x) else primitives.duplicate(spread(batch, x))
        if primitives.is_basic(key):
            key, values = (slice(None), *key), aligned(batch, values, len(_shape_at(x.shape, key)))
        else:
            key, shape = _key_of_all(batch, key)
            values = primitives.reshape(spread(batch, primitives.broadcast_to(values, shape)), (key[0].size,))
        return Batched(primitives.overwrite(stack, key, values), batch)

    def call_python(self, call: Any, values: Sequence[Any]) -> tuple[Any, ...]:
        batch = newest(values)
        are_shared = [not varies(batch, x) for x in values]
        stacks = call.on_stacks(
            [x if shared else x.value for x, shared in zip(values, are_shared)], are_shared
        )
        if stacks is None:
            return looped(batch, lambda one: tuple(apply(call, one)), list(values))
        return tuple([Batched(y, batch) for y in stacks])

    def compute(self, function: Any, operands: tuple[Any, ...], as_python: bool = False) -> Any:
        broadcasts = function is np.where or (isinstance(function, np.ufunc) and function.signature is None)
        return on_elements(function, operands) if broadcasts else NotImplemented

    def concrete(self, x: Any, use: str) -> Any:
        raise TypeError(
            f"{use} must be the same for all samples of vmap, but it depends on a mapped argument. "
            "Share that argument with in_axes=None, or use np.where for a condition"
        )


LIBRARY = _Batches()
FRAMEWORKS.append((lambda cls: cls is Batched, lambda: LIBRARY))
