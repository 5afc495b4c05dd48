"""The array that a transformed function sees: NumPy's operators and methods, on a `Mutable`."""

import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._dispatch.transfer import to_numpy
from . import numpy_api, shapes
from .libraries import NUMPY, Key, library_of
from .mutable import Mutable
from .numpy_api import FUNCTIONS, Method, call_numpy, on_values, refuse, values_of
from .tape import is_live

_WRITE_ADVICE = (
    "To fill an array with traced values, make it with np.zeros_like(x) or np.zeros(shape, like=x)"
)


def _operators(ufunc: np.ufunc) -> tuple[Method, Method, Method]:
    """An operator, its reflection, and its augmented assignment."""
    apply = FUNCTIONS[ufunc]

    def in_place(a: Mutable, b: Any) -> Any:
        result = apply(a, b)
        # Where NumPy would refuse to write, the name is bound to the result.
        if (
            a.is_scalar
            or tuple(result.shape) != a.shape
            or not (a.window is None or a.layout.flags.writeable)
        ):
            return result
        a.write(result)
        return a

    return lambda a, b: apply(a, b), lambda b, a: apply(a, b), in_place


def _method(function: Any) -> Method:
    return lambda *args, **kwargs: call_numpy(function, args, kwargs)


def _as_key(key: Any) -> Key:
    """A tuple, with its arrays on the host."""
    items = map(values_of, key if type(key) is tuple else (key,))
    return tuple([item if library_of(item) is NUMPY else to_numpy(item) for item in items])


class Tracer(Mutable):
    """An array inside `grad` or `vjp`. One that outlives its call acts as a constant."""

    __slots__ = ()

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    T = property(lambda self: shapes.transpose(self))
    mT = property(lambda self: self.swapaxes(-1, -2))

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __neg__, __abs__, __pos__ = FUNCTIONS[np.negative], FUNCTIONS[np.absolute], FUNCTIONS[np.positive]
    __lt__, __le__, __gt__, __ge__ = map(on_values, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__, __bool__ = map(on_values, (operator.eq, operator.ne, bool))
    __hash__ = None  # type: ignore[assignment]

    sum, mean, max, min, var, std = map(_method, (np.sum, np.mean, np.max, np.min, np.var, np.std))
    argmax, argmin, cumsum, clip, dot = map(_method, (np.argmax, np.argmin, np.cumsum, np.clip, np.dot))
    squeeze, swapaxes = map(_method, (np.squeeze, np.swapaxes))
    astype, ravel, flatten = numpy_api.astype, numpy_api.ravel, numpy_api.flatten

    def copy(self, order: str = "C") -> Any:
        return numpy_api.copy(self, order)

    def __copy__(self) -> Any:
        return numpy_api.copy(self)

    def __deepcopy__(self, memo: Any) -> Any:
        return numpy_api.copy(self)

    def __reduce__(self) -> Any:
        return operator.getitem, ([self._constant("Pickling", "Use copy.deepcopy")], 0)

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        return shapes.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def transpose(self, *axes: Any) -> Any:
        return shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def fill(self, value: Any) -> None:
        self[...] = value

    def __getitem__(self, key: Any) -> Any:
        return self.item_at(_as_key(key))

    def __setitem__(self, key: Any, values: Any) -> None:
        self.assign(_as_key(key), _stacked(values))

    def __len__(self) -> int:
        return len(self.layout)

    def __iter__(self) -> Iterator[Any]:
        return (self.item_at((i,)) for i in range(len(self)))

    def __repr__(self) -> str:
        return f"Tracer({values_of(self)!r})"

    def __format__(self, spec: str) -> str:
        return format(values_of(self), spec)

    def __getattr__(self, name: str) -> Any:
        """An array that holds no traced value has the rest of NumPy's attributes, read-only."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a traced array has no attribute {name!r}")
        if is_live(self.read()):
            raise AttributeError(
                f"a traced array has no {name}: use numbaops' functions, or stop_gradient(x)"
            )
        return getattr(np.broadcast_to(values_of(self), self.shape), name)

    def _constant(self, use: str, advice: str) -> Any:
        if is_live(self.read()):
            refuse(use, advice)
        return values_of(self)

    def __float__(self) -> float:
        return float(self._constant("float(x), as in the math module or an assignment,", _WRITE_ADVICE))

    def item(self, *index: Any) -> float:
        return float(self._constant("x.item()", "Keep it as an array").item(*index))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        advice = f"{_WRITE_ADVICE}. To join traced arrays, use np.stack"
        return np.array(self._constant("Conversion to a NumPy array", advice), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return call_numpy(ufunc, args, kwargs, "" if method == "__call__" else method)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if function in numpy_api.CREATORS:
            options = {key: x for key, x in kwargs.items() if key != "device" or x not in (None, "cpu")}
            return numpy_api.CREATORS[function](self, *args, **options)
        return call_numpy(function, args, kwargs)


def _stacked(values: Any) -> Any:
    """``x[i] = a, b`` assigns an array of the two."""
    if type(values) not in (tuple, list):
        return values
    parts = [_stacked(part) for part in values]
    return shapes.stack(parts) if any(isinstance(part, Mutable) for part in parts) else values


Mutable.kind = Tracer
