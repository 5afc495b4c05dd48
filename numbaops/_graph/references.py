"""What a user's function refers to: its closure and globals, and the functions and objects in those."""

import argparse
import dis
import functools
import sys
import sysconfig
import types
from collections.abc import Container, Iterator
from typing import Any

import numpy as np

from .._autodiff.callables import Transformed
from .._autodiff.mutable import Mutable
from .._autodiff.tape import base
from .._compiler.halves import is_real
from .._compiler.nested import children
from .._dispatch.convert import foreign_rank
from .._runtime.device_array import is_on_gpu
from .graph import Variable

MOST_LEAVES = 4096
"""A larger container is data to choose from, and is not searched."""

_OURS = __name__.partition(".")[0]
_STANDARD = sysconfig.get_path("stdlib")
_NEUTRAL_BASES = "abc", "typing"


def is_data(x: Any) -> bool:
    """Whether `x` is an array that a program can take as an argument."""
    if type(x) in (np.ndarray, np.memmap):
        return is_real(x.dtype) and x.dtype.isnative
    if foreign_rank(x.__class__) is not None:
        return False
    return hasattr(type(x), "__cuda_array_interface__") or (hasattr(type(x), "__dlpack__") and is_on_gpu(x))


def is_on_outer_tape(x: Any) -> bool:
    """Whether `x` is traced by a `grad` or `vmap` that was called outside `jit`."""
    return type(x) is Mutable.kind and type(base(x.storage.value)) is not Variable


def is_installed(path: str) -> bool:
    return path.startswith(_STANDARD) or "site-packages" in path or "dist-packages" in path


def searched(value: Any, budget: int = MOST_LEAVES) -> list[Any] | None:
    """The leaves of `value` in some order, or None if it has more parts than the `budget`."""
    pending, found = [value], []
    while pending:
        if (parts := children(x := pending.pop())) is None:
            found.append(x)
        elif (budget := budget - len(parts)) < 0:
            return None
        else:
            pending += parts
    return found


@functools.lru_cache(maxsize=4096)
def _global_names(code: types.CodeType) -> frozenset[str]:
    names = {i.argval for i in dis.get_instructions(code) if i.opname in ("LOAD_GLOBAL", "STORE_GLOBAL")}
    inner = [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return frozenset(names.union(*map(_global_names, inner)))


def global_names(f: Any) -> list[str]:
    """The globals that `f`, or a function defined inside it, uses."""
    return sorted(_global_names(f.__code__) & f.__globals__.keys())


def contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # it is not assigned yet
        return None


class Survey:
    """Searches the user's own code: all that is not installed, and the packages that it is told of."""

    def __init__(self) -> None:
        self._packages = {"__main__"}
        self._without_arrays: dict[int, Any] = {}

    def add_package_of(self, f: Any) -> None:
        while type(f) is functools.partial or hasattr(f, "__wrapped__"):
            f = f.func if type(f) is functools.partial else f.__wrapped__
        self._packages.add(str(getattr(f, "__module__", "")).partition(".")[0])

    def _is_own_module(self, name: Any) -> bool:
        package = str(name).partition(".")[0]
        if package in (_OURS, "numpy", "builtins") or package in sys.builtin_module_names:
            return False
        path = getattr(sys.modules.get(name), "__file__", None) or ""
        return package in self._packages or not is_installed(path)

    def is_own_function(self, f: Any) -> bool:
        generated = f.__code__.co_filename.startswith(f"<{_OURS}")
        return not generated and self._is_own_module(f.__globals__.get("__name__", "__main__"))

    def is_own_class(self, cls: type) -> bool:
        return self._is_own_module(cls.__module__)

    def is_own_object(self, x: Any) -> bool:
        """Whether `x` is no more than its attributes and the user's methods."""
        if type(x) is types.ModuleType:
            return self._is_own_module(x.__name__)
        bases = [cls.__module__ for cls in type(x).__mro__[:-1] if cls.__module__ not in _NEUTRAL_BASES]
        is_namespace = type(x) in (types.SimpleNamespace, argparse.Namespace)
        return is_namespace or (bool(bases) and all(map(self._is_own_module, bases)))

    def reached(self, value: Any, skipped: Container[int] = ()) -> Iterator[Any]:
        """`value` and all that it leads to, except by way of the objects whose ``id`` is `skipped`."""
        pending = [value]
        seen: dict[int, Any] = {}
        while pending:
            if id(x := pending.pop()) not in seen and id(x) not in skipped:
                yield seen.setdefault(id(x), x)
                pending += self._referents(x)

    def reaches_arrays(self, value: Any) -> bool:
        seen: dict[int, Any] = {}
        for x in self.reached(value, self._without_arrays):
            if is_data(x) or is_on_outer_tape(x):
                return True
            seen[id(x)] = x
        self._without_arrays |= seen
        return False

    def _referents(self, x: Any) -> list[Any]:
        if children(x) is not None:
            return searched(x) or []
        if type(x) in (functools.partial, Transformed):
            return [x.func, x.args, x.keywords]
        if type(x) is types.MethodType:
            return [x.__func__, x.__self__]
        if type(x) is property:
            return [x.fget]
        if type(x) is staticmethod:
            return [x.__func__]
        if type(x) is types.FunctionType:
            held = [contents(cell) for cell in x.__closure__ or ()]
            if not self.is_own_function(x):  # such as the wrapper that a decorator makes
                return list(filter(callable, held))
            return [*held, x.__defaults__, x.__kwdefaults__, *map(x.__globals__.get, global_names(x))]
        if not self.is_own_object(x):
            return []
        members = [item for cls in type(x).__mro__[:-1] for item in vars(cls).items()]
        slots = [getattr(x, name, None) for name, y in members if type(y) is types.MemberDescriptorType]
        return [*getattr(x, "__dict__", {}).values(), *slots, *[y for _, y in members]]
