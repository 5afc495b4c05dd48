"""Register the result type and the code generator of a function with Numba."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from numba import types
from numba.extending import lower_builtin

from .numba_compat import ConfigStack, current_target, templates

Emit = Callable[[Any, Any, list[Any]], Any]
"""``emit(context, builder, values)`` writes a call's LLVM code and returns its result."""

Resolved = tuple[Any, Emit] | None
"""A call's Numba return type and its `Emit`, or None for argument types that it does not take."""

Resolver = TypeVar("Resolver", bound=Callable[..., Resolved])


def compiles(function: Any, *, literals: bool = False) -> Callable[[Resolver], Resolver]:
    """Make `function` callable in compiled code. Decorates ``resolve(*argument_types) -> Resolved``.

    Unlike an ``@overload`` this compiles no function of its own, so it adds next to nothing to
    compile time. Unlike an ``@intrinsic`` it applies to operators, and to functions that keep
    their Python body. With `literals`, constant arguments arrive as literal types.
    """

    def register(resolve: Resolver) -> Resolver:
        known: dict[Any, Resolved] = {}

        def resolve_once(*args: Any) -> Resolved:
            key = current_target(), counts_references(), args
            if key not in known:
                known[key] = resolve(*args)
            return known[key]

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            resolved = resolve_once(*signature.args)
            assert resolved is not None
            result = resolved[1](context, builder, list(values))
            return context.get_dummy_value() if result is None else result

        class Template(templates.AbstractTemplate):
            key = function
            prefer_literal = literals

            def generic(self, args: Any, keywords: Any) -> Any:
                parameters = _named_parameters(function)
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


def counts_references() -> bool:
    """Whether the function being compiled manages arrays' lifetimes. Kernels only borrow them."""
    flags = ConfigStack.top_or_none()
    return flags is None or bool(flags.nrt)


@functools.cache
def _named_parameters(function: Any) -> inspect.Signature | None:
    """The signature that keywords and defaults are matched to, if `function` has a fixed one."""
    if not inspect.isfunction(function):
        return None
    listed = list(inspect.signature(function).parameters.values())
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in listed):
        return None
    return inspect.Signature([p.replace(kind=p.POSITIONAL_OR_KEYWORD) for p in listed])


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
