"""Teach Numba a call, and carry compile-time values through compiled code."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, TypeVar

from numba.core import types
from numba.core.imputils import lower_builtin, lower_constant
from numba.core.typing import templates
from numba.extending import models, register_model, typeof_impl

Emit = Callable[[Any, Any, list[Any]], Any]
"""``emit(context, builder, values)`` writes a call's LLVM code and returns its result."""

Resolved = tuple[Any, Emit] | None
"""A call's Numba return type and its `Emit`, or None for argument types that it does not take."""

Resolver = TypeVar("Resolver", bound=Callable[..., Resolved])


def compiles(function: Any, *, literals: bool = False) -> Callable[[Resolver], Resolver]:
    """Give `function` a meaning in compiled code: ``resolve(*argument_types)`` returns `Resolved`.

    Unlike an ``@overload`` this compiles no function of its own, so it adds next to nothing to
    compile time. Unlike an ``@intrinsic`` it applies to operators, and to functions that keep
    their Python body. With `literals`, constant arguments arrive as literal types.
    """

    def register(resolve: Resolver) -> Resolver:
        resolve_once = functools.cache(resolve)
        parameters = inspect.signature(function) if inspect.isfunction(function) else None
        if parameters and any(p.kind is p.VAR_POSITIONAL for p in parameters.parameters.values()):
            parameters = None

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            resolved = resolve_once(*signature.args)
            assert resolved is not None
            result = resolved[1](context, builder, list(values))
            return context.get_dummy_value() if result is None else result

        class Template(templates.AbstractTemplate):
            key = function
            prefer_literal = literals

            def generic(self, args: Any, keywords: Any) -> Any:
                if parameters:
                    args = _fold(parameters, args, keywords)
                elif keywords:
                    return None
                resolved = resolve_once(*args)
                return resolved and templates.signature(resolved[0], *args).replace(pysig=parameters)

            def get_impl_key(self, signature: Any) -> Any:
                return lower

        templates.infer_global(function, types.Function(Template))
        lower_builtin(lower, types.VarArg(types.Any))(lower)
        return resolve

    return register


def _fold(parameters: inspect.Signature, args: Any, keywords: Any) -> tuple[Any, ...]:
    """One type per parameter, in order, with the defaults filled in."""
    return templates.fold_arguments(
        parameters,
        args,
        keywords,
        lambda index, parameter, value: value,
        lambda index, parameter, default: types.Omitted(default),
        lambda index, parameter, values: types.StarArgTuple(values),
    )


def primitive(resolve: Callable[..., Resolved]) -> Any:
    """Make a function that exists in compiled code only, from its `compiles` resolver."""

    @functools.wraps(resolve)
    def function(*args: Any) -> Any:
        raise TypeError(f"{resolve.__name__} can only be called from compiled code")

    compiles(function, literals=True)(resolve)
    return function


class Static(types.Dummy):
    """The type of a Python value that is known at compile time and takes no space at run time."""

    def __init__(self, value: Any) -> None:
        self.value = value
        super().__init__(f"static({getattr(value, '__qualname__', value)!r})")

    @property
    def key(self) -> Any:
        return type(self.value), self.value


register_model(Static)(models.OpaqueModel)
lower_constant(Static)(lambda context, builder, typ, value: context.get_dummy_value())


def nothing(context: Any, builder: Any, values: list[Any]) -> None:
    """The `Emit` of a call whose result is all in its type."""


def static_class(cls: Any) -> Any:
    """Let compiled code hold instances of `cls` as `Static` values, and read their attributes."""
    typeof_impl.register(cls)(lambda value, context: Static(value))
    return cls


def value_of(typ: Any) -> Any:
    """The Python value behind a type that has only one."""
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
    from numba.core.registry import cpu_target

    if value is None:
        return types.none
    if inspect.isfunction(value):
        cpu_target.typing_context.refresh()  # the function may be newer than this compilation
        return cpu_target.typing_context.resolve_value_type(value)
    return Static(value)


@templates.infer_getattr
class _StaticAttributes(templates.AttributeTemplate):
    key = Static

    def generic_resolve(self, typ: Static, name: str) -> Any:
        return type_of(getattr(typ.value, name))


def _compare_statically(compare: Callable[[Any, Any], bool]) -> None:
    @compiles(compare, literals=True)
    def resolve(a: Any, b: Any) -> Resolved:
        if isinstance(a, Static) and isinstance(b, Static | types.Literal):
            return Static(compare(a.value, value_of(b))), nothing
        return None


def _register_static_operations() -> None:
    from numba.core.imputils import lower_cast, lower_getattr_generic

    _compare_statically(operator.eq)
    _compare_statically(operator.ne)
    lower_getattr_generic(Static)(lambda context, *_: context.get_dummy_value())
    lower_cast(Static, types.Boolean)(lambda context, builder, a, b, _: context.get_constant(b, bool(a.value)))

    def truth(expected: bool) -> Callable[[Any], Resolved]:
        def resolve(flag: Any) -> Resolved:
            if not isinstance(flag, Static):
                return None
            return types.boolean, lambda c, b, _: c.get_constant(types.boolean, bool(flag.value) == expected)

        return resolve

    compiles(bool)(truth(True))
    compiles(operator.not_)(truth(False))


_register_static_operations()
