"""Compile-time constants (options, modules, functions), each stored in a Numba type of its own."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import lower_cast, lower_getattr_generic, models, register_model, typeof_impl

from .extend import Resolved, compiles
from .numba_compat import cpu_target, lower_constant, templates


class Static(types.Dummy):
    """The type of a Python value that is known at compile time and takes no space at run time."""

    def __init__(self, value: Any) -> None:
        self.value = value
        super().__init__(f"static({value!r})")

    @property
    def key(self) -> Any:
        return type(self.value), self.value


class Constant:
    """A global that compiled code sees as ``Static(value)``."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __repr__(self) -> str:
        return f"Constant({self.value!r})"  # part of the name of a kernel that closes over it


def nothing(context: Any, builder: Any, values: list[Any]) -> None:
    """An `Emit` that writes no code, for a call whose result is a compile-time constant."""


def value_of(typ: Any) -> Any:
    """The Python value of a compile-time constant, given its Numba type."""
    if isinstance(typ, Static | types.Omitted):
        return typ.value
    if isinstance(typ, types.Literal):
        return typ.literal_value
    if isinstance(typ, types.Function):
        return typ.typing_key
    if isinstance(typ, types.NoneType):
        return None
    if isinstance(typ, types.BaseTuple):
        return tuple(value_of(item) for item in typ)
    raise LookupError(f"{typ} is not known at compile time")


def type_of(value: Any) -> Any:
    """The inverse of `value_of`."""
    if value is None:
        return types.none
    if callable(value):
        cpu_target.target_context.refresh()  # the function may be newer than this compilation
        return cpu_target.typing_context.resolve_value_type(value)
    return Static(value)


def specialized(factory: Callable[..., Any]) -> Any:
    """Memoise a function from formulas (or other static values) to a kernel.

    Compiled code may call it too: it then runs once, at compile time.
    """
    cached = functools.cache(factory)
    compiles(cached, literals=True)(lambda *args: (type_of(cached(*map(value_of, args))), nothing))
    return cached


def pick(flag: Any, a: Any, b: Any) -> Any:
    """``a if flag else b`` for a static `flag`. In compiled code the two may differ in type."""
    return a if flag else b


@compiles(pick, literals=True)
def _pick(flag: Any, a: Any, b: Any) -> Resolved:
    index, typ = (1, a) if value_of(flag) else (2, b)

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        if context.enable_nrt:
            context.nrt.incref(builder, typ, values[index])
        return values[index]

    return typ, emit


@templates.infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = Static

    def generic_resolve(self, typ: Static, name: str) -> Any:
        return type_of(getattr(typ.value, name)) if inspect.ismodule(typ.value) else None


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[..., Resolved]:
    def resolve(a: Any, b: Any) -> Resolved:
        if isinstance(a, Static) and isinstance(b, Static | types.Literal):
            return Static(compare(a.value, value_of(b))), nothing
        return None

    return resolve


def _test(truth: Callable[[Any], bool]) -> Callable[..., Resolved]:
    def resolve(*args: Any) -> Resolved:
        if len(args) != 1 or not isinstance(args[0], Static):
            return None
        return types.boolean, lambda context, *_: context.get_constant(types.boolean, truth(args[0].value))

    return resolve


register_model(Static)(models.OpaqueModel)
typeof_impl.register(Constant)(lambda constant, context: Static(constant.value))
lower_constant(Static)(lambda context, *_: context.get_dummy_value())
lower_getattr_generic(Static)(lambda context, *_: context.get_dummy_value())
lower_cast(Static, types.Boolean)(lambda context, _, a, b, value: context.get_constant(b, bool(a.value)))
compiles(operator.eq, literals=True)(_comparison(operator.eq))
compiles(operator.ne, literals=True)(_comparison(operator.ne))
compiles(bool)(_test(bool))
compiles(operator.not_)(_test(operator.not_))
