"""The array that a transformed function sees: NumPy's operators and methods, on a `Mutable`."""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._compiler.nested import LEAF_CLASSES
from .._dispatch.convert import interceptors
from .._dispatch.transfer import to_numpy
from . import shapes
from .libraries import NUMPY, Key, library_of
from .mutable import Mutable, tracing
from .numpy_api import CREATORS, Method, call_numpy, implementation_of, values
from .numpy_api.values import computed, is_python_number, known, on_values, refuse, values_of
from .rows import batched_assign, batched_item_at
from .tape import Abstract, Batched, Traced, is_live, plain

_WRITE_ADVICE = (
    "To fill an array with traced values, make it with np.zeros_like(x) or np.zeros(shape, like=x)"
)
_FLOAT_ADVICE = f"Write np.exp for math.exp, and so on. To join traced numbers, use np.stack. {_WRITE_ADVICE}"
_ARRAY_ADVICE = (
    "Write np.stack([a, b]) for np.array([a, b]), and NumPy's functions for SciPy's, as in np.linalg. "
    + _WRITE_ADVICE
)


def _operators(ufunc: np.ufunc) -> tuple[Method, Method, Method]:
    """An operator, its reflection, and its augmented assignment."""

    on_arrays: Any = functools.cache(lambda: implementation_of(ufunc, ""))  # the ops do not exist yet

    def apply(a: Any, b: Any) -> Any:
        if interceptors and is_python_number(a) and is_python_number(b):
            return computed(ufunc, (a, b), True)
        return on_arrays()(a, b)

    def in_place(a: Mutable, b: Any) -> Any:
        result = apply(a, b)
        # Where NumPy would refuse to write, the name is bound to the result.
        if (
            a.is_scalar
            or tuple(result.shape) != a.shape
            or not (a.window is None or a.layout.flags.writeable)
        ):
            return result
        if getattr(a.dtype, "kind", "f") != "f" and not np.can_cast(result.dtype, a.dtype, "same_kind"):
            raise TypeError(
                f"{ufunc.__name__} cannot write its {result.dtype} result into {a.dtype} in place"
            )
        a.write(result)
        return a

    return apply, lambda b, a: apply(a, b), in_place


def _unary(ufunc: np.ufunc) -> Method:
    return lambda a: computed(ufunc, (a,), True) if is_python_number(a) else call_numpy(ufunc, (a,), {})


def _method(function: Any) -> Method:
    return lambda *args, **kwargs: call_numpy(function, args, kwargs)


def _in_place(function: Any) -> Method:
    return lambda a, *args, **kwargs: a.assign((...,), function(a, *args, **kwargs))


def _is_batched(key: Key, *arrays: Any) -> bool:
    """Whether indexing involves both `vmap` and indices whose values are not known."""
    unknown = [item for item in key if isinstance(item, Abstract)]
    return bool(unknown) and Batched in map(
        type, [*unknown, *[plain(x.storage.value) for x in arrays if isinstance(x, Mutable)]]
    )


def _as_key(key: Any) -> Key:
    """A tuple, with its arrays on the host."""
    items = map(values_of, key if type(key) is tuple else (key,))
    return tuple(
        [
            item if isinstance(item, Abstract) or library_of(item) is NUMPY else to_numpy(item)
            for item in items
        ]
    )


class Tracer(Mutable):
    """An array inside `grad`, `vmap` or `jit`. One that outlives `grad` acts as a constant."""

    __slots__ = ()

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.dtype.itemsize)
    real, imag = property(lambda self: self), property(np.imag)
    T = property(lambda self: shapes.transpose(self))
    mT = property(lambda self: self.swapaxes(-1, -2))

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __neg__, __abs__, __pos__, __invert__ = map(_unary, (np.negative, np.absolute, np.positive, np.invert))
    __lt__, __le__ = on_values(operator.lt, np.less), on_values(operator.le, np.less_equal)
    __gt__, __ge__ = on_values(operator.gt, np.greater), on_values(operator.ge, np.greater_equal)
    __eq__, __ne__ = on_values(operator.eq, np.equal), on_values(operator.ne, np.not_equal)
    __hash__ = None  # type: ignore[assignment]

    sum, mean, max, min, var, std = map(_method, (np.sum, np.mean, np.max, np.min, np.var, np.std))
    argmax, argmin, cumsum, clip, dot = map(_method, (np.argmax, np.argmin, np.cumsum, np.clip, np.dot))
    squeeze, swapaxes, any, all, take = map(_method, (np.squeeze, np.swapaxes, np.any, np.all, np.take))
    diagonal, trace, prod, cumprod = map(_method, (np.diagonal, np.trace, np.prod, np.cumprod))
    round, repeat, nonzero, argsort = map(_method, (np.round, np.repeat, np.nonzero, np.argsort))
    searchsorted, argpartition = map(_method, (np.searchsorted, np.argpartition))
    conj = conjugate = _method(np.conjugate)
    sort, partition = _in_place(np.sort), _in_place(np.partition)
    astype, ravel, flatten = values.astype, values.ravel, values.flatten

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __round__(self, digits: int | None = None) -> Any:
        return int(np.round(self)) if digits is None else np.round(self, digits)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return np

    def compress(self, condition: Any, axis: int | None = None) -> Any:
        return np.compress(condition, self, axis)

    def copy(self, order: str = "C") -> Any:
        return values.copy(self, order)

    def __copy__(self) -> Any:
        return values.copy(self)

    def __deepcopy__(self, memo: Any) -> Any:
        return values.copy(self)

    def __reduce__(self) -> Any:
        return operator.getitem, ([self._constant("Pickling", "Use copy.deepcopy")], 0)

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        return shapes.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def transpose(self, *axes: Any) -> Any:
        return shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def fill(self, value: Any) -> None:
        self[...] = value

    def __getitem__(self, key: Any) -> Any:
        if type(key) is int and len(self._shape) == 1:
            return self.element(key)
        if (type(key) is slice or type(key) is int) and not interceptors:
            return self.sliced((key,))
        if _is_batched(key := _as_key(key), self):
            return batched_item_at(self, key)
        return trace.item_at(self, key) if (trace := self._trace()) else self.item_at(key)

    def __setitem__(self, key: Any, new: Any) -> None:
        key, new = _as_key(key), _stacked(new)
        if _is_batched(key, self, new):
            batched_assign(self, key, new)
        elif (trace := self._trace()) and type(values_of(new)) is not Batched:
            trace.assign(self, key, new)
        else:
            self.assign(key, new)

    def _trace(self) -> Any:
        """What indexes this array, if `jit` traces it."""
        return tracing() and getattr(plain(self.storage.value), "recorder", None)

    def __bool__(self) -> bool:
        return bool(known(self, "A condition"))

    def __index__(self) -> int:
        return operator.index(known(self, "An integer, such as a length or an axis,"))

    def __int__(self) -> int:
        return int(known(self, "The argument of int()"))

    def __len__(self) -> int:
        return len(self.layout)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"Tracer({values_of(self)!r})"

    def __format__(self, spec: str) -> str:
        return format(
            repr(self) if isinstance(values_of(self), Abstract) else values_of(self),
            "" if isinstance(values_of(self), Abstract) else spec,
        )

    def __getattr__(self, name: str) -> Any:
        """An array that holds no traced value has the rest of NumPy's attributes, read-only."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a traced array has no attribute {name!r}")
        if is_live(self.read()):
            raise AttributeError(
                f"a traced array has no {name}: use numbaops' functions, or stop_gradient(x)"
            )
        return getattr(np.broadcast_to(known(self, f"An array whose {name} is used"), self.shape), name)

    def _constant(self, use: str, advice: str) -> Any:
        if is_live(self.read()):
            refuse(use, advice)
        return known(self, f"{use} needs a value that")

    def __float__(self) -> float:
        return float(self._constant("float(x), as in the math module or an assignment,", _FLOAT_ADVICE))

    def tolist(self) -> Any:
        """Nested lists, of traced scalars where Python's numbers would lose something."""
        if is_live(self.read()) or isinstance(values_of(self), Abstract):
            return [row.tolist() for row in self] if self.shape else self
        return np.asarray(self).tolist()

    def item(self, *index: Any) -> Any:
        return self._constant("x.item()", "Keep it as an array").item(*index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._constant("Conversion to a NumPy array", _ARRAY_ADVICE), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return call_numpy(ufunc, args, kwargs, "" if method == "__call__" else method)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if function in CREATORS:
            options = {key: x for key, x in kwargs.items() if key != "device" or x not in (None, "cpu")}
            return CREATORS[function](self, *args, **options)
        return call_numpy(function, args, kwargs)


def _stacked(new: Any) -> Any:
    """``x[i] = a, b`` assigns an array of the two."""
    if type(new) not in (tuple, list):
        return new
    parts = [_stacked(part) for part in new]
    return shapes.stack(parts) if any(isinstance(part, Mutable) for part in parts) else new


Mutable.kind = Tracer
LEAF_CLASSES.update((Tracer, Traced, Batched))
