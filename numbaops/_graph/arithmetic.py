"""NumPy's elementwise functions where no gradient passes: on integers, booleans and Python's numbers."""

import functools
import operator
from typing import Any

import numpy as np

from .._compiler.halves import is_float, working
from .._lang.expressions import Expression, Symbol, capture
from .._lang.expressions.numpy_functions import UFUNCS, clip
from .graph import FULL, Spec, Variable
from .recorder import Recorder

_FOR_BOOLEANS = {
    "add": "logical_or",
    "maximum": "logical_or",
    "multiply": "logical_and",
    "minimum": "logical_and",
}

_SAME = "add subtract multiply negative positive absolute square invert equal not_equal fmod remainder \
    floor_divide divmod"

_FOR_INTEGERS: dict[str, Any] = {
    "maximum": lambda a, b: np.where(a > b, a, b),
    "minimum": lambda a, b: np.where(a < b, a, b),
    "sign": lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype),
    "left_shift": lambda a, b: np.where(_is_within_width(b), _shifted_left(a, b), 0),
    "right_shift": lambda a, b: np.where(_is_within_width(b), _shifted_right(a, b), -(a < 0).astype(a.dtype)),
    **dict.fromkeys(["floor", "ceil", "trunc"], operator.pos),
    **dict.fromkeys(["isnan", "isinf"], lambda x: x != x),
    "isfinite": lambda x: x == x,
    **{name: UFUNCS[name] for name in UFUNCS if name.startswith(("less", "greater", "logical", "bitwise"))},
    **{name: UFUNCS[name] for name in _SAME.split()},
}


def _is_within_width(count: Symbol) -> Any:
    return (count >= 0) & (count < 8 * np.dtype(count.dtype).itemsize)


def _shifted_left(a: Any, count: Any) -> Any:
    """A primitive, as is the next: symbols have no shifts of their own."""
    return Symbol.apply(_shifted_left, (a, count)) if isinstance(a, Symbol) else a << count


def _shifted_right(a: Any, count: Any) -> Any:
    return Symbol.apply(_shifted_right, (a, count)) if isinstance(a, Symbol) else a >> count


def supports(function: Any) -> bool:
    return function in (np.where, np.clip) or (
        isinstance(function, np.ufunc) and function.__name__ in UFUNCS | _FOR_INTEGERS
    )


def _python_type(x: Variable) -> Any:
    return {"b": np.dtype(bool), "f": float}.get(x.dtype.kind, int) if x.is_weak else x.dtype


def _common(operands: list[Variable]) -> np.dtype[Any]:
    return np.result_type(*[x.dtype.type(0).item() if x.is_weak else x.dtype for x in operands])


def compute(recorder: Recorder, function: Any, given: tuple[Any, ...], as_python: bool = False) -> Any:
    """``function(*given)`` with NumPy's dtypes. `as_python` gives those of Python's operators on numbers."""
    operands = [recorder.lift(x) for x in given]
    if as_python and not function.__name__.startswith("bitwise"):
        operands = [recorder.astype(x, np.int64) if x.dtype.kind == "b" else x for x in operands]
    if function is np.power and not is_float(_common(operands)):
        return _integer_power(recorder, operands[0], operands[1], as_python)
    if function is np.where:
        dtypes = np.dtype(bool), *[_common(operands[1:])] * 3
    elif function is np.clip:
        dtypes = (_common(operands),) * 4
    elif all(x.is_weak for x in operands) or as_python:
        unsigned = any(x.dtype == np.uint64 for x in operands)
        wide = [np.dtype(np.uint64) if unsigned and x.dtype.kind == "i" else x.dtype for x in operands]
        dtypes = function.resolve_dtypes((*wide, *[None] * function.nout))
    else:
        dtypes = function.resolve_dtypes((*map(_python_type, operands), *[None] * function.nout))
    taken, given_back = dtypes[: len(operands)], dtypes[len(operands) :]
    taken = _without_overflow(function, operands, taken, given_back)
    used = [working(dtype) for dtype in (*taken, *given_back)]
    inputs = [recorder.astype(recorder.astype(x, own), wide) for x, own, wide in zip(operands, taken, used)]
    expression = _expression(function, tuple([dtype.name for dtype in used]), len(inputs))
    shape = np.broadcast_shapes(*[x.shape for x in inputs])
    found = recorder.map(function.__name__, expression, inputs, [Spec(shape, t) for t in used[len(inputs) :]])
    results = [recorder.astype(y, dtype) for y, dtype in zip(found, given_back)]
    for y in results:
        y.is_weak = as_python
    return tuple(results) if len(results) > 1 else results[0]


def _without_overflow(function: Any, operands: list[Variable], taken: Any, given_back: Any) -> Any:
    """The dtypes to compute in. A Python integer is compared in 64 bits, and must otherwise fit its dtype."""
    for x, dtype in zip(operands, taken):
        if x.is_weak and x.dtype.kind in "iu" and dtype.kind in "iu":
            if given_back[0].kind == "b" and dtype.itemsize < 8:
                return (np.dtype(np.int64),) * len(taken)
            if x.node is not None and x.node.op == FULL:
                dtype.type(int(x.node.arguments[0]))  # raises OverflowError as NumPy does
    if len({dtype for dtype in taken if dtype.kind != "b"}) > 1:
        raise TypeError(
            f"{function.__name__}: under jit, convert {taken[0]} and {taken[1]} to one dtype first"
        )
    return taken


def _integer_power(recorder: Recorder, base: Variable, exponent: Variable, as_python: bool) -> Any:
    known = int(exponent.node.arguments[0]) if exponent.node and exponent.node.op == FULL else -1
    if 0 <= known <= 64 and not exponent.shape:
        return functools.reduce(
            lambda y, _: compute(recorder, np.multiply, (y, base), as_python),
            range(known),
            compute(recorder, np.add, (compute(recorder, np.multiply, (base, 0), as_python), 1), as_python),
        )
    if not as_python:
        raise TypeError(
            "power: under jit, integers take only a small constant exponent: convert them to floats"
        )
    return compute(recorder, np.power, (recorder.astype(base, np.float64), exponent), True)


@functools.cache
def _expression(function: Any, dtypes: tuple[str, ...], count: int) -> Expression:
    inputs, name = [Symbol(dtype) for dtype in dtypes[:count]], function.__name__
    operands = inputs
    if function is np.where or function is np.clip:
        formula: Any = np.where if function is np.where else clip
    elif dtypes[0].startswith("float"):
        formula = UFUNCS[name]
    elif dtypes[0] == "bool" and (name in _FOR_BOOLEANS or name.startswith(("logical", "bitwise", "invert"))):
        formula = UFUNCS[_FOR_BOOLEANS.get(name, name)]
    elif name in _FOR_INTEGERS:
        formula = _FOR_INTEGERS[name]
        operands = [x.astype("uint8") if x.dtype == "bool" else x for x in inputs]
    else:
        raise TypeError(f"{name}: under jit it takes floats, not {dtypes[0]}")
    results = formula(*operands)
    results = results if isinstance(results, tuple) else (results,)
    return capture(inputs, [y.astype(dtype) for y, dtype in zip(results, dtypes[count:])])
