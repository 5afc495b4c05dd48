"""Run-time loops and lookup tables inside a formula, for iterations too long to unroll."""

import zlib
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types

from .._compiler.value import I32, Value, llvm_type
from .primitives import any_lane, select
from .tracing import Number

State = tuple[Number, ...]

_CUDA_CONSTANT_MEMORY = 4


def _loop(goes_on: Callable[..., Value], step: Callable[..., State], state: State) -> State:
    """``while goes_on(*state): state = step(*state)``, for a scalar condition."""
    builder, before = state[0].builder, state[0].builder.block
    head, body, after = (builder.append_basic_block(f"loop.{name}") for name in ("head", "body", "after"))
    builder.branch(head)
    builder.position_at_end(head)
    current = tuple(value.holding(builder.phi(value.llvm.type)) for value in state)
    builder.cbranch(goes_on(*current).llvm, body, after)
    builder.position_at_end(body)
    for value, first, following in zip(current, state, step(*current), strict=True):
        value.llvm.add_incoming(first.llvm, before)
        value.llvm.add_incoming(following.llvm, builder.block)
    builder.branch(head)
    builder.position_at_end(after)
    return current


def repeat(count: Number, step: Callable[..., State], *state: Value) -> State:
    """``for i in range(count): state = step(i, *state)``. Each value keeps its dtype and lanes."""
    start = Value(state[0].builder, types.int32, I32(0))
    return _loop(lambda i, *_: i < count, lambda i, *state: (i + 1, *step(i, *state)), (start, *state))[1:]


def converge(limit: int, step: Callable[..., State], *state: Value) -> State:
    """Repeat ``unsettled, *state = step(*state)`` until every lane has converged, at most `limit` times.

    `unsettled` is true in the lanes that need another step. The others stop changing, so
    a lane's result does not depend on its neighbours.
    """

    def advance(i: Value, active: Value, *old: Value) -> State:
        unsettled, *new = step(*old)
        return i + 1, active & unsettled, *(select(active, a, b) for a, b in zip(new, old))

    start, every_lane = Value(state[0].builder, types.int32, I32(0)), state[0].constant(0) == 0
    return _loop(lambda i, active, *_: (i < limit) & any_lane(active), advance, (start, every_lane, *state))[
        2:
    ]


def look_up(table: Iterable[float], index: Value) -> Value:
    """``table[index]`` as a float64, for a scalar `index` and a table known at compile time."""
    builder, numbers = index.builder, [float(number) for number in table]
    name = f"numbaops_table_{zlib.crc32(repr(numbers).encode()):x}"
    memory: Any = builder.module.globals.get(name)
    if memory is None:
        typ = ir.ArrayType(llvm_type(types.float64), len(numbers))
        memory = ir.GlobalVariable(builder.module, typ, name, _CUDA_CONSTANT_MEMORY * index.on_gpu)
        memory.linkage, memory.global_constant, memory.initializer = "internal", True, typ(numbers)
    return Value(builder, types.float64, builder.load(builder.gep(memory, [I32(0), index.llvm])))
