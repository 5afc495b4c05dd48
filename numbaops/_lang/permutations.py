"""Select lanes of two vectors by run-time indices, like a gather but within registers."""

from numba import types

from .._compiler.host import LANES, has_feature
from .._compiler.value import I32, Value, call, llvm_type
from .tracing import Number, formula


def _has_instruction(x: Value) -> bool:
    return x.is_single and LANES == 16 and has_feature("avx512f")


@formula
def permutes_quickly(like: Number) -> Number:
    """Whether `permute` is one instruction for this dtype. If not, `gather` is faster."""
    return Value(like.builder, types.boolean, llvm_type(types.boolean)(_has_instruction(like)))


@formula
def permute(low: Number, high: Number, indices: Number) -> Number:
    """``concatenate([low, high])[indices % (2 * LANES)]``, for a vector of int32 `indices`."""
    builder = low.builder
    if _has_instruction(low):
        operands = [low.llvm, indices.llvm, high.llvm]
        return low.holding(call(builder, "llvm.x86.avx512.vpermi2var.ps.512", low.llvm.type, operands))

    def permuted(source: Value) -> Number:
        chosen, wrapped = source.llvm, (indices & LANES - 1).llvm
        for i in map(I32, range(LANES)):
            item = builder.extract_element(source.llvm, builder.extract_element(wrapped, i))
            chosen = builder.insert_element(chosen, item, i)
        return chosen

    return low.holding(builder.select((indices & LANES == 0).llvm, permuted(low), permuted(high)))
