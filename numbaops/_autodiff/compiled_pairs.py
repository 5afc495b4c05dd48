"""A `differentiable` pair inside ``@njit``, where it is a compiled function with a ``backward``."""

import functools
import inspect
from typing import Any

import numba
from numba import types
from numba.extending import lower_getattr

from .._compiler.numba_compat import templates
from .._compiler.static import type_of
from .pullbacks import AnyFunction


def in_compiled_code(forward: AnyFunction, backward: AnyFunction, saves: bool) -> Any:
    """The caller must keep the result, since its Numba type refers to it weakly."""
    dispatcher = _caller(forward, "[0]" * saves)
    dispatcher.compiled_backward = functools.cache(lambda: _caller(backward, ""))
    return dispatcher


def _caller(function: Any, suffix: str) -> Any:
    """A new ``@njit`` function that calls `function`. Numba takes its parameters from bytecode."""
    try:
        type_of(function)
    except ValueError:  # Numba does not know it, as it knows its own functions, NumPy's and our ops
        function = numba.njit(function)
    body, names, defaults = getattr(function, "py_func", function), ["*args"], None
    if inspect.isfunction(body) and not body.__code__.co_flags & inspect.CO_VARARGS:
        parameters = inspect.signature(body).parameters
        names = list(parameters)
        defaults = tuple([p.default for p in parameters.values() if p.default is not p.empty])
    scope = {"_function": function}
    exec(f"def call({', '.join(names)}): return _function({', '.join(names)}){suffix}", scope)
    scope["call"].__defaults__ = defaults
    return numba.njit(scope["call"])


@templates.infer_getattr
class _PairAttributes(templates.AttributeTemplate):
    key = types.Dispatcher

    def resolve_backward(self, typ: Any) -> Any:
        backward = getattr(typ.dispatcher, "compiled_backward", None)
        return backward and type_of(backward())


lower_getattr(types.Dispatcher, "backward")(lambda context, *_: context.get_dummy_value())
