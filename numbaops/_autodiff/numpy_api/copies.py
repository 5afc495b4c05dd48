"""Calling any function on arrays that hold no traced value yet."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..._compiler.nested import map_leaves
from .. import primitives
from ..mutable import Mutable


class _Copy:
    """On the host it has the array's strides, so that a view of it tells the same view of the array."""

    def __init__(self, array: Mutable, value: Any) -> None:
        self.array, self.on_host = array, type(value) is np.ndarray
        if not self.on_host:
            self.value = primitives.duplicate(value)
            return
        layout = array.layout
        self._whole = array.storage.layout.ravel("K")
        self._memory = np.empty(self._whole.size, value.dtype)
        self.value = _same_view(layout, self._whole, self._memory)
        self.value[...] = value

    def restored(self, y: Any) -> Any:
        """`y`, or a view of the array if it is one of the copy."""
        is_like = self.on_host and type(y) is np.ndarray and y.dtype == self.value.dtype
        if not (is_like and np.may_share_memory(y, self._memory)):
            return y
        layout = _same_view(y, self._memory, self._whole)
        if not (y.flags.writeable and self.array.layout.flags.writeable):
            layout.flags.writeable = False
        return self.array.view(layout, None)


def _same_view(view: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """What is to `target` as `view` is to `source`."""
    start = (view.ctypes.data - source.ctypes.data) // source.itemsize
    strides = [stride // source.itemsize * target.itemsize for stride in view.strides]
    return as_strided(target[start:], view.shape, strides)


def on_copies(
    name: str, function: Any, args: Any, kwargs: dict[str, Any], known: Callable[[Any, str], Any]
) -> Any:
    """What `function` writes to a copy goes to the array. ``known(array, use)`` gives an array's values."""
    copies: dict[int, _Copy] = {}

    def copied(x: Any) -> Any:
        if not isinstance(x, Mutable):
            return x
        if id(x) not in copies:
            copies[id(x)] = _Copy(x, known(x, f"An argument of {name}, which jit cannot trace,"))
        return copies[id(x)].value

    result = function(*map_leaves(copied, args), **map_leaves(copied, kwargs))
    written = [
        x for x in copies.values() if x.on_host and x.value.tobytes() != known(x.array, name).tobytes()
    ]
    for copy in written:
        copy.array.write(copy.value)
    for copy in copies.values():
        result = map_leaves(copy.restored, result)
    return result
