"""Arithmetic on vectors in kernels, and the operations that cross their lanes."""

import operator
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types

from .._compiler.halves import Half
from .._compiler.host import LANES
from .._compiler.value import I32, Value, Vector
from .primitives import add, maximum, minimum
from .tracing import Formula, Number, formula, trace_as


def _has_vector(*argument_types: Any) -> bool:
    numbers = all(isinstance(typ, Vector | types.Number | types.Boolean | Half) for typ in argument_types)
    return numbers and any(isinstance(typ, Vector) for typ in argument_types)


for _name in "add", "sub", "mul", "truediv", "and_", "or_", "xor", "lshift", "rshift":
    trace_as(getattr(operator, _name), getattr(operator, _name), _has_vector)
    trace_as(getattr(operator, f"i{_name.rstrip('_')}"), getattr(operator, _name), _has_vector)
for _name in "lt", "le", "gt", "ge", "eq", "ne", "neg", "invert":
    trace_as(getattr(operator, _name), getattr(operator, _name), _has_vector)
trace_as(abs, abs, _has_vector)


@formula
def broadcast(x: Number) -> Number:
    """A vector with `x` in every lane."""
    return x.broadcast()


@formula
def lane(vector: Number, index: Number) -> Number:
    """One lane of a vector."""
    position = index.llvm if isinstance(index, Value) else I32(index)
    return vector.holding(vector.builder.extract_element(vector.llvm, position))


def shuffle(a: Value, b: Value, order: Sequence[int]) -> Value:
    """``concatenate([a, b])[order]`` for a constant `order`. Only for use inside a formula."""
    return a.holding(a.builder.shuffle_vector(a.llvm, b.llvm, ir.VectorType(I32, LANES)(list(order))))


@formula
def interleave(a: Number, b: Number) -> tuple[Number, Number]:
    """``a[0], b[0], a[1], b[1], ...`` as two vectors."""
    order = [i // 2 + i % 2 * LANES for i in range(2 * LANES)]
    return shuffle(a, b, order[:LANES]), shuffle(a, b, order[LANES:])


@formula
def deinterleave(first: Number, second: Number) -> tuple[Number, Number]:
    """The even and the odd lanes of two consecutive vectors."""
    return shuffle(first, second, range(0, 2 * LANES, 2)), shuffle(first, second, range(1, 2 * LANES, 2))


@formula
def fold(combine: Formula, vector: Number) -> Number:
    """Reduce the lanes with a formula of two arguments, as a balanced tree. A scalar passes through."""
    if not vector.is_vector:
        return vector
    for level in range(1, LANES.bit_length()):
        vector = combine(vector, shuffle(vector, vector, [i ^ (LANES >> level) for i in range(LANES)]))
    return lane(vector, 0)


@formula
def lane_sum(vector: Number) -> Number:
    return fold(add, vector)


@formula
def lane_max(vector: Number) -> Number:
    """The largest lane, or NaN if any is NaN."""
    return fold(maximum, vector)


@formula
def lane_min(vector: Number) -> Number:
    """The smallest lane, or NaN if any is NaN."""
    return fold(minimum, vector)
