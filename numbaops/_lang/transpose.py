"""Transposing matrices in registers, a square at a time."""

import itertools
from typing import Any

from llvmlite import ir
from numba import types

from .._compiler.extend import Resolved, primitive
from .._compiler.host import LANES, REGISTER_BYTES
from .._compiler.inline import inline
from .._compiler.native import compiled
from .._compiler.numba_compat import cgutils
from .._compiler.signatures import Strided, borrowed_array
from .._compiler.system import address_of, array_at, in_half_precision
from .._compiler.value import I32, llvm_type
from .spans import span


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    count = len(rows)
    for level in range(count.bit_length() - 1):
        # Swap the off-diagonal blocks of side `bit`: one two-source shuffle per vector.
        bit = 1 << level
        upper = [(i ^ bit) + count if i & bit else i for i in range(count)]
        lower = [i + count if i & bit else i ^ bit for i in range(count)]
        for i in range(count):
            if not i & bit:
                pair = rows[i], rows[i + bit]
                rows[i], rows[i + bit] = (
                    builder.shuffle_vector(*pair, ir.VectorType(I32, count)(order))
                    for order in (upper, lower)
                )
    return rows


@primitive
def _transpose_whole(like: Any, source: Any, target: Any) -> Resolved:
    """Transpose a full square of side `LANES`. `source` and `target` come from `_corner`."""
    size = like.dtype.bitwidth // 8
    side = min(LANES, REGISTER_BYTES // size)
    vector = ir.VectorType(llvm_type(like.dtype), side)

    def emit(context: Any, builder: Any, values: list[Any]) -> None:
        def at(corner: Any, row: int, column: int) -> Any:
            address, stride = cgutils.unpack_tuple(builder, corner)
            offset = builder.add(builder.mul(stride, stride.type(row)), stride.type(column * size))
            byte = builder.gep(builder.inttoptr(address, cgutils.voidptr_t), [offset])
            return builder.bitcast(byte, vector.as_pointer())

        for top, left in itertools.product(range(0, LANES, side), repeat=2):  # what fits in the registers
            rows = [builder.load(at(values[1], top + i, left), align=size) for i in range(side)]
            for i, row in enumerate(_transposed(builder, rows)):
                builder.store(row, at(values[2], left + i, top), align=size)

    return types.none, emit


@primitive
def _spare_square(like: Any) -> Resolved:
    """A square matrix on the stack."""
    typ, square = types.Array(like.dtype, 2, "C"), ir.ArrayType(llvm_type(like.dtype, vector=True), LANES)

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        with builder.goto_entry_block():
            memory = builder.alloca(square)  # Numba's `alloca_once` would clear it on every call
        return borrowed_array(context, builder, typ, memory, [cgutils.intp_t(LANES)] * 2)

    return typ, emit


@inline
def _corner(x: Strided, row: int, column: int) -> tuple[int, int]:
    """The address of ``x[row, column]``, and the row stride in bytes."""
    return address_of(x) + row * x.strides[0] + column * x.itemsize, x.strides[0]


@inline
def transpose_square(source: Strided, row: int, column: int, target: Strided, top: int, left: int) -> None:
    """Copy the square of side `LANES` at ``source[row, column]`` to ``target[top, left]``, transposed.

    Both are 2-D with contiguous rows, and `source` may be in half precision. What lies past the edge of
    `source` reads as 0, and what lies past that of `target` is dropped: such squares pass through the stack.
    """
    rows, columns = source.shape[0] - row, source.shape[1] - column
    kept_rows, kept_columns = target.shape[0] - top, target.shape[1] - left
    reading, writing = _corner(source, row, column), _corner(target, top, left)
    padded, spare, staged = _spare_square(target), _spare_square(target), min(kept_rows, kept_columns) < LANES
    if min(rows, columns) < LANES or in_half_precision(source):
        for i in range(LANES):
            line = array_at(reading[0] + i * reading[1], columns, source)
            padded[i, span(0, LANES)] = line[span(0, columns if i < rows else 0)]
        reading = _corner(padded, 0, 0)
    _transpose_whole(target, reading, _corner(spare, 0, 0) if staged else writing)
    for i in range(min(kept_rows, LANES) if staged else 0):
        line = array_at(writing[0] + i * writing[1], kept_columns, target)
        line[span(0, kept_columns)] = spare[i, span(0, LANES)]


@compiled
def transpose_into(source: Strided, target: Strided) -> None:
    """Fill `target` with the transpose of `source`, and zeros beyond it. Their rows are contiguous."""
    for row in range(0, target.shape[1], LANES):
        for column in range(0, target.shape[0], LANES):
            transpose_square(source, row, column, target, column, row)
