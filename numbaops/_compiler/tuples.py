"""Map over a tuple of values of different types, which Numba cannot loop over."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from numba import types

from .extend import Resolved, compiles, primitive
from .numba_compat import cgutils, cpu_target


def each(function: Callable[..., Any], columns: tuple[tuple[Any, ...], ...], *shared: Any) -> tuple[Any, ...]:
    """``function(a, b, ..., *shared)`` for each ``a, b, ...`` in ``zip(*columns)``. Not for CUDA kernels."""
    return tuple([function(*row, *shared) for row in zip(*columns)])


@compiles(each)
def _each(function: Any, columns: Any, *shared: Any) -> Resolved:
    calls = [
        cpu_target.typing_context.resolve_function_type(function, (*row, *shared), {})
        for row in zip(*columns)
    ]
    typ = types.Tuple([call.return_type for call in calls])

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        unpacked = [
            cgutils.unpack_tuple(builder, column) for column in cgutils.unpack_tuple(builder, values[1])
        ]
        rows = zip(calls, zip(*unpacked))
        return context.make_tuple(
            builder,
            typ,
            [context.get_function(function, call)(builder, [*row, *values[2:]]) for call, row in rows],
        )

    return typ, emit


def picker(places: Any) -> Any:
    """Make ``pick(tree)`` for compiled code, which rearranges the leaves of nested tuples.

    `places` is nested tuples, in the form of the result. Each of its leaves is a list: the indices that lead
    to the wanted leaf of `tree`.
    """

    def picked_type(tree: Any, place: Any) -> Any:
        if isinstance(place, list):
            return functools.reduce(operator.getitem, place, tree)
        return types.Tuple([picked_type(tree, part) for part in place])

    def picked(context: Any, builder: Any, typ: Any, tree: Any, place: Any) -> Any:
        if isinstance(place, list):
            return functools.reduce(builder.extract_value, place, tree)
        return context.make_tuple(
            builder, typ, [picked(context, builder, t, tree, p) for t, p in zip(typ, place)]
        )

    @primitive
    def pick(tree: Any) -> Resolved:
        typ = picked_type(tree, places)

        def emit(context: Any, builder: Any, values: list[Any]) -> Any:
            result = picked(context, builder, typ, values[0], places)
            if context.enable_nrt:
                context.nrt.incref(builder, typ, result)
            return result

        return typ, emit

    return pick
