"""The innermost product of a packed weight: a few rows times one panel, with the sums in registers.

Every height of tile does the same arithmetic for a row, so the rows of a call never affect each other.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from ..._compiler.extend import Resolved, primitive
from ..._compiler.halves import FLOAT16, HALVES
from ..._compiler.host import REGISTERS
from ..._compiler.numba_compat import cgutils
from ..._compiler.python_entry import OBJECT, WORD
from ..._compiler.static import value_of
from ..._compiler.system import emit_prefetch, keep_rolled
from ..._compiler.value import Value, call, llvm_type
from ..._lang import CACHE_LINE, LANES, REGISTER_BYTES
from ..._lang.byte_products import BYTE_OFFSET, SPARE_REGISTERS, as_operand, plus_byte_products
from .formats import BLOCK, FORMATS, PANEL, Format

HEIGHTS = 6, 4, 2, 1
GROUP = HEIGHTS[0]

RECORD = 48
"""The bytes of one row's quantised block. A step has those of a `GROUP` of rows together."""
LEVELS, TOTAL, SCALE = 0, BLOCK, BLOCK + 8
"""Where a record has its levels, their int32 sum times minus the weights' offset, and their scale."""


def weight_offset(format: Format) -> int:
    """What the integer products add to each weight."""
    return 8 if format.bits == 4 else BYTE_OFFSET


class Operands(NamedTuple):
    """Addresses and strides in bytes."""

    steps: int
    x: int
    """The first row's floats, or its `RECORD`."""
    pitch: int
    weights: int
    strip: int
    """From one strip of the weights to the next."""
    ahead: int
    stride: int
    """At each step, a tile prefetches `stride` bytes of each strip, which start at `ahead` in the first."""
    sums: int
    """Rows of `PANEL` sums, which the products are added to."""


@primitive
def multiply_tile(name: Any, like: Any, height: Any, operands: Any) -> Resolved:
    """`name` is the format's, `like` gives the dtype, and `height` is one of `HEIGHTS`."""

    def emit(context: Any, builder: Any, values: list[Any]) -> None:
        words = [Value(builder, types.int64, word) for word in cgutils.unpack_tuple(builder, values[3])]
        tile = _Tile(FORMATS[value_of(name)], like.dtype, Operands(*words))  # type: ignore[arg-type]
        done = builder.append_basic_block()
        switch = builder.switch(values[2], done)
        for rows in HEIGHTS:
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(WORD(rows), builder.block)
            tile.write(rows)
            builder.branch(done)
        builder.position_at_end(done)

    return types.none, emit


class _Tile:
    def __init__(self, format: Format, dtype: Any, operands: Any) -> None:
        self.format, self.dtype, self.at, self.builder = format, dtype, operands, operands.x.builder
        self.size = dtype.bitwidth // 8

    def width(self, height: int) -> int:
        """The most vectors for which the sums, and the weights that the rows share, fit in the registers."""
        quantized = self.format.is_quantized
        each = LANES * (4 if quantized else self.size) // REGISTER_BYTES
        width, room = PANEL // LANES, REGISTERS - (SPARE_REGISTERS if quantized else 1)
        while width > 1 and (height + (height > 1)) * width * each > room:
            width //= 2
        return width

    def write(self, height: int) -> None:
        width = self.width(height)
        for part in self.loop(WORD(PANEL // (width * LANES))):
            columns = [(part * width + v) * LANES for v in range(width)]
            (self.integers if self.format.is_quantized else self.floats)(height, columns)

    def loop(self, count: Any) -> Iterator[Value]:
        with cgutils.for_range(self.builder, count) as loop:
            yield Value(self.builder, types.int64, loop.index)
            last = self.builder.block
        keep_rolled(last.terminator)

    def floats(self, height: int, columns: list[Value]) -> None:
        builder, stored = self.builder, HALVES.get(self.format.name, types.float32)
        zero = llvm_type(self.dtype, vector=True)(None)
        slots = [[cgutils.alloca_once_value(builder, zero) for _ in columns] for _ in range(height)]
        for step in self.loop(self.at.steps.llvm):
            self.prefetch(step, columns, 0, 1)
            weights = [self.weights(step, j, 0, stored).astype(self.dtype) for j in columns]
            for i, row in enumerate(slots):
                x = self.load_one(self.at.x + i * self.at.pitch + step * self.size, self.dtype)
                for slot, w in zip(row, weights):
                    builder.store(_multiply_add(x, w, w.holding(builder.load(slot))).llvm, slot)
        for i, row in enumerate(slots):
            for slot, j in zip(row, columns):
                total = Value(builder, self.dtype, builder.load(slot))
                self.store(self.sum_at(i, j), self.load(self.sum_at(i, j), self.dtype) + total)

    def integers(self, height: int, columns: list[Value]) -> None:
        """The integer sums of a block are exact. They are scaled and added to the sums in memory."""
        words, is_nibbles = self.format.words, self.format.bits == 4
        for step in self.loop(self.at.steps.llvm):
            records = [self.at.x + (step * GROUP + i) * RECORD for i in range(height)]
            totals = [[self.load_one(record + TOTAL, types.int32)] * len(columns) for record in records]
            for group in range(BLOCK // 4):
                self.prefetch(step, columns, group, BLOCK // 4)
                stored = [self.weights(step, j, group % words, types.int32) for j in columns]
                if is_nibbles:
                    stored = [w >> 4 * (group // words) & 0x0F0F0F0F for w in stored]
                weights = [as_operand(w, is_nibbles) for w in stored]
                for i, record in enumerate(records):
                    levels = self.load_one(record + (LEVELS + 4 * group), types.int32)
                    totals[i] = [plus_byte_products(t, w, levels) for t, w in zip(totals[i], weights)]
            scales = [self.weights(step, j, words, FLOAT16).astype(self.dtype) for j in columns]
            for i, record in enumerate(records):
                own = self.load_one(record + SCALE, self.dtype)
                for total, scale, j in zip(totals[i], scales, columns):
                    earlier = self.load(self.sum_at(i, j), self.dtype)
                    self.store(
                        self.sum_at(i, j), _multiply_add(total.astype(self.dtype), own * scale, earlier)
                    )

    def weights(self, step: Value, column: Value, word: int, dtype: Any) -> Value:
        """The vector of the outputs from `column`, in the field of a step that follows so many words."""
        width = self.format.width
        start = self.at.weights + column // width * self.at.strip + step * (width * self.format.block_bytes)
        return self.load(start + 4 * word * width + (column & width - 1) * (dtype.bitwidth // 8), dtype)

    def prefetch(self, step: Value, columns: list[Value], stage: int, stages: int) -> None:
        """A step spreads its prefetches over its `stages`."""
        width = self.format.width
        lines = -(-width * self.format.block_bytes // CACHE_LINE)
        for line in range(stage * lines // stages, (stage + 1) * lines // stages):
            start = self.at.ahead + step * self.at.stride + line * (self.at.stride // lines)
            for column in columns[:: width // LANES]:
                address = start + column // width * self.at.strip
                emit_prefetch(self.builder, self.builder.inttoptr(address.llvm, OBJECT))

    def sum_at(self, row: int, column: Value) -> Value:
        return self.at.sums + (row * PANEL + column) * self.size

    def load(self, address: Value, dtype: Any, vector: bool = True) -> Value:
        pointer = self.builder.inttoptr(address.llvm, llvm_type(dtype, vector).as_pointer())
        return Value(self.builder, dtype, self.builder.load(pointer, align=1))

    def load_one(self, address: Value, dtype: Any) -> Value:
        return self.load(address, dtype, vector=False).broadcast()

    def store(self, address: Value, value: Value) -> None:
        pointer = self.builder.inttoptr(address.llvm, ir.PointerType(value.llvm.type))
        self.builder.store(value.llvm, pointer, align=1)


def _multiply_add(a: Value, b: Value, c: Value) -> Value:
    """``a * b + c``, fused wherever the processor can, and so alike in every tile."""
    name = f"llvm.fmuladd.v{LANES}f{a.dtype.bitwidth}"
    return a.holding(call(a.builder, name, a.llvm.type, [a.llvm, b.llvm, c.llvm]))
