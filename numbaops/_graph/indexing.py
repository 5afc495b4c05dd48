"""NumPy's indexing by arrays, where the indices are known only at run time."""

from typing import Any

import numpy as np

from .._autodiff import primitives
from .._autodiff.mutable import Mutable, expose, read
from .._autodiff.rows import Rows, rows_at
from .._autodiff.tape import Traced, ops, plain
from .._compiler.halves import is_float, is_half
from .._runtime.arrays import Shape
from . import routines
from .arithmetic import compute
from .graph import Variable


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


def _rows(recorder: Any, x: Any, key: tuple[Any, ...]) -> Rows:
    def positions_of(indices: list[Any], lengths: Shape) -> Variable:
        positions: Any = None
        for index, length in zip(indices, lengths):
            placed = recorder.on_gpu(
                recorder.astype(recorder.lift(index), np.int64), plain(x.storage.value).on_gpu
            )
            found, _ = recorder.call(routines.POSITIONS, placed, length)
            if positions is not None:
                found = compute(
                    recorder, np.add, (compute(recorder, np.multiply, (positions, length)), found)
                )
            positions = found
        return positions

    return rows_at(x, key, positions_of)


def take_rows(recorder: Any, matrix: Any, positions: Variable) -> Any:
    flat = primitives.reshape(positions, (positions.size,))
    if type(matrix) is Traced:
        return ops.embedding(flat, matrix)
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
