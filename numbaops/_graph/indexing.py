"""NumPy's indexing by arrays, where the indices are known only at run time.

The indexed axes are brought to the front and merged, so that every key takes or puts whole rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._autodiff import primitives
from .._autodiff.mutable import Mutable, expose, read
from .._autodiff.tape import Traced, ops, plain
from .._compiler.halves import is_float, is_half
from .._runtime.arrays import Shape
from . import routines
from .arithmetic import compute
from .graph import Variable


class _Rows(NamedTuple):
    """``x[key]`` is the rows of `source` at `positions`, with the axes of `positions` moved to `axis`."""

    source: Mutable
    """A view of `x`, whose first `indexed` axes are the indexed ones."""
    indexed: int
    positions: Variable
    axis: int

    @property
    def matrix(self) -> Shape:
        return math.prod(self.source.shape[: self.indexed]), math.prod(self.source.shape[self.indexed :])

    @property
    def shape(self) -> Shape:
        return self.positions.shape + self.source.shape[self.indexed :]

    @property
    def order(self) -> tuple[int, ...]:
        """The axes of `shape` in the order of ``x[key]``."""
        rank, axes = self.positions.ndim, tuple(range(len(self.shape)))
        return axes[rank : rank + self.axis] + axes[:rank] + axes[rank + self.axis :]


def _is_mask(item: Any) -> bool:
    return type(item) is Variable and item.dtype.kind == "b"


def settled(recorder: Any, key: tuple[Any, ...]) -> tuple[Any, ...]:
    """`key` with a variable for each array of integers, and known values for its masks and slices."""

    def known(bound: Any) -> Any:
        bound = plain(read(bound))
        return recorder.concrete(bound, "A slice's bound")[()] if type(bound) is Variable else bound

    items: list[Any] = []
    for item in key:
        if type(item) is slice:
            items.append(slice(*map(known, (item.start, item.stop, item.step))))
        elif primitives.is_basic((item,)):
            items.append(item)
        elif _is_mask(index := recorder.lift(item, "an index")):
            use = "A boolean index, whose result's size depends on its values (use np.where),"
            items.append(recorder.concrete(index, use))
        elif is_float(index.dtype) and index.size:
            raise IndexError(f"arrays used as indices must hold integers or booleans, not {index.dtype}")
        else:
            items.append(index)
    if any(type(item) is np.ndarray for item in items) and any(type(item) is Variable for item in items):
        parts = [
            map(recorder.lift, np.nonzero(item)) if type(item) is np.ndarray else [item] for item in items
        ]
        return tuple([item for part in parts for item in part])
    return tuple(items)


def _rows(recorder: Any, x: Any, key: tuple[Any, ...]) -> _Rows:
    used = sum(item is not None and item is not ... for item in key)
    if used > x.ndim:
        raise IndexError(f"too many indices for an array of dimension {x.ndim}: {used}")
    basic: list[Any] = []
    indices: dict[int, Variable] = {}
    places = []
    for place, item in enumerate(key):
        if item is ...:
            basic += [slice(None)] * (x.ndim - used)
        elif item is None or type(item) is slice:
            basic.append(item)
        else:
            indices[len(basic)] = recorder.astype(recorder.lift(item), np.int64)
            basic.append(slice(None))
            places.append(place)
    view = x.item_at((*basic, ...))
    positions: Any = None
    for axis, index in indices.items():
        placed = recorder.on_gpu(index, plain(x.storage.value).on_gpu)
        found, _ = recorder.call(routines.POSITIONS, placed, view.shape[axis])
        if positions is not None:
            found = compute(
                recorder, np.add, (compute(recorder, np.multiply, (positions, view.shape[axis])), found)
            )
        positions = found
    source = view.transpose([*indices, *(axis for axis in range(view.ndim) if axis not in indices)])
    are_neighbours = places[-1] - places[0] + 1 == len(places)
    return _Rows(source, len(indices), positions, min(indices) if are_neighbours else 0)


def take_rows(recorder: Any, matrix: Any, positions: Variable) -> Any:
    flat = primitives.reshape(positions, (positions.size,))
    if type(matrix) is Traced:
        return ops.embedding(flat, matrix)
    if matrix.on_gpu and is_half(matrix.dtype):
        return recorder.astype(
            take_rows(recorder, recorder.astype(matrix, np.float32), positions), matrix.dtype
        )
    return recorder.call(routines.TAKE_ROWS, matrix, flat)[0]


def item_at(recorder: Any, x: Mutable, key: tuple[Any, ...]) -> Any:
    rows = _rows(recorder, x, key)
    taken = take_rows(recorder, primitives.reshape(rows.source.read(), rows.matrix), rows.positions)
    return expose(primitives.transpose(primitives.reshape(taken, rows.shape), rows.order))


def assign(recorder: Any, x: Mutable, key: tuple[Any, ...], values: Any) -> None:
    rows = _rows(recorder, x, key)
    count, shape = rows.positions.size, tuple([rows.shape[axis] for axis in rows.order])
    new = primitives.transpose(
        primitives.broadcast_to(x.conformed(values, shape), shape), tuple(np.argsort(rows.order).tolist())
    )
    new, old = (
        primitives.reshape(new, (count, rows.matrix[1])),
        primitives.reshape(rows.source.read(), rows.matrix),
    )
    positions = primitives.reshape(rows.positions, (count,))
    if not count:
        return
    if Traced in (type(old), type(new)) or is_half(old.dtype):
        # In ops that have gradients: each row takes the last of the values that go to it, if there is one.
        none = recorder.full((rows.matrix[0], 1), -1, np.int64, positions.on_gpu)
        numbers = recorder.on_gpu(recorder.constant(np.arange(count)[:, None]), positions.on_gpu)
        _, (last,) = recorder.call(routines.PUT_ROWS, none, positions, numbers)
        chosen = take_rows(recorder, new, compute(recorder, np.maximum, (last, 0)))
        whole = ops.where(compute(recorder, np.greater_equal, (last, 0)), chosen, old)
    else:
        _, (whole,) = recorder.call(routines.PUT_ROWS, old, positions, recorder.on_gpu(new, old.on_gpu))
    rows.source.write(Mutable.kind(primitives.reshape(whole, rows.source.shape)))


def assign_under_mask(x: Any, mask: Variable, values: Any) -> bool:
    """``x[mask] = values`` as a `where`, if `values` is the same for each place. Returns whether it was."""
    if np.ndim(values) > x.ndim - mask.ndim:
        return False
    if mask.shape != x.shape[: mask.ndim]:
        raise IndexError(f"a boolean index of shape {mask.shape} does not match an array of shape {x.shape}")
    condition = expose(primitives.reshape(mask, mask.shape + (1,) * (x.ndim - mask.ndim)))
    x.write(np.where(condition, expose(x.conformed(values, x.shape[mask.ndim :])), x))
    return True
