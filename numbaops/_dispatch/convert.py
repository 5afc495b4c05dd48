"""The general path of a call from Python: any layout, dtype and device, and ``out=``."""

import functools
import itertools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from .._compiler.errors import fail
from .._compiler.halves import is_float, is_half, is_real
from .._compiler.nested import children, leaves
from .._compiler.signatures import Array
from .._runtime.arrays import SKIP, empty, gpu
from .._runtime.copying import copy_on_host
from .._runtime.device_array import DeviceArray, is_on_gpu
from .dtypes import FLOAT32, INT64, call_dtypes, holds_data
from .kinds import ArrayKind
from .packed import PackedWeight, call_packed_form

_WEAK = float, int, bool
_UNREADABLE = TypeError, ValueError, RuntimeError, BufferError

Handler = Callable[[Any, dict[str, Any]], Any]
"""``handler(function, arguments)`` takes over a call of a `Function` that holds a foreign array.

The options are as the caller gave them, so that the handler can pass them to a public function.
"""

_foreign_kinds: list[tuple[Callable[[type], bool], Handler]] = []

interceptors: dict[int, Handler] = {}
"""By thread: the handler of all its calls, whatever their arrays, while `jit` traces there."""


def uninterceptedly(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """Call `function` with the ops really running, even while `jit` traces."""
    interceptor = interceptors.pop(threading.get_ident(), None)
    try:
        return function(*args, **keywords)
    finally:
        if interceptor is not None:
            interceptors[threading.get_ident()] = interceptor


def register_foreign(recognises: Callable[[type], bool], handler: Handler) -> None:
    """Send calls with an array whose class `recognises` accepts to `handler`. Earlier ones come first."""
    _foreign_kinds.append((recognises, handler))
    foreign_rank.cache_clear()


@functools.cache
def foreign_rank(cls: Any) -> int | None:
    return next((rank for rank, (recognises, _) in enumerate(_foreign_kinds) if recognises(cls)), None)


def foreign_handler(values: Any) -> Handler | None:
    """The handler for a call with these array arguments, if any is foreign or has a foreign item."""
    first = None
    for value in values:
        if type(value) is not ndarray and value is not None:
            if type(value) is PackedWeight:
                return call_packed_form
            if (rank := foreign_rank(value.__class__)) is None:
                rank = _rank_of_items(value)
            if rank is not None and (first is None or rank < first):
                first = rank
    return None if first is None else _foreign_kinds[first][1]


def _rank_of_items(value: Any) -> int | None:
    if isinstance(value, dict) or hasattr(type(value), "__dataclass_fields__"):
        value = leaves(value)
    if not isinstance(value, (tuple, list)):
        return None
    return min({*map(foreign_rank, _item_classes(value))} - {None}, default=None)  # type: ignore[type-var]


def _item_classes(sequence: Any) -> set[type]:
    """The classes in nested containers. A list of numbers is scanned without a Python loop."""
    classes = set(map(type, sequence))
    if any(issubclass(cls, (tuple, list, dict)) or hasattr(cls, "__dataclass_fields__") for cls in classes):
        classes.update(*map(_item_classes, filter(None, map(children, sequence))))
    return classes


def is_masked(cls: type) -> bool:
    """Whether `cls` is a masked array. Other classes do not pay for importing ``numpy.ma``."""
    return hasattr(cls, "_baseclass") and issubclass(cls, np.ma.MaskedArray)


def _on_host(value: Any) -> Array:
    only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    return np.from_dlpack(value) if only_dlpack else np.asarray(value)


def as_array(name: str, value: Any) -> Array:
    """`value` as a plain NumPy array or a `DeviceArray`, without a copy where it has a buffer."""
    if type(value) is not ndarray and type(value) is not DeviceArray:
        if value is None:
            fail(TypeError, "{} must be an array, not None", name)
        classes = _item_classes(value) if isinstance(value, (tuple, list)) else (type(value),)
        if any(map(is_masked, classes)):
            found = "holds" if isinstance(value, (tuple, list)) else "is"
            fail(
                TypeError, "{} {} a masked array, whose mask would be lost: use its filled(...)", name, found
            )
        try:
            value = DeviceArray.wrap(value) if is_on_gpu(value) else _on_host(value)
        except _UNREADABLE as error:  # a subclass, such as JAX's, may not take a message
            kind = next(kind for kind in _UNREADABLE if isinstance(error, kind))
            fail(kind, "{} cannot be read as an array: {}", name, error)
    if not is_real(value.dtype):
        fail(TypeError, "{} has dtype {}, but must hold real numbers of up to 64 bits", name, value.dtype)
    return value


def writable(name: str, value: Any) -> Array:
    """`as_array` for an argument that is written to."""
    if not isinstance(value, ndarray | DeviceArray) and not is_on_gpu(value):
        fail(TypeError, "{} is written to, so it must be an array, not a {}", name, type(value).__name__)
    array = as_array(name, value)
    if not array.flags.writeable:
        fail(ValueError, "{} is read-only", name)
    if array.size and any(stride == 0 and length > 1 for stride, length in zip(array.strides, array.shape)):
        fail(
            ValueError, "{} is a broadcast view, with strides {}, and cannot be written", name, array.strides
        )
    return array


def in_dtype(array: Array, dtype: Any, contiguous: bool = True) -> Array:
    """`array` itself if kernels can read it as `dtype`, else a C-contiguous copy."""
    if type(array) is DeviceArray:
        is_ready = not contiguous and array.dtype == dtype and array.flags.aligned
        return array if is_ready else gpu().astype(array, dtype)
    if array.dtype == dtype and array.flags.aligned and (array.flags.c_contiguous or not contiguous):
        return array if array.dtype is dtype else array.view(dtype)
    return _copy(array, dtype)


def _copy(array: Array, dtype: Any) -> Array:
    fresh = empty(array.shape, array, dtype)
    assign(fresh, array)
    return fresh


def assign(target: Any, source: Any) -> None:
    if type(target) is DeviceArray:
        gpu().assign(target, source)
    else:
        copy_on_host(target, source)


def overlap(a: Any, b: Any) -> bool:
    return bool(np.may_share_memory(a, b) if type(a) is ndarray else a.overlaps(b))


class Call:
    """The arrays of one call: `read` each, `settle`, `convert` each, `stage` ``out``, then `deliver`."""

    def __init__(self) -> None:
        self.device: Array | None = None
        self.on_host = ""  # the name of a host array, for the error if devices are mixed
        self.unwraps = True
        self.has_numbers = False
        self.data: list[tuple[ArrayKind, Any]] = []
        self.inputs: list[Array] = []
        self.targets: list[Any] = []
        self.staged: list[tuple[Array, Array]] = []

    def read(self, name: str, kind: ArrayKind, value: Any) -> Any:
        if (value is None and kind.optional) or kind.holds == "group":
            return value
        if kind.several:
            if not isinstance(value, tuple | list):
                fail(
                    TypeError,
                    "{} must be a tuple with one entry per result, not a {}",
                    name,
                    type(value).__name__,
                )
            return tuple(self.read(name, _OPTIONAL_FLOATS, item) for item in value)
        if type(value) in _WEAK and kind.holds == "floats" and not kind.in_place:
            self.has_numbers = True
            return value
        array = self._place(name, value, writable(name, value) if kind.in_place else as_array(name, value))
        if kind.in_place:
            if not is_float(array.dtype):
                fail(TypeError, "{} is updated in place, so it must hold floats, not {}", name, array.dtype)
            self.targets.append(array)
        if holds_data(kind, array.dtype):
            self.data.append((kind, array.dtype))
        elif kind.holds == "indices" and array.dtype.kind not in "iu" and array.size:
            fail(TypeError, "{} must hold integers, not {}", name, array.dtype)
        return array

    def _place(self, name: str, value: Any, array: Array) -> Array:
        if type(array) is DeviceArray:
            self.device = array if self.device is None else self.device
            self.unwraps &= value is not array  # one op calling another stays wrapped
        elif array.ndim or name == "out":
            self.on_host = name
        if self.on_host and self.device is not None:
            fail(
                TypeError, "{} is on the host, but another argument is on a GPU: see to_device", self.on_host
            )
        return array

    def settle(self, function: Any = None, has_out: bool = False) -> None:
        # A number becomes float32, which a front would then expect of `out` too.
        may_keep = function is not None and not (has_out and self.has_numbers)
        self.dtypes = call_dtypes(function, self.data, may_keep, self.device is not None)
        self.half = self.dtypes.result if is_half(self.dtypes.result) else None

    def convert(self, name: str, kind: ArrayKind, array: Any) -> Any:
        if array is None or kind.holds in ("place", "group"):
            return array
        if type(array) is tuple:
            return tuple(self.convert(name, _OPTIONAL_FLOATS, item) for item in array)
        if type(array) in _WEAK:
            array = np.array(float(array))
        dtype = self.dtypes.of(name, kind, array.dtype)
        if dtype == INT64 and type(array) is ndarray and array.dtype.str[1:] == "u8":
            if array.size and array.max() >= 2**63:
                fail(IndexError, "{} holds {}, which is out of range", name, array.max())
        clean = in_dtype(array, dtype, kind.contiguous)
        if self.device is not None and type(clean) is ndarray:
            if kind.in_place:
                fail(TypeError, "{} is on the host, but another argument is on a GPU: see to_device", name)
            clean = gpu().constant(clean, self.device)
        if kind.in_place:
            self.staged += [] if overlap(clean, array) else [(array, clean)]
        elif any(overlap(clean, target) for target in self.targets):
            clean = _copy(clean, dtype)
        self.inputs.append(clean)
        return clean

    def stage(self, out: Any, saved: Any, elementwise: bool) -> Any:
        """What the front writes to in place of `out`: itself, or a stand-in that is copied later."""
        self.inputs += [item for item in leaves(saved) if isinstance(item, ndarray | DeviceArray)]
        if isinstance(out, tuple | list):
            staged = tuple(self._stage_one(item, elementwise) for item in out)
        else:
            staged = self._stage_one(out, elementwise)
        for a, b in itertools.combinations(self.targets, 2):
            if overlap(a, b) and (np.shares_memory(a, b) if type(a) is ndarray else a.shares_elements(b)):
                fail(ValueError, "two of the arrays that it writes to overlap")
        return staged

    def _stage_one(self, out: Any, elementwise: bool) -> Any:
        if out is None or out is SKIP:
            return out
        unwraps, array = self.unwraps, self._place("out", out, writable("out", out))
        self.unwraps = unwraps
        self.targets.append(array)
        dtype = np.dtype(array.dtype.type if array.dtype != INT64 else INT64)
        if self.half is not None and is_float(dtype):
            if dtype != self.half:
                fail(TypeError, "out has dtype {}, but the result has dtype {}", dtype, self.half)
            dtype = dtype if self.dtypes.kept else FLOAT32
        # An elementwise kernel may overwrite an input that it reads once. It reads a broadcast input, one
        # that is smaller than the largest, many times.
        in_place = elementwise and all(x.size <= array.size for x in self.inputs)
        clashes = [x for x in self.inputs if overlap(x, array) and not (in_place and _coincide(x, array))]
        usable = array.flags.c_contiguous and array.dtype == dtype and getattr(array.flags, "aligned", True)
        if usable and not clashes:
            return in_dtype(array, dtype)
        self.staged.append((array, empty(array.shape, array, dtype)))
        return self.staged[-1][1]

    def deliver(self, results: Any, out: Any) -> Any:
        """Copy the stand-ins back, and give the results in the caller's kind of array."""
        for target, stand_in in self.staged:
            if any(stand_in is array for array in (*leaves(results), *self.inputs)):
                assign(target, stand_in)
        if type(results) is not tuple:
            return self._export(results, out)
        return tuple(map(self._export, results, out or (None,) * len(results)))

    def _export(self, array: Any, out: Any) -> Any:
        if array is not None and out is not None and out is not SKIP:
            return out
        if type(array) is not ndarray and type(array) is not DeviceArray:
            return array
        if self.half is not None and array.dtype == FLOAT32:
            array = _copy(array, self.half)
        if type(array) is DeviceArray:
            return gpu().export(array) if self.unwraps else array
        return array if array.ndim else array[()]


_OPTIONAL_FLOATS = ArrayKind("floats", optional=True)


def _coincide(a: Array, b: Array) -> bool:
    """Whether two overlapping arrays are the same elements in the same order."""
    start = (lambda x: x.ctypes.data) if type(a) is ndarray else (lambda x: x.address)
    return a is b or (a.shape, a.strides, a.dtype, start(a)) == (b.shape, b.strides, b.dtype, start(b))
