"""Indexing arrays by a *span*: up to `LANES` neighbouring positions, read or written at once.

::

    for j in lanes(n):              # j covers 0..15, then 16..31, ..., then what is left
        y[i, j] = exp(x[i, j] - m)  # a vector load, vector arithmetic, a vector store

The lanes that a span masks off are never touched in memory, and read as 0. There is no negative indexing.
float16 and bfloat16 are loaded as float32, and rounded as they are stored.
"""

import operator
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model

from .._compiler.extend import Resolved, compiles, primitive
from .._compiler.halves import working
from .._compiler.host import LANES
from .._compiler.numba_compat import RefType, cgutils, iternext_impl, struct_value
from .._compiler.value import I32, Value, Vector, call, llvm_type
from .masked_memory import as_mask, masked_read, masked_write, store_first
from .primitives import any_lane, larger, select, smaller
from .tracing import Number, formula, trace_as

ALL = (1 << LANES) - 1


class Span(NamedTuple):
    start: Any
    """The first position: an int in a kernel, and a `Value` in a formula."""
    mask: Number
    """One bit per active lane."""
    full: Number
    """Whether all lanes are active. Stored beside `mask`, because LLVM can often prove this flag true."""


SPAN = types.NamedTuple([types.int64, types.int64, types.boolean], Span)


def _low_bits(count: Value) -> Value:
    return (1 << smaller(larger(count, 0), LANES)) - 1


@formula
def span(start: Number, count: Number) -> Span:
    """The positions from `start`, of which the first `count` (any integer) are active."""
    count = count.astype(types.int64)
    return Span(start.astype(types.int64), _low_bits(count), count >= LANES)


@formula
def within(j: Span, lo: Number, hi: Number) -> Span:
    """`j` with only the positions in ``[lo, hi)`` active.

    Use it only for loads: a store needs its active lanes to start at lane 0.
    """
    mask = j.mask & _low_bits(hi - j.start) & ~_low_bits(lo - j.start)
    return Span(j.start, mask, j.full & (lo <= j.start) & (j.start + LANES <= hi))


@formula
def mask_of(j: Span) -> Number:
    """A boolean vector: which lanes of `j` are active."""
    return Value(j.mask.builder, types.boolean, as_mask(j.mask.builder, j.mask.llvm, LANES))


@formula
def masked(j: Span, values: Number, otherwise: Number) -> Number:
    """`values` in the active lanes of `j`, and `otherwise` in the others. An integer `j` is active."""
    return select(mask_of(j), values, otherwise) if isinstance(j, Span) else values


@formula
def lane_numbers(j: Span) -> Number:
    """The int32 vector 0, 1, 2, ... Adding ``j.start`` gives the span's positions, if they fit in int32."""
    return Value(j.start.builder, types.int32, ir.VectorType(I32, LANES)(list(range(LANES))))


def _shifts(j: Any, offset: Any) -> bool:
    return j == SPAN and isinstance(offset, types.Integer)


trace_as(operator.add, lambda j, offset: j._replace(start=j.start + offset), _shifts)
trace_as(operator.sub, lambda j, offset: j._replace(start=j.start - offset), _shifts)


class _Lanes(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("lanes", SPAN)


@register_model(_Lanes)
class _LanesModel(models.StructModel):
    def __init__(self, manager: Any, typ: _Lanes) -> None:
        words = [(name, types.int64) for name in ("start", "count", "last_mask")]
        super().__init__(manager, typ, [("index", types.EphemeralPointer(types.int64)), *words])


@primitive
def lanes(*bounds: Any) -> Resolved:
    """Iterate over the spans that cover ``range(stop)`` or ``range(start, stop)``."""

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        *given, stop = (Value.of(builder, *item).astype(types.int64) for item in zip(bounds, values))
        start = given[0] if given else stop.constant(0)
        state, length = context.make_helper(builder, _Lanes()), larger(stop - start, 0)
        state.index, state.start = cgutils.alloca_once_value(builder, stop.constant(0).llvm), start.llvm
        state.count, state.last_mask = (
            ((length + LANES - 1) // LANES).llvm,
            (ALL >> (-length & LANES - 1)).llvm,
        )
        return struct_value(state)

    return _Lanes(), emit


@lower_builtin("iternext", _Lanes)
@iternext_impl(RefType.UNTRACKED)
def _next_span(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    """Advance a `lanes` loop. Written so that LLVM peels the last iteration, and unmasks the others."""
    state = context.make_helper(builder, _Lanes(), values[0])
    words = builder.load(state.index), state.start, state.count, state.last_mask
    index, start, count, last_mask = (Value(builder, types.int64, word) for word in words)
    builder.store((index + 1).llvm, state.index)
    result.set_valid((index != count).llvm)
    mask = select(index + 1 == count, last_mask, ALL)
    result.yield_(
        context.make_tuple(builder, SPAN, [(start + index * LANES).llvm, mask.llvm, (mask == ALL).llvm])
    )


class Access:
    """Emits the load or store of ``array[..., j, ...]``, where one index is a span and the rest integers."""

    def __init__(
        self,
        context: Any,
        builder: Any,
        array_type: Any,
        array: Any,
        index: list[Any],
        adjacent: bool = False,
    ) -> None:
        self.builder, self.dtype = builder, array_type.dtype
        self.stored = types.uint8 if self.dtype == types.boolean else self.dtype
        axis = next(axis for axis, item in enumerate(index) if isinstance(item, Span))
        self.span = index[axis]
        array = context.make_array(array_type)(context, builder, array)
        starts = [(item.start if isinstance(item, Span) else item).llvm for item in index]
        shape, strides = (
            cgutils.unpack_tuple(builder, array.shape),
            cgutils.unpack_tuple(builder, array.strides),
        )
        self.first = cgutils.get_item_pointer2(
            context, builder, array.data, shape, strides, array_type.layout, starts
        )
        self.size = self.stored.bitwidth // 8
        contiguous = adjacent or (array_type.layout == "C" and axis == array_type.ndim - 1)
        self.stride = Value(builder, types.int64, cgutils.intp_t(self.size) if contiguous else strides[axis])
        self.contiguous = contiguous
        if context.enable_boundscheck:
            for item, length in zip(index, shape):
                position = lane_numbers(item).astype(types.int64) + item.start if item is self.span else item
                check_bounds(context, position, length, mask_of(self.span))

    def _each_case(self, whole: Any, partial: Any, scattered: Any) -> None:
        builder = self.builder
        pointer = builder.bitcast(self.first, llvm_type(self.stored, vector=True).as_pointer())

        def neighbours() -> None:
            with builder.if_else(self.span.full.llvm, likely=True) as (all_active, some_masked):
                with all_active:
                    whole(pointer)
                with some_masked:
                    partial(pointer)

        if self.contiguous:
            return neighbours()
        with builder.if_else((self.stride == self.size).llvm) as (adjacent, apart):
            with adjacent:
                neighbours()
            with apart:
                scattered(pointers(self.first, lane_numbers(self.span).astype(types.int64) * self.stride))

    def load(self) -> Value:
        builder, mask, vector = self.builder, mask_of(self.span).llvm, llvm_type(self.stored, vector=True)
        slot = cgutils.alloca_once(builder, vector)
        self._each_case(
            lambda pointer: builder.store(builder.load(pointer, align=self.size), slot),
            lambda pointer: builder.store(masked_read(builder, "load", vector, pointer, mask), slot),
            lambda pointer: builder.store(masked_read(builder, "gather", vector, pointer, mask), slot),
        )
        return Value(builder, self.stored, builder.load(slot)).astype(working(self.dtype))

    def store(self, value: Value) -> None:
        value, mask = value.astype(self.dtype).astype(self.stored).broadcast(), mask_of(self.span)
        self._each_case(
            lambda pointer: self.builder.store(value.llvm, pointer, align=self.size),
            lambda pointer: store_first(value.builder, value.llvm, pointer, self.span.mask.llvm),
            lambda pointer: masked_write(value.builder, "scatter", value.llvm, pointer, mask.llvm),
        )


def check_bounds(context: Any, position: Value, length: Any, mask: Value) -> None:
    outside = (position < 0) | (position.astype(types.int64) >= Value(position.builder, types.int64, length))
    with cgutils.if_unlikely(position.builder, any_lane(outside & mask).llvm):
        context.call_conv.return_user_exc(position.builder, IndexError, ("a vector access is out of bounds",))


def pointers(base: Any, offsets: Value, unit: Any = types.uint8) -> Any:
    """A vector of pointers, `offsets` elements of dtype `unit` from `base`."""
    builder, element = offsets.builder, llvm_type(unit)
    found = builder.gep(builder.bitcast(base, element.as_pointer()), [I32(0)])
    # llvmlite cannot build this instruction with a vector of indices, but it can print one.
    found.indices, found.type = [offsets.llvm], ir.VectorType(element.as_pointer(), LANES)
    return found


def _index_types(index: Any) -> list[Any] | None:
    """The parts of an index made of integers and exactly one span."""
    parts = list(index) if isinstance(index, types.BaseTuple) and index != SPAN else [index]
    others = [part for part in parts if part != SPAN]
    return (
        parts if len(others) == len(parts) - 1 and all(isinstance(p, types.Integer) for p in others) else None
    )


def _access(context: Any, builder: Any, array: Any, index: Any, values: list[Any]) -> Access:
    def wrap(typ: Any, value: Any) -> Any:
        if typ == SPAN:
            return Span(*(Value(builder, *part) for part in zip(SPAN, cgutils.unpack_tuple(builder, value))))
        return Value.of(builder, typ, value).astype(types.int64)

    parts = [(index, values[1])] if index == SPAN else zip(index, cgutils.unpack_tuple(builder, values[1]))
    return Access(context, builder, array, values[0], [wrap(*part) for part in parts])


def _indexes(array: Any, parts: list[Any] | None) -> bool:
    return parts is not None and isinstance(array, types.Array) and array.ndim == len(parts)


@compiles(operator.getitem)
def _load(array: Any, index: Any) -> Resolved:
    """Compile ``array[..., j, ...]``. If `array` is None so is the result, which a formula can test for."""
    parts = _index_types(index)
    if parts and array == types.none:
        return types.none, lambda *_: None
    if not _indexes(array, parts):
        return None
    return Vector(working(array.dtype)), lambda c, b, values: _access(c, b, array, index, values).load().llvm


@compiles(operator.setitem)
def _store(array: Any, index: Any, value: Any) -> Resolved:
    """Compile ``array[..., j, ...] = value``. If `array` is None, LLVM drops the computation of `value`."""
    parts = _index_types(index)
    if parts and array == types.none:
        return types.none, lambda *_: None
    if not _indexes(array, parts):
        return None
    return types.none, lambda c, b, v: _access(c, b, array, index, v).store(Value.of(b, value, v[2]))


@primitive
def gather(array: Any, positions: Any, mask: Any) -> Resolved:
    """``array.flat[positions]`` for a vector of positions, or 0 where the boolean `mask` is false."""

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        source = context.make_array(array)(context, builder, values[0])
        index, where = Value.of(builder, positions, values[1]), Value.of(builder, mask, values[2]).broadcast()
        if context.enable_boundscheck:
            check_bounds(context, index, source.nitems, where)
        places = pointers(source.data, index, array.dtype)
        return masked_read(builder, "gather", llvm_type(array.dtype, vector=True), places, where.llvm)

    return (Vector(array.dtype), emit) if array.is_c_contig else None


@primitive
def store_chosen(array: Any, values: Any, chosen: Any) -> Resolved:
    """Store the `chosen` lanes of an int64 vector side by side, at the start of `array`."""

    def emit(context: Any, builder: Any, given: list[Any]) -> None:
        target = context.make_array(array)(context, builder, given[0])
        if context.enable_boundscheck:
            mask = Value.of(builder, chosen, given[2])
            check_bounds(context, count_lanes(mask) - 1, target.nitems, mask)
        operands = [given[1], builder.bitcast(target.data, cgutils.voidptr_t), given[2]]
        call(builder, f"llvm.masked.compressstore.v{LANES}i64", ir.VoidType(), operands)

    return types.none, emit


@formula
def count_lanes(chosen: Number) -> Number:
    bits = chosen.builder.bitcast(chosen.llvm, ir.IntType(LANES))
    return Value(chosen.builder, types.int64, chosen.builder.ctpop(chosen.builder.zext(bits, ir.IntType(64))))
