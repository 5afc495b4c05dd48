"""What NumPy's functions ask of a traced array: its values, its dtype, and its order in memory."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from ..._compiler.halves import is_float, is_real
from ..._compiler.nested import leaves, map_leaves
from .. import primitives, shapes
from ..libraries import NUMPY, library_among, library_of
from ..mutable import Mutable, as_constant, expose, read, staged
from ..tape import Abstract, is_floating, is_live, plain, upload
from .table import Method

COMPLEX_ADVICE = "Only real floats have gradients: keep the real and imaginary parts in two arrays"


def refuse(
    what: str, advice: str = "Use numbaops' functions, wrap it with numbaops.differentiable"
) -> NoReturn:
    raise TypeError(f"{what} would lose the gradient of a traced array. {advice}, or pass stop_gradient(x)")


def values_of(x: Any) -> Any:
    """`x` without its tapes, if it is a traced array."""
    return plain(read(x))


def known(x: Any, use: str) -> Any:
    """`values_of`, which is an error for an array that depends on a run-time value, or on the sample."""
    value = values_of(x)
    return library_of(value).concrete(value, use) if isinstance(value, Abstract) else value


def computed(function: Any, operands: Any, as_python: bool = False) -> Any:
    """An elementwise function that passes no gradient, under `jit` or `vmap`. Otherwise NotImplemented."""
    values = tuple(map(values_of, operands))
    for x in values:
        if isinstance(x, Abstract):
            return map_leaves(expose, library_among(values).compute(function, values, as_python))
    return NotImplemented


def is_python_number(x: Any) -> bool:
    """Whether `x` is one, or stands for one under `jit`."""
    return type(x) in (bool, int, float) or (
        isinstance(x, Mutable) and getattr(x.storage.value, "is_weak", False)
    )


def are_integers(operands: Any) -> bool:
    """Whether NumPy would compute with these in integers or booleans. The ops compute in floats."""
    if type(operands[0]) is Mutable.kind and getattr(operands[0].dtype, "kind", "f") == "f":
        return False
    dtypes = (getattr(x, "dtype", None) or array(x).dtype for x in operands if type(x) not in (bool, int))
    return float not in map(type, operands) and all(getattr(dtype, "kind", "f") in "iub" for dtype in dtypes)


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
    operands = tuple([x if type(x) in (bool, int, float) else array(x) for x in operands])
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


def is_integer(x: Any) -> bool:
    return isinstance(x, Mutable) and getattr(x.dtype, "kind", "f") != "f"


def _axes_in(order: str, a: Mutable) -> list[int]:
    """The axes of `a` from the slowest to the fastest, in one of NumPy's orders."""
    if order not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be 'C', 'F', 'A' or 'K', not {order!r}")
    axes = list(range(len(a.shape)))
    if order == "K":
        return sorted(axes, key=lambda axis: -abs(a.layout.strides[axis]))
    return axes[::-1] if order == "F" or (order == "A" and a.layout.flags.fnc) else axes


def in_order(result: Mutable, order: str, model: Mutable) -> Any:
    if order == "C" or len(model.shape) != len(result.shape) or (order == "K" and model.is_c_ordered):
        return result
    return result.laid_out_like(
        np.empty((2,) * len(model.shape)).transpose(np.argsort(_axes_in(order, model)))
    )


def copy(a: Mutable, order: str = "K") -> Any:
    return in_order(a.kind(a.read(), a.is_scalar), order, a)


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
            refuse(f"astype({np.dtype(dtype)})", COMPLEX_ADVICE)
        return known(x, f"An array that becomes {np.dtype(dtype)}").astype(dtype)
    y = primitives.astype(x.read(), dtype)
    return in_order(x.kind(y, x.is_scalar), order, x) if isinstance(y, Abstract) or is_floating(y) else y


def array(x: Any) -> Any:
    """An operand as an array. It is traced if it holds a traced value, or under `jit`."""
    if isinstance(x, Mutable) or library_of(x) is not NUMPY:
        return x
    if isinstance(x, tuple | list) and any(isinstance(leaf, Mutable) for leaf in leaves(x)):
        return shapes.stack(x)
    if (converted := np.asarray(as_constant(x))).dtype.kind == "c":
        refuse("A complex number", COMPLEX_ADVICE)
    return staged(converted)


def traced(x: Any) -> Any:
    """`array`, in a form that takes traced indices and values."""
    return x if isinstance(x := array(x), Mutable) else Mutable.kind(x)


def floats(x: Any) -> Any:
    """`array`, with integers as float64."""
    return x if is_floating(read(x := array(x))) else x.astype(np.float64)


def constant(host: np.ndarray, like: Any) -> Any:
    """A NumPy array on the device of `like`."""
    return expose(upload(host, read(like)))


def like_integers(result: Any, operands: Sequence[Any]) -> Any:
    """A `result` of the ops, which compute in floats, as NumPy gives it if the operands are integers."""
    if not are_integers(operands):
        return result
    dtype = np.result_type(*[getattr(x, "dtype", None) or np.asarray(x) for x in operands])
    return result.astype(np.int64).astype(dtype)


def writable(what: str, out: Any) -> Any:
    if not isinstance(out, Mutable):
        raise TypeError(
            f"{what} cannot write a traced value into a plain array, as out= and += do. Make that array "
            "with np.zeros_like(x) or np.zeros(shape, like=x), or write a = a + x"
        )
    return out
