"""The array that a differentiated function sees: Python's operators and NumPy's functions, as our ops."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from .._compiler.nested import map_leaves
from . import shapes
from .tape import Traced, astype, full, ops, plain

Method = Callable[..., Any]


def _op(name: str) -> Method:
    return lambda *args, **kwargs: getattr(ops, name)(*args, **kwargs)


def _operators(name: str) -> tuple[Method, Method]:
    return lambda a, b: getattr(ops, name)(a, b), lambda b, a: getattr(ops, name)(a, b)


def _on_values(function: Any) -> Method:
    """For a function whose derivative is zero, or whose result is not floating."""
    return lambda *args, **kwargs: function(*map_leaves(plain, args), **map_leaves(plain, kwargs))


def _reduction(name: str) -> Method:
    """NumPy's third positional parameter is not ours, so the rest must come by name."""

    def reduce(a: Any, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
        return getattr(ops, name)(a, axis, keepdims, **options)

    reduce.__qualname__ = name
    return reduce


def _like(function: Method) -> Method:
    """For a function that only changes the shape, which NumPy works out on an array that has no memory."""
    return lambda a, *args, **kwargs: a.reshape(function(np.broadcast_to(0, a.shape), *args, **kwargs).shape)


def _permutation(function: Method) -> Method:
    """For a function that permutes axes. It shows how on an array whose lengths are the axes' numbers."""
    return lambda a, *args, **kwargs: a.transpose(function(np.empty(range(a.ndim)), *args, **kwargs).shape)


def _cumsum(a: Any, axis: int | None = None) -> Any:
    return ops.cumsum(a.reshape(-1)) if axis is None else ops.cumsum(a, axis)


def _average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    if returned:
        _refuse("numpy.average with returned=True")
    return ops.average(a, axis, weights, keepdims)


def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    if axis is None:
        arr, axis = arr.reshape(-1), 0
    return ops.take_along_axis(arr, indices, axis)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if all(bound is None or np.isscalar(bound) for bound in (low, high)):
        return ops.clip(a, low, high)
    a = a if low is None else ops.maximum(a, low)
    return a if high is None else ops.minimum(a, high)


def _dot(a: Any, b: Any) -> Any:
    if np.ndim(b) > 2:
        _refuse("numpy.dot with a second argument of more than two dimensions")
    return ops.matmul(a, b) if np.ndim(a) and np.ndim(b) else ops.multiply(a, b)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord not in (None, "fro") and (x.ndim if axis is None else np.size(axis)) != 1:
        _refuse(f"numpy.linalg.norm of a matrix with ord={ord!r}")
    return ops.norm(x, axis, keepdims, 2 if ord in (None, "fro") else ord)


def _refuse(what: str) -> NoReturn:
    raise TypeError(
        f"{what} would lose the gradient of a traced array. Use numbaops' functions, wrap it with "
        "numbaops.differentiable, or pass stop_gradient(x)"
    )


_SAME = "negative sign square sqrt reciprocal exp expm1 log log1p log2 sin cos tanh arctanh add subtract \
    multiply divide power maximum minimum logaddexp matmul where"
_CONSTANT = "less less_equal greater greater_equal equal not_equal isnan isinf isfinite signbit floor ceil \
    rint trunc shape ndim size argsort nonzero allclose isclose"
_REDUCTIONS = "sum mean max min var std argmax argmin"

_NUMPY: dict[Any, Method] = {
    **{getattr(np, name): _op(name) for name in _SAME.split()},
    **{getattr(np, name): _on_values(getattr(np, name)) for name in _CONSTANT.split()},
    **{getattr(np, name): _reduction(name) for name in _REDUCTIONS.split()},
    **{getattr(np, f.__name__): f for f in shapes.SHAPE_FUNCTIONS if f is not shapes.stop_gradient},
    **{function: _like(function) for function in (np.squeeze, np.expand_dims)},
    **{function: _permutation(function) for function in (np.swapaxes, np.moveaxis)},
    np.absolute: _op("abs"),
    np.amax: _reduction("max"),
    np.amin: _reduction("min"),
    np.positive: lambda a: a,
    np.copy: lambda a: a,
    np.ravel: lambda a: a.reshape(-1),
    np.zeros_like: lambda a: full(a.shape, 0, a),
    np.ones_like: lambda a: full(a.shape, 1, a),
    np.cumsum: _cumsum,
    np.average: _average,
    np.take_along_axis: _take_along_axis,
    np.clip: _clip,
    np.dot: _dot,
    np.linalg.norm: _norm,
}


def _call_numpy(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if function not in _NUMPY:
        _refuse(f"{getattr(function, '__module__', None) or 'numpy'}.{function.__name__}")
    for option in ("out", "dtype", "where", "initial"):
        if kwargs.pop(option, None) is not None:
            _refuse(f"numpy.{function.__name__} with {option}=")
    return _NUMPY[function](*args, **kwargs)


def _method(function: Any) -> Method:
    return lambda *args, **kwargs: _call_numpy(function, args, kwargs)


class Tracer(Traced):
    """An array inside `grad` or `vjp`. One that outlives its call acts as a constant."""

    __slots__ = ()

    shape = property(lambda self: self.value.shape)
    ndim = property(lambda self: self.value.ndim)
    size = property(lambda self: math.prod(self.value.shape))
    T = property(lambda self: shapes.transpose(self))
    mT = property(lambda self: self.swapaxes(-1, -2))

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __pow__, __rpow__ = _operators("power")
    __matmul__, __rmatmul__ = _operators("matmul")
    __neg__, __abs__, __pos__ = _op("negative"), _op("abs"), _method(np.positive)
    __lt__, __le__, __gt__, __ge__ = map(_on_values, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__, __bool__ = map(_on_values, (operator.eq, operator.ne, bool))
    __hash__ = None  # type: ignore[assignment]

    sum, mean, max, min, var, std = map(_method, (np.sum, np.mean, np.max, np.min, np.var, np.std))
    argmax, argmin, cumsum, clip, dot = map(_method, (np.argmax, np.argmin, np.cumsum, np.clip, np.dot))
    copy, ravel, flatten, squeeze, swapaxes = map(
        _method, (np.copy, np.ravel, np.ravel, np.squeeze, np.swapaxes)
    )
    astype = astype

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        return shapes.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def transpose(self, *axes: Any) -> Any:
        return shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def __getitem__(self, key: Any) -> Any:
        return shapes.index(self, key if type(key) is tuple else (key,))

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError("a traced array cannot be assigned to: build a new one with where or concatenate")

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Any]:
        return (part.reshape(self.shape[1:]) for part in (shapes.split(self, len(self)) if len(self) else ()))

    def __repr__(self) -> str:
        return f"Tracer({self.value!r})"

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def _released(self, use: str) -> Any:
        if self.tape.recording:
            _refuse(use)
        return self.value

    def __float__(self) -> float:
        return float(self._released("float(x)"))

    def item(self) -> float:
        return float(self._released("x.item()"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._released("Conversion to a NumPy array"), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__":
            _refuse(f"numpy.{ufunc.__name__}.{method}")
        return _call_numpy(ufunc, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return _call_numpy(function, args, dict(kwargs))


Traced.kind = Tracer
