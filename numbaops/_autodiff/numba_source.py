"""Differentiating an ``@njit`` function: its Python source runs on traced arrays.

The source sees stand-ins for what has no hook for those. `math` is NumPy, a new array can hold traced
values, and another ``@njit`` function is its source too.
"""

import functools
import importlib
import math
import sys
import types
from typing import Any

import numba
import numpy as np

from .._compiler.nested import leaves
from .._compiler.numba_compat import Dispatcher, as_dtype, redirect_unmatched_calls
from .._dispatch.records import FUNCTIONS
from .mutable import Mutable
from .tape import Batched, is_live, ops, plain

_CREATORS = "array asarray asanyarray ascontiguousarray empty eye full identity ones zeros".split()
_MATH_NAMES = {"lgamma": "gammaln", "erf": "erf", "erfc": "erfc"}


def as_python(f: Any) -> Any:
    """`f`, or if it is compiled, a function that runs its source when it gets traced arrays."""
    return functools.partial(_call, f) if isinstance(f, Dispatcher) else f


def _call(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    like = next((x for x in leaves((args, kwargs)) if isinstance(x, Mutable)), None)
    return f(*args, **kwargs) if like is None else _source(f, like)(*args, **kwargs)


def _source(f: Any, like: Mutable) -> Any:
    """A copy of the function that `f` compiles. Its new arrays are made `like` this one."""
    source = f.py_func
    cells = [types.CellType(_stand_in(cell.cell_contents, like)) for cell in source.__closure__ or ()]
    scope = _Globals(source.__globals__, like)
    copy = types.FunctionType(source.__code__, scope, source.__name__, source.__defaults__, tuple(cells))
    copy.__kwdefaults__ = source.__kwdefaults__
    return copy


class _Globals(dict[str, Any]):
    def __init__(self, original: dict[str, Any], like: Mutable) -> None:
        super().__init__({name: x for name, x in original.items() if name.startswith("__")})
        self.original, self.like = original, like

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, _stand_in(self.original[name], self.like))


class _Module:
    def __init__(self, module: types.ModuleType, like: Mutable) -> None:
        self._module, self._like = module, like

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := _stand_in(getattr(self._module, name), self._like))
        return found


def _stand_in(x: Any, like: Any) -> Any:
    if isinstance(x, types.ModuleType):
        return _Module(x, like)
    if isinstance(x, Dispatcher):
        return as_python(x)
    if isinstance(x, numba.types.Number | numba.types.Boolean):
        return as_dtype(x).type
    name = getattr(x, "__name__", None) if callable(x) else None
    if name is None:
        return x
    if name in _CREATORS and x is getattr(np, name):
        return functools.partial(x, like=like)
    if name.endswith("_like") and x is getattr(np, name, None):
        return lambda a, *args, **kwargs: getattr(np, name)(np.asarray(a, like=like), *args, **kwargs)
    if x is np.arange or x is np.linspace:
        return lambda *args, **kwargs: _writable(x(*args, **kwargs), like)
    if x in (math.floor, math.ceil, math.trunc):
        return _either(x, lambda value: getattr(np, name)(value).astype(np.int64))
    if x is math.gamma:
        return _either(x, importlib.import_module("scipy.special").gamma)
    if x is getattr(math, name, None) and name != "remainder":  # NumPy's has another sign
        return _either(x, getattr(ops, _MATH_NAMES[name]) if name in _MATH_NAMES else getattr(np, name, x))
    if x is getattr(sys.modules.get("numbaops.scalar"), name, None):
        return _either(x, FUNCTIONS[name].public if name in FUNCTIONS else lambda x: ops.gelu(x, "tanh"))
    return x


def _writable(x: Any, like: Any) -> Any:
    return np.asarray(x, like=like) if x.dtype.kind == "f" else x


def _either(on_numbers: Any, on_traced: Any) -> Any:
    return lambda *args: (on_traced if any(isinstance(x, Mutable) for x in args) else on_numbers)(*args)


def _for_traced_call(f: Any, args: tuple[Any, ...]) -> Any:
    """What Python code calls in place of `f`, which Numba could not compile for these arguments."""
    for x in leaves(args):
        if isinstance(x, Mutable) and (is_live(x.storage.value) or type(plain(x.storage.value)) is Batched):
            return _source(f, x)
    return None


redirect_unmatched_calls(_for_traced_call)
