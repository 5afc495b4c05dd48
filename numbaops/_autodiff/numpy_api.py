"""NumPy's functions on traced arrays, as our ops."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._compiler.halves import is_float, is_real
from .._compiler.nested import leaves, map_leaves
from .._lang import trace
from .._lang.expressions.numpy_functions import UFUNCS
from .._ops.elementwise.define import derived_op
from . import integers, primitives, shapes
from .copies import on_copies
from .layouts import follow_layout
from .libraries import NUMPY, library_of
from .mutable import Mutable, as_constant, expose, read, staged, tracing
from .tape import Abstract, full, is_floating, is_live, ops, plain

Method = Callable[..., Any]

_OUR_NAMES = {"expit": "sigmoid", "log_expit": "log_sigmoid"}
"""For functions of `scipy.special`."""


def refuse(
    what: str, advice: str = "Use numbaops' functions, wrap it with numbaops.differentiable"
) -> NoReturn:
    raise TypeError(f"{what} would lose the gradient of a traced array. {advice}, or pass stop_gradient(x)")


def values_of(x: Any) -> Any:
    """`x` without its tapes, if it is a traced array."""
    return plain(read(x))


def known(x: Any, use: str) -> Any:
    """`values_of`, which under `jit` is an error for an array that depends on a run-time value."""
    value = values_of(x)
    return library_of(value).concrete(value, use) if isinstance(value, Abstract) else value


def computed(function: Any, operands: Any, as_python: bool = False) -> Any:
    """Under `jit`, an elementwise function through which no gradient passes. Otherwise NotImplemented."""
    values = tuple(map(values_of, operands)) if tracing() else ()
    for x in values:
        if isinstance(x, Abstract):
            return map_leaves(expose, library_of(x).compute(function, values, as_python))
    return NotImplemented


def is_python_number(x: Any) -> bool:
    """Whether `x` is one, or stands for one under `jit`."""
    return type(x) in (bool, int, float) or (
        isinstance(x, Mutable) and getattr(x.storage.value, "is_weak", False)
    )


def _are_integers(operands: Any) -> bool:
    """Whether NumPy would compute with these in integers or booleans. The ops compute in floats."""
    return all(np.result_type(getattr(x, "dtype", None) or np.asarray(x)).kind in "iub" for x in operands)


def on_values(function: Any, ufunc: Any = None) -> Method:
    """For a function with no slope, or whose result is not floating. An operator names its `ufunc`."""

    def call(*args: Any, **kwargs: Any) -> Any:
        as_python = ufunc is not None and all(map(is_python_number, args))
        if not kwargs and (result := computed(ufunc or function, args, as_python)) is not NotImplemented:
            return result
        args, kwargs = map_leaves(lambda x: known(x, f"An argument of {function.__name__}"), (args, kwargs))
        return function(*args, **kwargs)

    return call


def promoted(*operands: Any) -> tuple[Any, ...]:
    """The operands with booleans and integers as NumPy promotes them. The ops would make them float64."""
    for x in operands:
        if type(x) is not float and type(x) is not int and not (hasattr(x, "dtype") and _is_plain_float(x)):
            break
    else:
        return operands
    operands = tuple([staged(as_constant(x)) for x in operands])
    arrays = [x for x in operands if not is_python_number(x)]
    dtypes = [getattr(x, "dtype", None) for x in arrays]
    if not all(isinstance(dtype, np.dtype) and is_real(dtype) for dtype in dtypes):
        return operands
    common = np.result_type(*dtypes)
    common = common if is_float(common) else np.dtype(np.float64)

    def cast(x: Any) -> Any:
        if is_python_number(x) or is_float(x.dtype):
            return x
        return astype(x, common) if isinstance(x, Mutable) else library_of(x).astype(x, common)

    return tuple(map(cast, operands))


def _is_plain_float(x: Any) -> bool:
    return type(x) in (Mutable.kind, np.ndarray) and getattr(x.dtype, "kind", "f") == "f"


def _elementwise(name: str, function: Any) -> Method:
    def call(*operands: Any) -> Any:
        if tracing() and _are_integers(operands):
            return computed(function, operands)
        return follow_layout(getattr(ops, name)(*promoted(*operands)), function, operands)

    return call


def _where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None:
        return np.where(known(condition, "The condition of numpy.where without x and y"))
    if tracing() and _are_integers((x, y)):
        return computed(np.where, (condition, x, y))
    return follow_layout(ops.where(condition, *promoted(x, y)), np.where, (condition, x, y))


def _is_integer(x: Any) -> bool:
    return isinstance(x, Mutable) and getattr(x.dtype, "kind", "f") != "f"


def _any(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return ops.sum(a != 0, axis, keepdims) > 0


def _all(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return ops.sum(a == 0, axis, keepdims) == 0


def _reduction(name: str) -> Method:
    """NumPy's third positional parameter is not ours, so the rest must come by name."""

    def reduce(a: Any, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
        op = functools.partial(getattr(ops, name), axis=axis, keepdims=keepdims, **options)
        if name == "sum" and _is_integer(a):
            result = integers.linear(op, a, np.sum(np.zeros(1, a.dtype)).dtype)
        elif name.endswith(("max", "min")) and _is_integer(a):
            result = integers.extreme(name, ops, a, axis, keepdims)
        else:
            result = op(a)
        return follow_layout(result, lambda a: np.sum(a, axis, keepdims=keepdims), (a,))

    return reduce


def _reshaping(function: Method) -> Method:
    """For a function that only adds or removes axes of length 1."""

    def view(a: Any, *args: Any, **kwargs: Any) -> Any:
        layout = function(a.layout, *args, **kwargs)
        return a.view(layout, lambda value: primitives.reshape(value, layout.shape))

    return view


def _permutation(function: Method) -> Method:
    """For a function that permutes axes. It shows how on an array whose lengths are the axes' numbers."""
    return lambda a, *args, **kwargs: a.transpose(function(np.empty(range(a.ndim)), *args, **kwargs).shape)


def _axes_in(order: str, a: Mutable) -> list[int]:
    """The axes of `a` from the slowest to the fastest, in one of NumPy's orders."""
    if order not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be 'C', 'F', 'A' or 'K', not {order!r}")
    axes = list(range(len(a.shape)))
    if order == "K":
        return sorted(axes, key=lambda axis: -abs(a.layout.strides[axis]))
    return axes[::-1] if order == "F" or (order == "A" and a.layout.flags.fnc) else axes


def _in_order(result: Mutable, order: str, model: Mutable) -> Any:
    if order == "C" or len(model.shape) != len(result.shape) or (order == "K" and model.is_c_ordered):
        return result
    return result.laid_out_like(
        np.empty((2,) * len(model.shape)).transpose(np.argsort(_axes_in(order, model)))
    )


def copy(a: Mutable, order: str = "K") -> Any:
    return _in_order(a.kind(a.read(), a.is_scalar), order, a)


def ravel(a: Mutable, order: str = "C") -> Any:
    ordered = a if order == "C" else shapes.transpose(a, _axes_in(order, a))
    return shapes.reshape(ordered if ordered.is_c_ordered else copy(ordered, "C"), -1)


def flatten(a: Mutable, order: str = "C") -> Any:
    return copy(ravel(a, order))


def astype(x: Mutable, dtype: Any, order: str = "K", *, copy: bool = True) -> Any:
    """A conversion to integers or booleans has no slope, and gives a constant."""
    if not copy and x.dtype == dtype:
        return x
    if isinstance(x.dtype, np.dtype) and np.dtype(dtype).kind not in "fiub" and not is_float(np.dtype(dtype)):
        if is_live(x.read()):
            refuse(f"astype({np.dtype(dtype)})", "Only real floats have gradients: keep to those")
        return known(x, f"An array that becomes {np.dtype(dtype)}").astype(dtype)
    y = primitives.astype(x.read(), dtype)
    return _in_order(x.kind(y, x.is_scalar), order, x) if isinstance(y, Abstract) or is_floating(y) else y


def full_like(a: Mutable, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Any:
    """An array that traced values can be assigned to, unless `dtype` cannot hold them."""
    like = values_of(a)
    lengths = a.shape if shape is None else np.broadcast_shapes(shape)
    blank = full(lengths, 0, like)
    if dtype is not None and dtype != a.dtype:
        blank = primitives.astype(blank, dtype)
    if not is_floating(blank) and library_of(blank) is NUMPY:
        return np.full(lengths, fill_value, dtype)
    result = _in_order(a.kind(blank), order, a)
    if not (type(fill_value) is int and fill_value == 0):
        result.write(fill_value)
    return result


def _filled_like(value: int) -> Method:
    return lambda a, dtype=None, order="K", *, shape=None: full_like(a, value, dtype, order, shape=shape)


def _filled(value: int) -> Method:
    return lambda like, shape, dtype=None, order="C": _full(like, shape, value, dtype or float, order)


def _full(like: Mutable, shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Any:
    dtype = dtype or getattr(fill_value, "dtype", None) or np.asarray(fill_value).dtype
    result = full_like(like, fill_value, dtype, "C", shape=shape)
    return _in_order(result, order, result)


CREATORS: dict[Any, Method] = {
    np.zeros: _filled(0),
    np.empty: _filled(0),
    np.ones: _filled(1),
    np.full: _full,
}
"""The functions that reach a traced array through ``like=``."""


def _copyto(dst: Any, src: Any) -> None:
    _target("numpy.copyto", dst).assign((...,), src)


def _cumsum(a: Any, axis: int | None = None) -> Any:
    def op(a: Any) -> Any:
        return ops.cumsum(a.reshape(-1)) if axis is None else ops.cumsum(a, axis)

    result = integers.linear(op, a, np.cumsum(np.zeros(1, a.dtype)).dtype) if _is_integer(a) else op(a)
    return follow_layout(result, lambda a: np.cumsum(a, axis), (a,))


def _average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    if returned:
        refuse("numpy.average with returned=True")
    a, weights = (a, None) if weights is None else promoted(a, weights)
    return ops.average(a, axis, weights, keepdims)


def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    if axis is None:
        arr, axis = arr.reshape(-1), 0
    op = functools.partial(ops.take_along_axis, indices=indices, axis=axis)
    return integers.linear(op, arr, arr.dtype) if _is_integer(arr := staged(arr)) else op(arr)


def _take(a: Any, indices: Any, axis: int | None = None) -> Any:
    a = staged(a)
    return (
        a.reshape(-1)[indices]
        if axis is None
        else a[primitives.along(normalize_axis_index(axis, a.ndim), indices)]
    )


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if not _is_integer(a) and all(bound is None or np.isscalar(bound) for bound in (low, high)):
        return follow_layout(ops.clip(a, low, high), np.negative, (a,))
    a = a if low is None else FUNCTIONS[np.maximum](a, low)
    return a if high is None else FUNCTIONS[np.minimum](a, high)


def _matmul(a: Any, b: Any) -> Any:
    result = ops.matmul(*promoted(a, b))
    if tracing() and _are_integers((a, b)):
        dtype = np.result_type(*[getattr(x, "dtype", None) or np.asarray(x) for x in (a, b)])
        result = astype(astype(result, np.int64), dtype)
    return follow_layout(result, np.matmul, (a, b)) if len(result.shape) > 3 else result


def _dot(a: Any, b: Any) -> Any:
    if np.ndim(b) > 2:
        refuse("numpy.dot with a second argument of more than two dimensions")
    return _matmul(a, b) if np.ndim(a) and np.ndim(b) else FUNCTIONS[np.multiply](a, b)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord not in (None, "fro") and (x.ndim if axis is None else np.size(axis)) != 1:
        refuse(f"numpy.linalg.norm of a matrix with ord={ord!r}")
    return ops.norm(x, axis, keepdims, 2 if ord in (None, "fro") else ord)


_SAME = "negative sign square sqrt reciprocal exp expm1 log log1p log2 sin cos tanh arctanh add subtract \
    multiply divide power maximum minimum logaddexp"
_CONSTANT = "less less_equal greater greater_equal equal not_equal isnan isinf isfinite signbit floor ceil \
    rint trunc argsort nonzero allclose isclose"
_REDUCTIONS = "sum mean max min var std argmax argmin"

FUNCTIONS: dict[Any, Method] = {
    **{getattr(np, name): _elementwise(name, getattr(np, name)) for name in _SAME.split()},
    **{getattr(np, name): on_values(getattr(np, name)) for name in _CONSTANT.split()},
    **{getattr(np, name): _reduction(name) for name in _REDUCTIONS.split()},
    **{getattr(np, f.__name__): f for f in shapes.SHAPE_FUNCTIONS if f is not shapes.stop_gradient},
    **{function: _reshaping(function) for function in (np.squeeze, np.expand_dims)},
    **{function: _permutation(function) for function in (np.swapaxes, np.moveaxis)},
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: np.size(a.layout, axis),
    np.absolute: _elementwise("abs", np.absolute),
    np.amax: _reduction("max"),
    np.amin: _reduction("min"),
    np.positive: lambda a: copy(a),
    np.copy: copy,
    np.copyto: _copyto,
    np.ravel: ravel,
    np.zeros_like: _filled_like(0),
    np.empty_like: _filled_like(0),
    np.ones_like: _filled_like(1),
    np.full_like: full_like,
    np.where: _where,
    np.any: _any,
    np.all: _all,
    np.take: _take,
    np.cumsum: _cumsum,
    np.average: _average,
    np.take_along_axis: _take_along_axis,
    np.clip: _clip,
    np.matmul: _matmul,
    np.dot: _dot,
    np.linalg.norm: _norm,
}
for _function, _method in FUNCTIONS.items():
    if _method not in shapes.SHAPE_FUNCTIONS:  # Python names the function in an error about its arguments
        _method.__qualname__ = _function.__name__

_TAKE_DTYPE = np.zeros_like, np.empty_like, np.ones_like, np.full_like


def public_name(function: Any) -> str:
    """A ufunc does not always know its module."""
    name = function.__name__
    for module in "numpy", "scipy.special":
        if getattr(sys.modules.get(module), name, None) is function:
            return f"{module}.{name}"
    module = getattr(function, "__module__", None) or ""
    return f"{module}.{name}" if module else name


def _target(what: str, out: Any) -> Mutable:
    if not isinstance(out, Mutable):
        raise TypeError(
            f"{what} cannot write a traced value into a plain array, as out= and += do. Make that array "
            "with np.zeros_like(x) or np.zeros(shape, like=x), or write a = a + x"
        )
    return out


def _by_formula(function: Any, args: Any) -> Method | None:
    """A ufunc that no op matches: in `jit`'s graph, or where a gradient passes, as an `elementwise` op."""
    if not isinstance(function, np.ufunc) or not public_name(function).startswith(("numpy.", "scipy.")):
        return None
    if not any(is_live(read(x)) for x in args):
        return on_values(function) if tracing() else None
    if function.__name__ not in UFUNCS or not any(kinds.endswith("d") for kinds in function.types):
        return on_values(function) if function.__name__.startswith("logical") else None
    return lambda *operands: follow_layout(_op_for(function)(*promoted(*operands)), function, operands)


@functools.cache
def _op_for(ufunc: np.ufunc) -> Method:
    names = ["x"] if ufunc.nin == 1 else ["a", "b"]
    return derived_op(ufunc.__name__, names, None, trace(ufunc, ufunc.nin)).forward.public


def call_numpy(function: Any, args: Any, kwargs: dict[str, Any], method: str = "") -> Any:
    """A NumPy function, or the `method` of a ufunc, with a traced array among its arguments."""
    implementation = None if method else FUNCTIONS.get(function) or _by_formula(function, args)
    unsupported = [name for name in ("dtype", "where", "initial") if kwargs.get(name) is not None]
    if implementation is None or (unsupported and function not in _TAKE_DTYPE):
        name = public_name(function) + f".{method}" * bool(method)
        if not any(is_live(x) for x in map(read, leaves((args, kwargs)))):
            return on_copies(name, getattr(function, method) if method else function, args, kwargs, known)
        if name.startswith("scipy") and hasattr(
            ops, ours := _OUR_NAMES.get(function.__name__, function.__name__)
        ):
            refuse(name, f"Use numbaops.{ours}")
        refuse(name if implementation is None else f"{name} with {unsupported[0]}=")
    out = kwargs.get("out")
    options = {
        k: x
        for k, x in kwargs.items()
        if k != "out" and (x is not None or k not in ("dtype", "where", "initial"))
    }
    result = implementation(*args, **options)
    if out is None:
        return result
    out = out[0] if type(out) is tuple else out
    if isinstance(out, np.ndarray) and not is_live(read(result)) and not tracing():
        np.copyto(out, values_of(result))
    else:
        _target(public_name(function), out).assign((...,), result)
    return out
