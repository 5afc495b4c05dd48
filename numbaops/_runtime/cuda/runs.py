"""A thread's *run* of adjacent elements, which moves in 128-bit accesses where it is whole and aligned.

Loads and stores take a tuple of contiguous 1-D arrays, in which None is skipped, and a position in each.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types

from ..._compiler.extend import Resolved, primitive
from ..._compiler.numba_compat import cgutils, signature
from ..._lang.tracing import formula

RUN = 4
"""The elements of one access, for float32."""

_I64, _I32 = ir.IntType(64), ir.IntType(32)


@formula
def by_element(runs: Any) -> Any:
    """For each place in these runs, the tuple of their elements. The first run is not None."""
    return tuple(tuple(run and run[k] for run in runs) for k in range(len(runs[0])))


class _Access:
    """The code for one array's run."""

    def __init__(self, context: Any, builder: Any, typ: Any, array: Any, position: Any, width: int) -> None:
        self.context, self.builder, self.typ, self.array = context, builder, typ, array
        self.position, self.width, self.model = position, width, context.data_model_manager[typ.dtype]
        self.parts = context.make_array(typ)(context, builder, array)
        self.elements = ir.VectorType(self.model.get_data_type(), width)
        size = width * context.get_abi_sizeof(self.elements.element)
        self.alignment, self.words = min(size, 16), ir.VectorType(_I32, size // 4)
        self.pointer = builder.bitcast(builder.gep(self.parts.data, [position]), self.words.as_pointer())

    def is_wide(self, count: Any) -> Any:
        builder = self.builder
        excess = builder.and_(builder.ptrtoint(self.pointer, _I64), _I64(self.alignment - 1))
        return builder.and_(
            cgutils.is_null(builder, excess), builder.icmp_signed("==", count, _I64(self.width))
        )

    def _check_bounds(self) -> None:
        for end in (0, self.width - 1) if self.context.enable_boundscheck else ():
            last = self.builder.add(self.position, _I64(end))
            cgutils.do_boundscheck(self.context, self.builder, last, self.parts.nitems)

    def load_all(self) -> list[Any]:
        self._check_bounds()
        builder = self.builder
        run = builder.bitcast(builder.load(self.pointer, align=self.alignment), self.elements)
        return [
            self.model.from_data(builder, builder.extract_element(run, _I32(k))) for k in range(self.width)
        ]

    def store_all(self, values: list[Any]) -> None:
        self._check_bounds()
        builder, run = self.builder, self.elements(ir.Undefined)
        for k, value in enumerate(values):
            run = builder.insert_element(run, self.model.as_data(builder, value), _I32(k))
        builder.store(builder.bitcast(run, self.words), self.pointer, align=self.alignment)

    def _one(self, function: Any, called: Any, k: int, *values: Any) -> Any:
        index = self.builder.add(self.position, _I64(k))
        return self.context.get_function(function, called)(self.builder, [self.array, index, *values])

    def load(self, k: int) -> Any:
        return self._one(operator.getitem, signature(self.typ.dtype, self.typ, types.int64), k)

    def store(self, k: int, value: Any) -> None:
        self._one(operator.setitem, signature(types.none, self.typ, types.int64, self.typ.dtype), k, value)

    def if_has(self, k: int, count: Any) -> Any:
        return self.builder.if_then(self.builder.icmp_signed("<", _I64(k), count))


def _for_each(context: Any, builder: Any, typ: Any, value: Any, count: int) -> list[Any]:
    """An int64 for each array, from a tuple of integers or from one for all."""
    if not isinstance(typ, types.BaseTuple):
        return [context.cast(builder, value, typ, types.int64)] * count
    return [
        context.cast(builder, *pair, types.int64) for pair in zip(cgutils.unpack_tuple(builder, value), typ)
    ]


@primitive
def load_runs(arrays: Any, positions: Any, counts: Any, width: Any) -> Resolved:
    """A tuple of `width` elements from each array. Beyond its count, at least 1, it repeats the first."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    size = width.literal_value
    typ = types.Tuple([x if x == types.none else types.UniTuple(x.dtype, size) for x in arrays])

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        def load(array_type: Any, run_type: Any, array: Any, position: Any, count: Any) -> Any:
            if array_type == types.none:
                return array
            access = _Access(context, builder, array_type, array, position, size)
            run = cgutils.alloca_once(builder, context.get_value_type(run_type))
            with builder.if_else(access.is_wide(count)) as (wide, narrow):
                with wide:
                    builder.store(context.make_tuple(builder, run_type, access.load_all()), run)
                with narrow:
                    builder.store(context.make_tuple(builder, run_type, [access.load(0)] * size), run)
                    for k in range(1, size):
                        with access.if_has(k, count):
                            builder.store(access.load(k), cgutils.gep_inbounds(builder, run, 0, k))
            return builder.load(run)

        numbers = [
            _for_each(context, builder, *pair, len(arrays)) for pair in zip((positions, counts), values[1:])
        ]
        runs = map(load, arrays, typ, cgutils.unpack_tuple(builder, values[0]), *numbers)
        return context.make_tuple(builder, typ, list(runs))

    return typ, emit


@primitive
def store_runs(arrays: Any, positions: Any, counts: Any, runs: Any) -> Resolved:
    """Store the first elements of each run, as many as its count, which may be 0. A run may be None."""

    def emit(context: Any, builder: Any, values: list[Any]) -> None:
        numbers = [
            _for_each(context, builder, *pair, len(arrays)) for pair in zip((positions, counts), values[1:])
        ]
        parts = [cgutils.unpack_tuple(builder, value) for value in values[::3]]
        for array_type, run_type, array, run, position, count in zip(arrays, runs, *parts, *numbers):
            if types.none in (array_type, run_type):
                continue
            given = zip(cgutils.unpack_tuple(builder, run), run_type)
            elements = [context.cast(builder, *pair, array_type.dtype) for pair in given]
            access = _Access(context, builder, array_type, array, position, len(elements))
            with builder.if_else(access.is_wide(count)) as (wide, narrow):
                with wide:
                    access.store_all(elements)
                with narrow:
                    for k, element in enumerate(elements):
                        with access.if_has(k, count):
                            access.store(k, element)

    return types.none, emit
