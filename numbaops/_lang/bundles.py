"""Load and store several vectors at once, as a tuple that a formula can take or return."""

from typing import Any

from numba import types

from .._compiler.extend import Resolved, primitive
from .._compiler.halves import working
from .._compiler.numba_compat import cgutils
from .._compiler.value import Value, Vector
from .spans import Access, Span
from .tracing import Number, formula


def _span(builder: Any, typ: Any, value: Any) -> Span:
    return Span(*(Value(builder, *part) for part in zip(typ, cgutils.unpack_tuple(builder, value))))


def _offsets(context: Any, builder: Any, typ: Any, step: Any, count: int) -> list[Value]:
    if not isinstance(typ, types.Array):
        return [Value.of(builder, typ, step).astype(types.int64) * i for i in range(count)]
    table = context.make_array(typ)(context, builder, step).data
    return [Value(builder, typ.dtype, builder.load(cgutils.gep(builder, table, i))) for i in range(count)]


@primitive
def load_vectors(array: Any, j: Any, step: Any, count: Any) -> Resolved:
    """``array[j], array[j + step], ...``: a literal `count` of spans from a 1-D array.

    In place of a `step`, an int64 array may list the offsets.
    """
    typ = types.UniTuple(Vector(working(array.dtype)), count.literal_value)

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        first, offsets = _span(builder, j, values[1]), _offsets(context, builder, step, values[2], typ.count)
        slot = cgutils.alloca_once(builder, context.get_value_type(typ))
        with builder.if_else(first.full.llvm) as branches:  # one branch for all the loads
            for branch, full in zip(branches, (True, False)):
                with branch:
                    spans = [Span(first.start + at, first.mask, first.full.constant(full)) for at in offsets]
                    loads = [Access(context, builder, array, values[0], [at]).load().llvm for at in spans]
                    builder.store(context.make_tuple(builder, typ, loads), slot)
        return builder.load(slot)

    return typ, emit


@primitive
def store_vectors(array: Any, j: Any, step: Any, vectors: Any) -> Resolved:
    """``array[j], array[j + step], ... = vectors``."""

    def emit(context: Any, builder: Any, values: list[Any]) -> None:
        first = _span(builder, j, values[1])
        offsets = _offsets(context, builder, step, values[2], len(vectors))
        for at, typ, vector in zip(offsets, vectors, cgutils.unpack_tuple(builder, values[3])):
            place = Access(context, builder, array, values[0], [first._replace(start=first.start + at)])
            place.store(Value.of(builder, typ, vector))

    return types.none, emit


@formula
def plus_products(sums: tuple[Number, ...], factor: Number, values: tuple[Number, ...]) -> tuple[Number, ...]:
    """``sums[i] + factor * values[i]`` for each `i`."""
    return tuple(total + factor * value for total, value in zip(sums, values))
