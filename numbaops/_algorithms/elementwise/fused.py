"""The CPU kernel of a fused expression, over operands of any strides and dtypes.

It is written in LLVM directly, which compiles ten times faster than Numba: a program has many of these.

The loops are ``(*outer, rows, length)``, with vectors along the last. An item is a chunk of each row in a
block of rows. An output that is summed over the rows or the length keeps one sum for each block or chunk,
in 64 bits, so the order of its terms depends on the shape alone.
"""

import functools
import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from ..._compiler.native import generated_task
from ..._compiler.numba_compat import cgutils
from ..._compiler.python_entry import OBJECT, WORD
from ..._compiler.value import Value, llvm_type
from ..._lang import LANES, Expression, lane_numbers, lane_sum, mask_of, select, smaller, span
from ..._lang.expressions import RUN, is_long_chain, on_run
from ..._lang.expressions.graph import numba_dtype
from ..._lang.masked_memory import masked_read, masked_write, store_first
from ..._lang.spans import Span, pointers
from ..._runtime.placeholders import Launch
from ..._runtime.shapes import ceil_div

ADJACENT, REPEATED, APART = range(3)
"""How an operand's elements lie along the length. A `REPEATED` output is summed over it."""

ITEM = 8192  # elements
COLUMNS = 1024  # the longest chunk whose column sums are kept on the stack
LEAST_ROWS = 32  # in a block whose columns are summed
LEAST_FOR_RUNS, MOST_IN_RUNS = 1 << 12, 64  # vectors and instructions, beyond which runs compile too slowly


class Operand(NamedTuple):
    """What the kernel's code depends on."""

    dtype: str
    spacing: int
    sums_rows: bool = False
    scaled: bool = False
    """Whether its terms are multiplied by a factor."""


class Tiling(NamedTuple):
    length: int
    rows: int
    chunk: int
    block: int
    chunks: int
    blocks: int


def tiling_for(length: int, rows: int, sums_columns: bool) -> Tiling:
    chunks = ceil_div(length, COLUMNS if sums_columns else ITEM)
    chunk = ceil_div(ceil_div(length, chunks), LANES) * LANES
    block = max(ITEM // chunk, LEAST_ROWS if sums_columns else 1)
    return Tiling(length, rows, chunk, block, ceil_div(length, chunk), ceil_div(rows, block))


def fused_launch(
    expression: Expression,
    operands: tuple[Operand, ...],
    tiling: Tiling,
    outer: Sequence[int],
    strides: Sequence[Sequence[int]],
    scales: Sequence[float],
) -> Launch:
    """The launch over `operands`: the inputs, then the outputs, each with `strides` for all the loops.

    Along an axis that it is summed over, an output's stride leads to the next block's or chunk's sum.
    """
    if tiling.length * tiling.rows * math.prod(outer) == 1:
        task = functools.partial(scalar_task, expression, tuple([x.dtype for x in operands]))
        numbers = range(len(operands))
        return Launch(task, bytes(8 * len(operands)), tuple(zip(numbers, numbers)), 1, 0)
    words, places = [*tiling, *outer], []
    for number, own in enumerate(strides):
        places.append((len(words), number))
        words += [0, *own]
    packed = struct.pack(f"{len(words)}q{len(scales)}d", *words, *scales)
    vectors = math.prod(outer) * tiling.rows * (ceil_div(tiling.length, LANES) + 1)
    work = vectors * LANES * (len(operands) + len(expression.instructions) // 2) // 2
    in_runs = vectors >= LEAST_FOR_RUNS and len(expression.instructions) <= MOST_IN_RUNS
    in_runs = in_runs and tiling.chunk >= RUN * LANES and is_long_chain(expression)
    task = functools.partial(fused_task, expression, operands, len(outer), in_runs)
    return Launch(task, packed, tuple(places), math.prod(outer) * tiling.blocks * tiling.chunks, work)


@functools.cache
def fused_task(
    expression: Expression, operands: tuple[Operand, ...], rank: int, in_runs: bool = False
) -> int:
    form = expression, operands, rank, in_runs
    return generated_task("fused", form, lambda task: _Writer(task, *form).write())


@functools.cache
def scalar_task(expression: Expression, dtypes: tuple[str, ...]) -> int:
    """The task for one element, which has no loops. Its packed arguments are the operands' addresses."""

    def write(task: Any) -> None:
        builder = ir.IRBuilder(task.append_basic_block())
        packed, places = builder.inttoptr(task.args[0], WORD.as_pointer()), []
        for k, dtype in enumerate(dtypes):
            start = Value(builder, types.int64, builder.load(builder.gep(packed, [WORD(k)])))
            places.append(_Cursor(Operand(dtype, ADJACENT), [start] * 3))
        inputs, model = places[: expression.inputs], places[0].start
        results = expression(*[x.load_scalar(x.start) for x in inputs], model=model)
        for y, value in zip(places[expression.inputs :], results):
            y.store_one(y.start, value)
        builder.ret(WORD(0))

    return generated_task("scalar", (expression, dtypes), write)


class _Cursor:
    """An operand in the code being written."""

    def __init__(self, operand: Operand, words: list[Value]) -> None:
        self.operand, self.builder = operand, words[0].builder
        self.start, *self.outer, self.row_stride, self.stride = words
        self.dtype = numba_dtype(operand.dtype)
        self.stored = types.uint8 if self.dtype == types.boolean else self.dtype
        self.size = self.stored.bitwidth // 8
        self.wide = types.float64 if isinstance(self.dtype, types.Float) else types.int64
        self.is_summed = operand.sums_rows or operand.spacing == REPEATED
        self.scale: Any = None
        self.sums: Any = None

    def _pointer(self, address: Value, vector: bool) -> Any:
        return self.builder.inttoptr(address.llvm, llvm_type(self.stored, vector).as_pointer())

    def _lanes(self, row: Value, j: Span) -> Any:
        first = self.builder.inttoptr((row + j.start * self.stride).llvm, OBJECT)
        return pointers(first, lane_numbers(j).astype(types.int64) * self.stride)

    def load_scalar(self, address: Value) -> Value:
        element = Value(self.builder, self.stored, self.builder.load(self._pointer(address, False)))
        return element.astype(self.dtype)

    def load(self, row: Value, j: Span, whole: bool) -> Any:
        vector, mask = llvm_type(self.stored, vector=True), mask_of(j).llvm
        if self.operand.spacing == APART:
            return masked_read(self.builder, "gather", vector, self._lanes(row, j), mask)
        pointer = self._pointer(row + j.start * self.size, True)
        if whole:
            return self.builder.load(pointer, align=self.size)
        return masked_read(self.builder, "load", vector, pointer, mask)

    def store_one(self, address: Value, value: Value) -> None:
        self.builder.store(value.astype(self.stored).llvm, self._pointer(address, False))

    def store(self, row: Value, j: Span, value: Value, whole: bool) -> None:
        stored = value.astype(self.stored).llvm
        if self.operand.spacing == APART:
            masked_write(self.builder, "scatter", stored, self._lanes(row, j), mask_of(j).llvm)
        elif whole:
            self.builder.store(stored, self._pointer(row + j.start * self.size, True), align=self.size)
        else:
            store_first(self.builder, stored, self._pointer(row + j.start * self.size, True), j.mask.llvm)

    def sum_at(self, position: Value | None) -> Any:
        """Where the running sum is: one vector, or for column sums the one at this position in the chunk."""
        if self.operand.spacing == REPEATED or position is None:
            return self.sums
        return self.builder.gep(self.sums, [(position // LANES).llvm])

    def total(self, position: Value | None = None) -> Value:
        return Value(self.builder, self.wide, self.builder.load(self.sum_at(position)))

    def clear(self, position: Value | None = None) -> None:
        self.builder.store(llvm_type(self.wide, vector=True)(None), self.sum_at(position))

    def add(self, position: Value, j: Span, value: Value, whole: bool) -> None:
        term = value.astype(self.wide)
        term = term * self.scale if self.operand.scaled else term
        total = self.total(position) + (term if whole else select(mask_of(j), term, 0))
        self.builder.store(total.llvm, self.sum_at(position))


class _Writer:
    """Writes a task whose packed arguments are those of `fused_launch`."""

    def __init__(
        self, task: Any, expression: Expression, operands: tuple[Operand, ...], rank: int, in_runs: bool
    ) -> None:
        self.task, self.expression, self.in_runs = task, expression, in_runs
        self.builder = builder = ir.IRBuilder(task.append_basic_block())
        packed, read = builder.inttoptr(task.args[0], WORD.as_pointer()), iter(range(1 << 30))

        def words(count: int) -> list[Value]:
            return [self.word(builder.load(builder.gep(packed, [WORD(next(read))]))) for _ in range(count)]

        self.tiling: Any = Tiling(*words(len(Tiling._fields)))  # type: ignore[arg-type]
        self.outer = words(rank)
        self.cursors = [_Cursor(operand, words(rank + 3)) for operand in operands]
        self.inputs, self.outputs = self.cursors[: expression.inputs], self.cursors[expression.inputs :]
        for y, scale in zip(self.outputs, words(len(self.outputs))):
            y.scale = scale.view(types.float64)
            if y.is_summed:
                count = 1 if y.operand.spacing == REPEATED else COLUMNS // LANES
                y.sums = builder.alloca(llvm_type(y.wide, vector=True), count)
        self.column_sums = [y for y in self.outputs if y.is_summed and y.operand.spacing != REPEATED]
        self.row_sums = [y for y in self.outputs if y.operand.spacing == REPEATED]

    def word(self, llvm: Any) -> Value:
        return Value(self.builder, types.int64, llvm)

    def loop(self, start: Value, stop: Value, step: int = 1) -> Any:
        return cgutils.for_range_slice(self.builder, start.llvm, stop.llvm, WORD(step))

    def cases(self, j: Span) -> Iterator[bool]:
        """Whether `j` is a whole vector: the caller writes its code once into each branch."""
        with self.builder.if_else(j.full.llvm, likely=True) as branches:
            for branch, whole in zip(branches, (True, False)):
                with branch:
                    yield whole

    def write(self) -> None:
        with self.loop(self.word(self.task.args[1]), self.word(self.task.args[2])) as (item, _):
            rest, coordinates = self.word(item), []
            for length in self.tiling.chunks, self.tiling.blocks, *self.outer[::-1]:
                quotient = rest // length
                coordinates.append(rest - quotient * length)
                rest = quotient
            chunk, block, *outer = coordinates
            planes = {x: sum((i * s for i, s in zip(outer[::-1], x.outer)), x.start) for x in self.cursors}
            self.write_item(planes, block, chunk)
        self.builder.ret(WORD(0))

    def write_item(self, planes: dict[_Cursor, Value], block: Value, chunk: Value) -> None:
        tiling = self.tiling
        left, top = chunk * tiling.chunk, block * tiling.block
        right = smaller(left + tiling.chunk, tiling.length)
        for y in self.column_sums:
            with self.loop(left, right, LANES) as (start, _):
                y.clear(self.word(start) - left)
        for y in self.row_sums:
            y.clear()
        with self.loop(top, smaller(top + tiling.block, tiling.rows)) as (row, _):
            rows = {x: planes[x] + self.word(row) * x.row_stride for x in self.cursors}
            self.write_row(rows, left, right)
            for y in self.row_sums:
                if not y.operand.sums_rows:
                    y.store_one(rows[y] + chunk * y.stride, lane_sum(y.total()))
                    y.clear()
        for y in self.row_sums:
            if y.operand.sums_rows:
                y.store_one(planes[y] + block * y.row_stride + chunk * y.stride, lane_sum(y.total()))
        for y in self.column_sums:
            with self.loop(left, right, LANES) as (start, _):
                j = span(self.word(start), right - self.word(start))
                for whole in self.cases(j):
                    y.store(planes[y] + block * y.row_stride, j, y.total(j.start - left), whole)

    def write_row(self, rows: dict[_Cursor, Value], left: Value, right: Value) -> None:
        """Only the loads and the stores are written twice: for whole vectors, and for a row's last."""
        builder = self.builder
        values = {x: x.load_scalar(rows[x]).broadcast() for x in self.inputs if x.operand.spacing == REPEATED}
        slots = {
            x: cgutils.alloca_once(builder, llvm_type(x.stored, True)) for x in self.inputs if x not in values
        }
        first = self.write_runs(rows, values, left, right) if self.in_runs else left
        with self.loop(first, right, LANES) as (start, _):
            j = span(self.word(start), right - self.word(start))
            for whole in self.cases(j):
                for x, slot in slots.items():
                    builder.store(x.load(rows[x], j, whole), slot)
            values |= {
                x: Value(builder, x.stored, builder.load(at)).astype(x.dtype) for x, at in slots.items()
            }
            results = self.expression(*[values[x] for x in self.inputs], model=left.broadcast())
            for whole in self.cases(j):
                self.write_results(rows, left, j, results, whole)

    def write_runs(self, rows: dict[_Cursor, Value], repeated: Any, left: Value, right: Value) -> Value:
        """The whole runs of vectors at the start of a row. Gives where they end."""

        def read(x: _Cursor, j: Span) -> Value:
            if x in repeated:
                return repeated[x]
            return Value(self.builder, x.stored, x.load(rows[x], j, True)).astype(x.dtype)

        end = left + (right - left) // (RUN * LANES) * (RUN * LANES)
        with self.loop(left, end, RUN * LANES) as (start, _):
            spans = [span(self.word(start) + k * LANES, left.constant(LANES)) for k in range(RUN)]
            run = [[read(x, j) for x in self.inputs] for j in spans]
            for j, results in zip(spans, on_run(self.expression, run, left.broadcast())):
                self.write_results(rows, left, j, results, True)
        return end

    def write_results(
        self, rows: dict[_Cursor, Value], left: Value, j: Span, values: Any, whole: bool
    ) -> None:
        for y, value in zip(self.outputs, values):
            if y.is_summed:
                y.add(j.start - left, j, value, whole)
            else:
                y.store(rows[y], j, value, whole)
