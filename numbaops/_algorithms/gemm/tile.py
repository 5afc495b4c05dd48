"""The innermost product: a tile of results held in registers for a whole pass over the depth."""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from ..._compiler.extend import Resolved, primitive
from ..._compiler.host import REGISTERS, STORES_UNDER_MASK
from ..._compiler.numba_compat import cgutils
from ..._compiler.python_entry import OBJECT, WORD
from ..._compiler.system import emit_prefetch, keep_rolled
from ..._compiler.value import I32, call, llvm_type
from ..._lang import CACHE_LINE, REGISTER_BYTES
from ..._lang.masked_memory import as_mask, masked_read, store_first

# The accumulators, one row of B and one element of A fill the register file.
TILE_ROWS = 6
TILE_VECTORS = 4 if REGISTERS == 32 else 2
PANEL_BYTES = TILE_VECTORS * REGISTER_BYTES

_HEIGHTS = 1, 2, 3, 4, 6
"""The tile heights that are compiled, for each width. 5 rows use 6, and compute the last one twice."""


class Cursor(NamedTuple):
    """An operand's address, and its strides in bytes between rows and along the depth."""

    address: int
    row: int
    step: int


class Lookup(NamedTuple):
    """Like a `Cursor`, but `row` and `step` are the addresses of int64 tables of offsets, in elements."""

    address: int
    row: int
    step: int


@primitive
def multiply_tile(like: Any, *arguments: Any) -> Resolved:
    """``multiply_tile(like, rows, columns, depth, a, b, c, addend, start, ahead, alpha, beta)``::

        c[i, j] = alpha * (start[i] + Σ a[i, p] b[p, j]) + beta * addend[i, j]

    for up to `TILE_ROWS` rows and `PANEL_BYTES` of columns. The five operands are `Cursor`s or `Lookup`s,
    whose rows are contiguous. `b` is read in whole registers. `depth` is at least 1.

    `ahead` is a `Cursor` over what a later tile will read. Each step prefetches from one of its first
    eight rows in turn, so that those loads are spread over this tile's arithmetic. A tile of two vectors
    has too little arithmetic to hide them behind, and ignores it.
    """

    def emit(context: Any, builder: Any, values: list[Any]) -> None:
        rows, columns, depth = values[1:4]
        walks = [
            typ.instance_class(*cgutils.unpack_tuple(builder, walk))
            for typ, walk in zip(arguments[3:9], values[4:10])
        ]
        scales = [context.cast(builder, value, types.float64, like.dtype) for value in values[10:]]
        tile = _Tile(builder, like.dtype, rows, columns, depth)
        vectors = builder.udiv(builder.add(columns, WORD(tile.lanes - 1)), WORD(tile.lanes))
        done = builder.append_basic_block()
        switch = builder.switch(builder.add(builder.mul(vectors, WORD(8)), rows), done)
        for width in range(1, TILE_VECTORS + 1):
            for shorter, height in zip((0, *_HEIGHTS), _HEIGHTS):
                builder.position_at_end(builder.append_basic_block())
                for served in range(shorter + 1, height + 1):
                    switch.add_case(WORD(8 * width + served), builder.block)
                tile.write(height, width, walks, scales)
                builder.branch(done)
        builder.position_at_end(done)

    return types.none, emit


class _Tile:
    """Writes the code of one tile shape."""

    def __init__(self, builder: Any, dtype: Any, rows: Any, columns: Any, depth: Any) -> None:
        self.builder, self.rows, self.columns, self.depth = builder, rows, columns, depth
        self.lanes, self.size = 8 * REGISTER_BYTES // dtype.bitwidth, dtype.bitwidth // 8
        self.vector = ir.VectorType(llvm_type(dtype), self.lanes)
        self.suffix = f"v{self.lanes}f{dtype.bitwidth}"

    def write(self, height: int, width: int, walks: list[Cursor], scales: list[Any]) -> None:
        builder, (a, b, c, addend, start, ahead) = self.builder, walks
        rows = [WORD(i) for i in range(height - 1)] + [builder.sub(self.rows, WORD(1))]
        starts = [self._load_broadcast(self._at(start, i)) for i in rows]
        sums = [[cgutils.alloca_once_value(builder, first) for _ in range(width)] for first in starts]
        for i in rows:
            for v in range(0, width, max(1, CACHE_LINE // REGISTER_BYTES)):
                emit_prefetch(builder, self._at(c, i, vector=v))
        with cgutils.for_range(builder, self.depth) as loop:
            if TILE_VECTORS == 4:
                emit_prefetch(builder, self._at(ahead, builder.and_(loop.index, WORD(7)), loop.index))
            b_row = [self._load(self._at(b, step=loop.index, vector=v)) for v in range(width)]
            for i, row_sums in zip(rows, sums):
                element = self._load_broadcast(self._at(a, i, loop.index))
                for total, b_vector in zip(row_sums, b_row):
                    builder.store(self._fma(element, b_vector, builder.load(total)), total)
            body = builder.block
        keep_rolled(body.terminator)

        self._finish(rows, sums, c, addend, scales)

    def _finish(
        self, rows: list[Any], sums: list[list[Any]], c: Cursor, addend: Cursor, scales: list[Any]
    ) -> None:
        builder, width = self.builder, len(sums[0])
        alpha, beta = map(self._broadcast, scales)
        left = builder.sub(self.columns, WORD((width - 1) * self.lanes))
        last = builder.sub(builder.shl(WORD(1), left), WORD(1))

        def finish_row(i: Any, row_sums: list[Any], bits: Any) -> None:
            for v, total in enumerate(row_sums):
                mask = bits if v == width - 1 else None
                earlier = builder.fmul(beta, self._load(self._at(addend, i, vector=v), mask))
                self._store(self._fma(alpha, builder.load(total), earlier), self._at(c, i, vector=v), mask)

        def finish_rows(bits: Any) -> None:
            for i, row_sums in zip(rows[:-1], sums):
                finish_row(i, row_sums, bits)
            with builder.if_then(builder.icmp_signed("==", self.rows, WORD(len(rows)))):
                finish_row(rows[-1], sums[-1], bits)

        if STORES_UNDER_MASK:
            return finish_rows(last)
        with builder.if_else(builder.icmp_signed("==", left, WORD(self.lanes)), likely=True) as branches:
            for branch, bits in zip(branches, (None, last)):
                with branch:
                    finish_rows(bits)

    def _at(self, walk: Any, row: Any = None, step: Any = None, vector: int = 0) -> Any:
        builder = self.builder
        pointer = builder.inttoptr(walk.address, OBJECT)
        for count, stride in (row, walk.row), (step, walk.step):
            if count is not None:
                if isinstance(walk, Lookup):
                    entry = builder.gep(builder.inttoptr(stride, WORD.as_pointer()), [count])
                    count, stride = builder.load(entry), WORD(self.size)
                pointer = builder.gep(pointer, [builder.mul(count, stride)])
        return builder.gep(pointer, [WORD(vector * REGISTER_BYTES)])

    def _broadcast(self, scalar: Any) -> Any:
        blank = ir.VectorType(scalar.type, self.lanes)(ir.Undefined)
        first = self.builder.insert_element(blank, scalar, I32(0))
        return self.builder.shuffle_vector(first, blank, ir.VectorType(I32, self.lanes)(None))

    def _load_broadcast(self, pointer: Any) -> Any:
        return self._broadcast(
            self.builder.load(self.builder.bitcast(pointer, self.vector.element.as_pointer()))
        )

    def _fma(self, *operands: Any) -> Any:
        return call(self.builder, f"llvm.fmuladd.{self.suffix}", self.vector, list(operands))

    def _load(self, pointer: Any, bits: Any = None) -> Any:
        if bits is None:
            return self.builder.load(self.builder.bitcast(pointer, self.vector.as_pointer()), align=self.size)
        return masked_read(
            self.builder, "load", self.vector, pointer, as_mask(self.builder, bits, self.lanes)
        )

    def _store(self, value: Any, pointer: Any, bits: Any) -> None:
        if bits is None:
            self.builder.store(
                value, self.builder.bitcast(pointer, self.vector.as_pointer()), align=self.size
            )
        else:
            store_first(self.builder, value, pointer, bits)
