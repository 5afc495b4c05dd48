"""A reduction's states as a structure of arrays: one array, or *plane*, for each field of the state."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from ..._compiler import optional
from ..._compiler.extend import Resolved, primitive
from ..._compiler.inline import compiled_as
from ..._compiler.numba_compat import cgutils
from ..._compiler.system import CACHE_LINE, emit_prefetch
from ..._lang import LANES, Array, spans
from ..._runtime.arrays import Shape, empty, wide_empty
from .reducer import Reducer

Planes = tuple[Array, ...]


def empty_planes(reducer: Reducer, skip: int, shape: Shape, like: Array) -> Planes:
    """Allocate a plane for each field of the reducer's state, except the first `skip`."""
    fields = reducer.identity[skip:]
    return tuple(
        [empty(shape, like, np.int64) if type(n) is int else wide_empty(shape, like) for n in fields]
    )


def _planes_for(numbers: tuple[Any, ...], shape: Shape, like: Array) -> Any:
    """`empty_planes` in compiled code, which builds a tuple of mixed types by recursion."""


@compiled_as(_planes_for)
def _compiled_planes_for(numbers: Any, shape: Any, like: Any) -> Any:
    if not len(numbers):
        return lambda numbers, shape, like: ()
    dtype = np.int64 if isinstance(numbers[0], types.Integer) else None
    return lambda numbers, shape, like: (empty(shape, like, dtype),) + _planes_for(numbers[1:], shape, like)


@compiled_as(empty_planes, literals=True)
def _empty_planes(reducer: Any, skip: Any, shape: Any, like: Any) -> Any:
    if not isinstance(skip, types.IntegerLiteral):
        return None
    numbers = reducer.value.identity[skip.literal_value :]
    return lambda reducer, skip, shape, like: _planes_for(numbers, shape, like)


@primitive
def repeated(item: Any, count: Any) -> Resolved:
    """``(item,) * count`` in a kernel, for a constant `count`. It does not increase an array's refcount."""
    typ = types.BaseTuple.from_types([types.unliteral(item)] * count.literal_value)
    return typ, lambda context, builder, values: context.make_tuple(builder, typ, values[:1] * len(typ))


def _on_each(resolve: Callable[..., Any], planes: Any, *rest: Any) -> Resolved:
    """The tuple of ``access(plane, *rest)``, given the resolver of that access."""
    accesses = [resolve(plane, *map(types.unliteral, rest)) for plane in planes]
    typ = types.BaseTuple.from_types([result for result, _ in accesses])

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        pairs = zip(accesses, cgutils.unpack_tuple(builder, values[0]))
        found = [access(context, builder, [plane, *values[1:]]) for (_, access), plane in pairs]
        return context.make_tuple(builder, typ, found)

    return typ, emit


@primitive
def read_state(planes: Any, index: Any) -> Resolved:
    """Load the state at `index`, an integer or a span, from 1-D planes."""
    return _on_each(spans._load if index == spans.SPAN else optional.get.__wrapped__, planes, index)


@primitive
def gather_state(planes: Any, positions: Any, mask: Any) -> Resolved:
    """`spans.gather` from each plane."""
    return _on_each(spans.gather.__wrapped__, planes, positions, mask)


@primitive
def write_state(planes: Any, index: Any, state: Any) -> Resolved:
    """Store `state` at `index`, an integer or a span, in 1-D planes. Fields that are None are skipped."""
    resolve: Any = spans._store if index == spans.SPAN else optional.put.__wrapped__
    stores = [
        resolve(number if number == types.none else plane, types.unliteral(index), number)[1]
        for plane, number in zip(planes, state)
    ]

    def emit(context: Any, builder: Any, values: list[Any]) -> None:
        arrays, numbers = (cgutils.unpack_tuple(builder, values[k]) for k in (0, 2))
        for store, plane, number in zip(stores, arrays, numbers):
            store(context, builder, [plane, values[1], number])

    return types.none, emit


def _prefetcher(locality: int, count: int, aligned: bool) -> Any:
    def prefetch_planes(planes: Any, start: Any) -> Resolved:
        def emit(context: Any, builder: Any, values: list[Any]) -> None:
            for typ, plane in zip(planes, cgutils.unpack_tuple(builder, values[0])):
                first = builder.gep(context.make_array(typ)(context, builder, plane).data, [values[1]])
                line = CACHE_LINE * 8 // typ.dtype.bitwidth
                for offset in [*range(0, count, line), *([] if aligned else [count - 1])]:
                    place = builder.bitcast(cgutils.gep(builder, first, offset), cgutils.voidptr_t)
                    emit_prefetch(builder, place, locality)

        return types.none, emit

    return primitive(prefetch_planes)


# Each takes ``(planes, start)``, and starts loading the state or the span there, which need not be valid.
prefetch_state = _prefetcher(2, 1, True)
prefetch_span, prefetch_aligned_span = _prefetcher(2, LANES, False), _prefetcher(2, LANES, True)
prefetch_stream = _prefetcher(0, LANES, True)
"""For consecutive spans that are read once, and should not evict anything from the outer caches."""
