"""NumPy's memory model over immutable values: arrays that can be written to, and views that share them.

A write gives the array's `Storage` a new value. A view knows which of the storage's elements it shows,
and reads them again if there has been a write since. To know that, each view has a *layout*: an
uninitialised NumPy array of one byte an element, on which NumPy itself works out the strides.
"""

import operator
import threading
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .._compiler.halves import is_bfloat16
from .._compiler.nested import map_leaves
from .._dispatch.convert import interceptors, is_masked
from . import primitives
from .libraries import NUMPY, Key, library_of
from .primitives import Buffer
from .tape import Abstract, base, full, is_live, plain


class Storage(Buffer):
    __slots__ = "layout", "version"

    def __init__(self, value: Any) -> None:
        self.value, self.private, self.version = value, False, 0
        self.layout: Any = None


def _fixed(name: str, method: str) -> Any:
    def refuse(x: Any, value: Any) -> None:
        raise AttributeError(f"the {name} of a traced array cannot be assigned: use x = x.{method}(...)")

    return property(operator.attrgetter(f"_{name}"), refuse)


class Mutable:
    """An array that owns its storage. `tracer.Tracer` adds the manners of a NumPy array."""

    __slots__ = "_dtype", "_shape", "is_scalar", "storage", "window"
    kind: type["Mutable"]
    """The subclass that is made."""

    shape, dtype = _fixed("shape", "reshape"), _fixed("dtype", "astype")
    requires_grad = property(lambda self: is_live(self.read()))

    def __init__(self, value: Any, is_scalar: bool = False) -> None:
        self.storage = Storage(value)
        self._shape = tuple(value.shape)
        self._dtype = value.dtype
        self.is_scalar = is_scalar
        """Whether NumPy would have a scalar here, which ``+=`` replaces and does not write to."""
        self.window: Window | None = None

    @property
    def layout(self) -> Any:
        if self.window is not None:
            return self.window.layout
        if self.storage.layout is None:
            self.storage.layout = np.empty(self.shape, np.bool_)
        return self.storage.layout

    @property
    def is_c_ordered(self) -> bool:
        layout = self.storage.layout if self.window is None else self.window.layout
        return layout is None or layout.flags.c_contiguous

    def laid_out_like(self, model: np.ndarray) -> "Mutable":
        """Give this new array the order of axes in memory that `model` has, whatever its lengths."""
        if not model.flags.c_contiguous and model.ndim == len(self.shape):
            self.storage.layout = np.empty_like(model, np.bool_, shape=self.shape, subok=False)
        return self

    def read(self) -> Any:
        """The present value, which later writes leave as it is."""
        storage, window = self.storage, self.window
        if window is None:
            storage.private = False
            return storage.value
        if window.version != storage.version:
            if window.key is not None:
                window.value = storage.read_part(window.key)
            else:
                window.value = primitives.gather(storage.value, self._positions())
            window.version = storage.version
        return window.value

    def view(
        self, layout: np.ndarray, derive: Callable[[Any], Any] | None, key: Key | None = None
    ) -> "Mutable":
        """The view with this `layout`, whose value is ``derive(self.read())``: ``self[key]``, if given.

        Without `derive`, its elements are gathered when it is read.
        """
        view = object.__new__(self.kind)
        view.storage, view.is_scalar = self.storage, False
        view._shape, view._dtype = layout.shape, self.dtype
        view.window = window = Window(layout, key if self.window is None else None)
        is_current = not self.storage.private and (
            self.window is None or self.window.version == self.storage.version
        )
        if derive is not None and (
            is_current or (key is None and self.window is None and layout.size >= self.layout.size)
        ):
            window.value, window.version = derive(self.read()), self.storage.version
        return view

    def item_at(self, key: Key) -> "Mutable":
        """``self[key]``, for a key that holds no `Mutable`."""
        if primitives.is_basic(key):
            view = self.sliced(key)
            return view if view.shape or ... in key else self.kind(view.read(), is_scalar=True)
        where = primitives.positions(self.shape, key)
        if self.storage.private:
            value = primitives.gather(self.storage.value, self._positions(key))
        else:
            value = primitives.gather(self.read(), where)
        return self.kind(value, is_scalar=not where.shape).laid_out_like(where)

    def element(self, index: int) -> "Mutable":
        """``self[index]`` of a vector, which needs no layout."""
        if self.window is not None:
            return self.item_at((index,))
        return self.kind(self.storage.read_part((index,)), True)

    def sliced(self, key: Key) -> "Mutable":
        """The view at a basic `key`."""
        layout = self.layout[key if ... in key else (*key, ...)]
        return self.view(layout, lambda x: primitives.select(x, key), key)

    def assign(self, key: Key, values: Any) -> None:
        """``self[key] = values``, for a key that holds no `Mutable`."""
        if self.is_scalar:
            raise TypeError("a traced scalar cannot be assigned to")
        if not self.layout.flags.writeable:
            raise ValueError("assignment destination is read-only: it is a broadcast view")
        if not primitives.is_basic(key):
            self._scatter(self._positions(key), values)
        elif not (target := self.sliced(key))._is_same(values):  # as after ``x[key] += y``
            target.write(values)

    def write(self, values: Any) -> None:
        """``self[...] = values``."""
        storage, window = self.storage, self.window
        if window is None:
            values = self.conformed(values, self.shape)
            same_shape = tuple(values.shape) == self.shape
            storage.value = values if same_shape else primitives.broadcast_to(values, self.shape)
            storage.private = False
        elif window.key is not None:
            storage.write_part(window.key, self.conformed(values, self.shape))
        else:
            self._scatter(self._positions(), values)
        storage.version += 1

    def _scatter(self, where: np.ndarray, values: Any) -> None:
        values = primitives.broadcast_to(self.conformed(values, where.shape), where.shape)
        distinct, last = np.unique(where.ravel()[::-1], return_index=True)  # the last of repeats is kept
        if distinct.size:
            shape = self.storage.value.shape
            values = primitives.gather(values, where.size - 1 - (last if shape else last.reshape(())))
            self.storage.write_part(np.unravel_index(distinct, shape) if shape else (), values)
            self.storage.version += 1

    def conformed(self, values: Any, shape: tuple[int, ...]) -> Any:
        """`values` as an immutable value of this dtype that broadcasts to `shape`."""
        like = base(self.storage.value)
        if isinstance(values, Mutable):
            values = values.read()
        elif type(values) in (bool, int, float):
            values = full((), values, like)
        elif library_of(values) is not NUMPY:
            values = primitives.duplicate(values)
        else:
            values = np.array(as_constant(values), copy=None if isinstance(like, Abstract) else True)
            if values.dtype.kind not in "fiub" and not is_bfloat16(values.dtype):
                raise TypeError(f"only real numbers can be assigned to a traced array, not {values.dtype}")
            values = library_of(like).upload(values, like)
        own = tuple(values.shape)
        trimmed = own[max(len(own) - len(shape), 0) :]
        if set(own[: len(own) - len(trimmed)]) - {1} or any(
            n not in (1, m) for n, m in zip(trimmed[::-1], shape[::-1])
        ):
            raise ValueError(f"could not broadcast input array from shape {own} into shape {shape}")
        values = values if trimmed == own else primitives.reshape(values, trimmed)
        return values if values.dtype == self.dtype else primitives.astype(values, self.dtype)

    def _positions(self, key: Key | None = None) -> Any:
        """Where the elements of ``self[key]``, or of all of this array, lie in the storage, in C order."""
        if self.window is None:
            return primitives.positions(self.shape, () if key is None else key)
        layout, whole = self.window.layout, self.storage.layout
        key = () if key is None else key
        offsets = np.broadcast_to(np.int64(layout.ctypes.data - whole.ctypes.data), self.shape)[key]
        for coordinates, stride in zip(np.indices(self.shape, sparse=True), layout.strides):
            offsets = offsets + np.broadcast_to(coordinates * stride, self.shape)[key]
        if whole.flags.c_contiguous:
            return np.asarray(offsets)
        coordinates = [offsets // stride % length for stride, length in zip(whole.strides, whole.shape)]
        return np.asarray(np.ravel_multi_index(coordinates, whole.shape))

    def _is_same(self, other: Any) -> bool:
        """Whether `other` is a view of the same elements in the same order."""
        if not isinstance(other, Mutable) or other.storage is not self.storage:
            return False
        return bool(self.layout.__array_interface__ == other.layout.__array_interface__)


class Window:
    """What makes a `Mutable` a view."""

    __slots__ = "key", "layout", "value", "version"

    def __init__(self, layout: np.ndarray, key: Key | None) -> None:
        self.layout, self.key = layout, key
        """The key is that of the view in the storage itself, if it has one."""
        self.value: Any = None
        self.version = -1
        """The storage's, when `value` was read."""


def read(x: Any) -> Any:
    """`x` as an immutable value, if it is a `Mutable`."""
    return x.read() if isinstance(x, Mutable) else x


def read_all(tree: Any) -> Any:
    return map_leaves(read, tree)


def tracing() -> Any:
    """The trace that `jit` is recording on this thread, or None."""
    return interceptors.get(threading.get_ident()) if interceptors else None


def staged(x: Any) -> Any:
    """`x`. Under `jit` a plain array becomes traced, so that what is done to it is done at every call."""
    return trace.stage(x) if type(x) is np.ndarray and (trace := tracing()) else x


def is_unknown(x: Any) -> bool:
    """Whether `x` is a user's array whose values Python cannot read, because of `jit` or `vmap`."""
    return isinstance(x, Mutable) and isinstance(plain(x.storage.value), Abstract)


def expose(x: Any) -> Any:
    """A result as the user gets it: a stand-in becomes an array that can be written to."""
    return Mutable.kind(x, not x.shape) if isinstance(x, Abstract) else x


def as_constant(x: Any) -> Any:
    """`x`, unless it is an array whose class gives it a meaning that the ops would ignore."""
    if is_masked(type(x)):
        _refuse("a masked array would lose its mask: use x.filled(0), and where() with its mask")
    if isinstance(x, np.matrix):
        _refuse("* and ** on a numpy.matrix would lose their meaning: use np.asarray(x), and @")
    if type(x) in (list, tuple):
        map_leaves(as_constant, x)
    return x


def _refuse(reason: str) -> NoReturn:
    raise TypeError(f"beside traced arrays, {reason}")
