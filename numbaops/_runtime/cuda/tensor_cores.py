"""The tensor cores' product, and copies into shared memory that a thread does not wait for.

Operands are 32-bit *words*, each holding two numbers of half precision or one of TF32. In words, all three
formats lie alike: a warp multiplies 16 rows by 8 columns over a depth of 8. With ``g, t = divmod(lane, 4)``,
a lane holds

====  =========================================================================
`a`   ``(row, word)`` at ``(g, t), (g + 8, t), (g, t + 4), (g + 8, t + 4)``
`b`   ``(column, word)`` at ``(g, t), (g, t + 4)``
`c`   ``(row, column)`` at ``(g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1)``
====  =========================================================================
"""

import os
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from ..._compiler.extend import Resolved, primitive
from ..._compiler.halves import BFLOAT16, FLOAT16, Half
from ..._compiler.numba_compat import cgutils
from ..._lang.primitives import select
from ..._lang.tracing import Formula, Number, formula
from ..device_array import OnGpu
from .transfers import placed_like

QUAD = 4
"""The words of one copy."""
STEP = 8
"""The words of one product's depth."""

_ALLOWS_TF32 = os.environ.get("NUMBAOPS_TF32", "").strip().lower() not in ("", "0", "false")
_I32, _I64, _F32 = ir.IntType(32), ir.IntType(64), ir.FloatType()


def allows_tf32() -> bool:
    """Whether products may round their float32 operands to 11 bits."""
    return _ALLOWS_TF32


def _product(shape: str, operand: str) -> Any:
    ptx = f"mma.sync.aligned.{shape}.row.col.f32.{operand}.{operand}.f32 "
    ptx += "{$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};"
    called = ir.FunctionType(ir.LiteralStructType([_F32] * 4), [_I32] * 6 + [_F32] * 4)
    words, sums = (types.UniTuple(types.uint32, n) for n in (4, 2)), types.UniTuple(types.float32, 4)
    expected = *words, sums

    def multiply_add(a: Any, b: Any, c: Any) -> Resolved:
        """``a @ b + c``. Every lane of the warp must reach it."""

        def emit(context: Any, builder: Any, values: list[Any]) -> Any:
            operands = [x for value in values for x in cgutils.unpack_tuple(builder, value)]
            found = builder.asm(called, ptx, "=f,=f,=f,=f,r,r,r,r,r,r,f,f,f,f", operands, True)
            return context.make_tuple(builder, sums, [builder.extract_value(found, k) for k in range(4)])

        return (sums, emit) if (a, b, c) == expected else None

    return primitive(multiply_add)


def _pair_as(half: Half) -> Formula:
    @formula
    def as_word(first: Number, second: Number) -> Number:
        low, high = (half.narrow(x).astype(types.uint32) for x in (first, second))
        return low | high << 16

    return as_word


@formula
def _as_tf32(first: Number, second: Number) -> Number:
    """Rounded, since the tensor cores would truncate it."""
    return select(first == first, first.view(types.uint32) + 0x1000, 0x7FC00000) >> 13 << 13


class Format(NamedTuple):
    per_word: int
    as_word: Formula
    """From two float32 numbers, of which TF32 takes the first."""
    multiply_add: Any


FORMATS = {
    "float16": Format(2, _pair_as(FLOAT16), _product("m16n8k16", "f16")),
    "bfloat16": Format(2, _pair_as(BFLOAT16), _product("m16n8k16", "bf16")),
    "float32": Format(1, _as_tf32, _product("m16n8k8", "tf32")),
}


def format_for(*operands: OnGpu) -> str | None:
    """The key of the format in which tensor cores may multiply these arrays, if there is one."""
    dtype = operands[0].dtype
    is_allowed = dtype.itemsize == 2 or (dtype == np.float32 and allows_tf32())
    is_usable = is_allowed and all(x.dtype == dtype and x.size for x in operands)
    return dtype.name if is_usable and placed_like(operands[0]).gpu.capability >= (8, 0) else None


@primitive
def start_copy(tile: Any, i: Any, source: Any, j: Any, is_inside: Any) -> Resolved:
    """``tile[i : i + QUAD] = source[j : j + QUAD]``, or zeros unless `is_inside`. See `finish_copies`.

    Both are 1-D arrays of words, the first in shared memory, and both places are aligned to 16 bytes.
    """
    ptx = "{ .reg .u64 s, g; cvta.to.shared.u64 s, $0; cvta.to.global.u64 g, $1; "
    ptx += "cp.async.cg.shared.global [s], [g], 16, $2; }"

    def emit(context: Any, builder: Any, values: list[Any]) -> None:
        def address(typ: Any, array: Any, index_type: Any, index: Any) -> Any:
            data = context.make_array(typ)(context, builder, array).data
            return builder.ptrtoint(
                builder.gep(data, [context.cast(builder, index, index_type, types.int64)]), _I64
            )

        target, origin = address(tile, values[0], i, values[1]), address(source, values[2], j, values[3])
        operands = [target, origin, builder.select(values[4], _I32(16), _I32(0))]
        builder.asm(
            ir.FunctionType(ir.VoidType(), [_I64, _I64, _I32]), ptx, "l,l,r,~{memory}", operands, True
        )

    return types.none, emit


@primitive
def finish_copies() -> Resolved:
    """Wait for this thread's copies. Other threads see them after a barrier."""

    def emit(context: Any, builder: Any, values: list[Any]) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "cp.async.wait_all;", "~{memory}", [], True)

    return types.none, emit
