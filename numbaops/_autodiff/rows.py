"""Indexing by arrays whose values Python cannot read.

The indexed axes are brought to the front and merged, so that every key takes or puts whole rows.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import Shape
from . import primitives
from .batches import on_elements
from .libraries import Key
from .mutable import Mutable, expose, staged
from .tape import Abstract, full, ops, upload


class Rows(NamedTuple):
    """``x[key]`` is the rows of `source` at `positions`, with the axes of `positions` moved to `axis`."""

    source: Any
    """A view of `x`, whose first `indexed` axes are the indexed ones."""
    indexed: int
    positions: Any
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


def rows_at(x: Any, key: Key, positions_of: Callable[[list[Any], Shape], Any]) -> Rows:
    """``positions_of(indices, lengths)`` checks the indices, and numbers the rows that they name."""
    used = sum(item is not None and item is not ... for item in key)
    if used > x.ndim:
        raise IndexError(f"too many indices for an array of dimension {x.ndim}: {used}")
    basic: list[Any] = []
    indices: dict[int, Any] = {}
    places = []
    for place, item in enumerate(key):
        if item is ...:
            basic += [slice(None)] * (x.ndim - used)
        elif item is None or type(item) is slice:
            basic.append(item)
        else:
            indices[len(basic)] = item
            basic.append(slice(None))
            places.append(place)
    view = x.item_at((*basic, ...))
    source = view.transpose([*indices, *(axis for axis in range(view.ndim) if axis not in indices)])
    positions = positions_of(list(indices.values()), source.shape[: len(indices)])
    are_neighbours = places[-1] - places[0] + 1 == len(places)
    return Rows(source, len(indices), positions, min(indices) if are_neighbours else 0)


def assign_under_mask(x: Any, mask: Any, values: Any) -> bool:
    """``x[mask] = values`` as a `where`, if `values` is the same for each place. Returns whether it was."""
    if np.ndim(values) > x.ndim - mask.ndim:
        return False
    if mask.shape != x.shape[: mask.ndim]:
        raise IndexError(f"a boolean index of shape {mask.shape} does not match an array of shape {x.shape}")
    condition = expose(primitives.reshape(mask, mask.shape + (1,) * (x.ndim - mask.ndim)))
    x.write(np.where(condition, expose(x.conformed(values, x.shape[mask.ndim :])), x))
    return True


# Under `vmap`, in ops that have gradients and rules for batches.


def _batched_rows(x: Mutable, key: Key) -> Rows:
    def positions_of(indices: list[Any], lengths: Shape) -> Any:
        numbers = staged(np.arange(math.prod(lengths)).reshape(lengths))
        return expose(on_elements(lambda *indices: numbers[indices], indices))

    items: list[Any] = []
    for item in key:
        if isinstance(item, Abstract) and item.dtype == np.bool_:
            raise TypeError("under vmap, what a boolean index selects could differ in size: use np.where")
        array = item if isinstance(item, Abstract) or primitives.is_basic((item,)) else np.asarray(item)
        items += np.nonzero(array) if type(array) is np.ndarray and array.dtype == np.bool_ else [array]
    return rows_at(x, tuple(items), positions_of)


def batched_item_at(x: Mutable, key: Key) -> Any:
    rows = _batched_rows(x, key)
    taken: Any = np.take_along_axis(rows.source.reshape(rows.matrix), rows.positions.reshape(-1, 1), 0)
    return x.kind(taken.reshape(rows.shape).transpose(rows.order).read(), not rows.shape)


def batched_assign(x: Any, key: Key, values: Any) -> None:
    """Each row takes the last of the values that go to it, if there is one."""
    if len(key) == 1 and getattr(key[0], "dtype", None) == np.bool_ and assign_under_mask(x, key[0], values):
        return
    rows = _batched_rows(x, key)
    count, shape = rows.positions.size, tuple([rows.shape[axis] for axis in rows.order])
    new = x.kind(primitives.broadcast_to(x.conformed(values, shape), shape))
    new = new.transpose(np.argsort(rows.order)).reshape(count, rows.matrix[1])
    if count:
        numbers = upload(np.arange(count, dtype=np.float64), x.storage.value)
        none = full(rows.matrix[:1], -1, numbers)
        last = ops.scatter_reduce(none, rows.positions.reshape(count), numbers, 0, "max").reshape(-1, 1)
        chosen = np.take_along_axis(new, np.maximum(last, 0).astype(np.int64), 0)
        rows.source.write(
            np.where(last >= 0, chosen, rows.source.reshape(rows.matrix)).reshape(rows.source.shape)
        )
