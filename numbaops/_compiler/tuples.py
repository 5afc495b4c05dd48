"""Map, load and store over a tuple of arrays of different types, which Numba cannot loop over."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from numba import types

from .extend import Resolved, compiles, primitive
from .numba_compat import cgutils, cpu_target, signature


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


@primitive
def load_each(arrays: Any, positions: Any) -> Resolved:
    """``arrays[i][positions[i]]`` for each 1-D array, or None for None. For CUDA kernels."""
    typ = types.Tuple([array if array == types.none else array.dtype for array in arrays])

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        def load(array: Any, *operands: Any) -> Any:
            if array == types.none:
                return operands[0]
            return context.get_function(operator.getitem, signature(array.dtype, array, types.int64))(
                builder, operands
            )

        parts = (cgutils.unpack_tuple(builder, value) for value in values)
        return context.make_tuple(builder, typ, list(map(load, arrays, *parts)))

    return typ, emit


@primitive
def store_each(arrays: Any, position: Any, items: Any) -> Resolved:
    """``arrays[i][position] = items[i]`` for each 1-D array that is not None. For CUDA kernels."""

    def emit(context: Any, builder: Any, values: list[Any]) -> None:
        parts = (cgutils.unpack_tuple(builder, value) for value in values[::2])
        for array, item, target, value in zip(arrays, items, *parts):
            if array != types.none:
                store = signature(types.none, array, position, item)
                context.get_function(operator.setitem, store)(builder, [target, values[1], value])

    return types.none, emit
