"""The arrays that a function reads from its closure and its globals, as hidden arguments.

NumPy gives no hook on a plain array, so ``weights * 2`` would be computed once, at the trace. Instead, the
trace runs a copy of the function in which such names hold traced arrays. The original is never changed.
"""

import functools
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._compiler.nested import children, leaves

MOST_LEAVES = 4096
"""A larger container is data to choose from, and is not searched."""


class Source(NamedTuple):
    """A name whose value is an array, or a container with arrays in it."""

    name: str
    get: Callable[[], Any]


def _holds_arrays(value: Any) -> bool:
    budget, pending, found = MOST_LEAVES, [value], False
    while pending:
        parts = children(x := pending.pop())
        if parts is not None and (budget := budget - len(parts)) < 0:
            return False
        pending += parts or ()
        found |= is_data(x)
    return found


def is_data(x: Any) -> bool:
    return type(x) is np.ndarray and x.dtype.kind in "fiub" and x.dtype.isnative and x.itemsize <= 8


def _global_names(code: types.CodeType) -> set[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return set(code.co_names).union(*map(_global_names, inner))


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # it is not assigned yet
        return None


class Substitution:
    """Makes the copies for one trace. ``stand_in(source)`` gives the traced form of a source's value."""

    def __init__(self, stand_in: Callable[[Source], Any]) -> None:
        self.stand_in, self.packages = stand_in, {"__main__"}
        self.functions: dict[Any, Any] = {}
        self.cells: dict[int, tuple[Any, Any]] = {}
        self.scopes: dict[int, tuple[dict[str, Any], dict[str, Any], dict[str, Any]]] = {}
        """By its ``id``: a module's globals, their copy, and what the copy began with."""
        self.traced: list[tuple[str, Callable[[], Any], list[Any]]] = []
        """Each name that was replaced, how to read it in the copy, and the leaves that it was given."""

    def of(self, f: Any) -> Any:
        """The copy of `f`. It calls copies of the functions of its own package."""
        inner = f
        while hasattr(inner, "__wrapped__") or hasattr(inner, "func"):
            inner = getattr(inner, "__wrapped__", None) or inner.func
        self.packages.add(str(getattr(inner, "__module__", "")).partition(".")[0])
        self.packages.discard(__name__.partition(".")[0])
        return self._callable(f)

    def _callable(self, f: Any) -> Any:
        if type(f) is functools.partial:
            return functools.partial(self._callable(f.func), *f.args, **f.keywords)
        if type(f) is types.MethodType:
            return types.MethodType(self._callable(f.__func__), f.__self__)
        if type(f) is not types.FunctionType or not self._reaches_arrays(f, set()):
            return f
        if f not in self.functions:
            cells = tuple(
                [types.CellType() if self._is_replaced(_contents(c)) else c for c in f.__closure__ or ()]
            )
            scope = self._scope(f.__globals__) if self._globals(f) else f.__globals__
            copy = self.functions[f] = types.FunctionType(
                f.__code__, scope, f.__name__, f.__defaults__, cells
            )
            copy.__kwdefaults__ = f.__kwdefaults__
            vars(copy).update(vars(f))
            for name, old, new in zip(f.__code__.co_freevars, f.__closure__ or (), cells):
                if new is not old:
                    new.cell_contents = self._value(
                        name, functools.partial(_contents, old), functools.partial(_contents, new)
                    )
            for name in self._globals(f):
                _, _, initial = self.scopes[id(f.__globals__)]
                if initial[name] is f.__globals__[name]:
                    get = functools.partial(f.__globals__.get, name)
                    scope[name] = initial[name] = self._value(name, get, functools.partial(scope.get, name))
        return self.functions[f]

    def _scope(self, original: dict[str, Any]) -> dict[str, Any]:
        if id(original) not in self.scopes:
            self.scopes[id(original)] = original, dict(original), dict(original)
        return self.scopes[id(original)][1]

    def _value(self, name: str, get: Callable[[], Any], get_copy: Callable[[], Any]) -> Any:
        if callable(get()):
            return self._callable(get())
        value = self.stand_in(Source(name, get))
        self.traced.append((name, get_copy, leaves(value)))
        return value

    def _is_own(self, f: Any) -> bool:
        return str(f.__globals__.get("__name__", "__main__")).partition(".")[0] in self.packages

    def _globals(self, f: Any) -> list[str]:
        names = sorted(_global_names(f.__code__) & f.__globals__.keys()) if self._is_own(f) else []
        return [name for name in names if self._is_replaced(f.__globals__[name])]

    def _is_replaced(self, value: Any) -> bool:
        return self._reaches_arrays(value, set())

    def _reaches_arrays(self, value: Any, seen: set[int]) -> bool:
        value = getattr(value, "func", value) if type(value) is functools.partial else value
        value = value.__func__ if type(value) is types.MethodType else value
        if type(value) is not types.FunctionType:
            return not callable(value) and _holds_arrays(value)
        if id(value) in seen:
            return False
        seen.add(id(value))
        held = [_contents(cell) for cell in value.__closure__ or ()]
        if not self._is_own(value):  # such as the wrapper that `grad` makes: only the functions in it count
            return any(self._reaches_arrays(x, seen) for x in held if callable(x))
        held += [value.__globals__[name] for name in _global_names(value.__code__) & value.__globals__.keys()]
        return any(self._reaches_arrays(x, seen) for x in held)

    def finish(self) -> None:
        """Pass on what the copies assigned to other globals, and refuse what a replay could not repeat."""
        for name, get, given in self.traced:
            if list(map(id, leaves(get()))) != list(map(id, given)):
                raise TypeError(
                    f"jit: the function assigns to {name}, which it does not own, and that would happen only "
                    "once. Write into its arrays, as in a[...] = b, or return the new values"
                )
        for original, copy, initial in self.scopes.values():
            original.update({name: x for name, x in copy.items() if initial.get(name, initial) is not x})
