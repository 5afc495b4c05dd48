"""From a call of one of NumPy's functions to what implements it, with the options that they all share."""

import functools
import inspect
import sys
from typing import Any

import numpy as np

from ..._compiler.nested import leaves, map_leaves
from ..mutable import Mutable, is_unknown, read, tracing
from ..tape import is_live
from .copies import on_copies
from .elementwise import for_ufunc
from .reductions import UFUNC_METHODS
from .table import FUNCTIONS, Method, Unsupported
from .values import COMPLEX_ADVICE, astype, known, refuse, values_of, writable

_ADVICE = {
    "numpy.fft": COMPLEX_ADVICE,
    "numpy.roots": COMPLEX_ADVICE,
    "numpy.linalg.eig": f"Use np.linalg.eigh for a symmetric matrix. {COMPLEX_ADVICE}",
    "numpy.piecewise": "Use np.where or np.select",
    "numpy.apply_along_axis": "Use numbaops.vmap",
}
_WITHOUT_EFFECT = "casting", "subok", "device", "overwrite_input"


def public_name(function: Any) -> str:
    """A ufunc does not always know its module."""
    name = function.__name__
    for module in "numpy", "scipy.special":
        if getattr(sys.modules.get(module), name, None) is function:
            return f"{module}.{name}"
    module = getattr(function, "__module__", None) or ""
    return f"{module}.{name}" if module else name


def call_numpy(function: Any, args: Any, kwargs: dict[str, Any], method: str = "") -> Any:
    """A NumPy function, or the `method` of a ufunc, with a traced array among its arguments."""
    implementation, detail = implementation_of(function, method), ""
    if implementation is not None:
        try:
            if not kwargs and len(args) <= _parameters(implementation)[0]:
                return implementation(*args)
            return _with_options(function, method, implementation, args, kwargs)
        except Unsupported as unsupported:
            detail = f" with {unsupported}"
    name = public_name(function) + f".{method}" * bool(method)
    if not any(is_live(x) for x in map(read, leaves((args, kwargs)))):
        return on_copies(
            name + detail, getattr(function, method) if method else function, args, kwargs, known
        )
    refuse(name + detail, *[advice for start, advice in _ADVICE.items() if name.startswith(start)])


@functools.lru_cache(maxsize=1024)
def implementation_of(function: Any, method: str) -> Method | None:
    if function in FUNCTIONS and not method:
        return FUNCTIONS[function]
    if not isinstance(function, np.ufunc) or not public_name(function).startswith(("numpy.", "scipy.")):
        return None
    if not method:
        return for_ufunc(function)
    return functools.partial(UFUNC_METHODS[method], function) if method in UFUNC_METHODS else None


@functools.lru_cache(maxsize=1024)
def _parameters(implementation: Method) -> tuple[float, Any]:
    """How many arguments it takes by position, and its parameters by name."""
    parameters = inspect.signature(implementation).parameters
    kinds = [p.kind for p in parameters.values()]
    count = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
    return np.inf if inspect.Parameter.VAR_POSITIONAL in kinds else count, parameters


def _with_options(
    function: Any, method: str, implementation: Method, args: Any, kwargs: dict[str, Any]
) -> Any:
    count, parameters = _parameters(implementation)
    if len(args) > count:  # NumPy has ``dtype`` and ``out`` among the positional parameters
        names = list(inspect.signature(function).parameters)
        args, kwargs = args[: int(count)], dict(zip(names[int(count) :], args[int(count) :])) | kwargs
    options = {name: x for name, x in kwargs.items() if x is not np._NoValue}
    is_elementwise = isinstance(function, np.ufunc) and not method
    shared = {"out", "dtype", *_WITHOUT_EFFECT, *(("where", "order") * is_elementwise)} - parameters.keys()
    taken = {name: options.pop(name) for name in shared & options.keys()}
    if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        for name in options.keys() - parameters.keys():
            raise Unsupported(f"{name}=")
    out, dtype, where = taken.get("out"), taken.get("dtype"), taken.get("where", True)
    targets = out if type(out) is tuple else (out,)
    if dtype is not None:
        args = map_leaves(lambda x: astype(x, dtype, copy=False) if isinstance(x, Mutable) else x, args)
    if where is not True:  # what is left out may have no slope, as where a divisor is 0
        args = [np.where(where, x, x.dtype.type(1)) if hasattr(x, "dtype") else x for x in args]
    result = implementation(*args, **options)
    if dtype is not None:
        result = map_leaves(lambda y: y.astype(dtype, copy=False), result)
    if out is None:
        return result
    pairs = zip(targets, result if len(targets) > 1 else [result])
    found = [
        y if target is None else _written(public_name(function), target, y, where) for target, y in pairs
    ]
    return tuple(found) if len(found) > 1 else found[0]


def _written(name: str, out: Any, result: Any, where: Any) -> Any:
    result = result if where is True else np.where(where, result, out)
    if isinstance(out, np.ndarray) and not (is_live(read(result)) or is_unknown(result) or tracing()):
        np.copyto(out, values_of(result))
    else:
        writable(name, out).assign((...,), result)
    return out
