"""Elementwise maps on the CPU."""

import functools
from typing import Any, NamedTuple

from ..._compiler.tuples import each
from ..._lang import (
    LANES,
    Array,
    Flat,
    Formula,
    Number,
    Span,
    broadcast,
    either,
    formula,
    inline,
    lane_sum,
    lanes,
    like,
    load_vectors,
    masked,
    span,
    specialized,
)
from ..._lang.expressions import RUN, is_long_chain, on_run
from ..._lang.streaming import SLOW_LAST_LEVEL, end_streaming, hinders_streaming, stream_store, streams
from ..._runtime.arrays import Shape
from ..._runtime.kernels import kernel
from ..._runtime.shapes import ceil_div, product
from . import narrow, small_planes
from .layout import ALONG_BOTH, ALONG_ROW, BroadcastLayout, positions, tupled

# Both are short enough for a plain sum: at most 64 terms meet in a lane.
CHUNK, ROWS = 64 * LANES, 32

WIDE, NARROW, SMALL_PLANES = range(3)


class Place(NamedTuple):
    """Where a row starts in an output that keeps every row, and in one that keeps a sum per block."""

    row: int
    block: int
    opens_block: bool


@inline
def _load(x: Array, j: Span) -> Number:
    return x[j]


@inline
def _store(y: Array, value: Number, streaming: bool, j: Span) -> None:
    stream_store(y, j, value, streaming)


@inline
def _load_run(x: Array, j: Span) -> tuple[Number, ...]:
    return load_vectors(x, j, LANES, RUN)


@inline
def _store_run(y: Array, values: tuple[Number, ...], streaming: bool, j: Any) -> None:
    for k in range(RUN):
        stream_store(y, j + k * LANES, values[k], streaming)


def _on_runs(function: Formula) -> Any:
    """`tupled` for a run of vectors in each input and output, or None if runs would be no faster."""
    expression = getattr(function, "expression", None)
    if expression is None or not is_long_chain(expression):
        return None

    @formula
    def apply(runs: tuple[Any, ...], parameters: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(zip(*on_run(expression, [(*values, *parameters) for values in zip(*runs)])))

    return apply


@formula
def _any(flags: tuple[Number, ...]) -> Number:
    return functools.reduce(either, flags)


@inline
def _is_as_large(x: Array | None, y: Array) -> bool:
    return False if x is None else x.size == y.size


@inline
def _streams(y: Array | None, inputs: Any, pitch: int) -> bool:
    """For rows that start `pitch` apart. Without an input as large, `y` has the caches to itself."""
    if y is None:
        return False
    suits = streams(y) and pitch % LANES == 0 and (SLOW_LAST_LEVEL or _any(each(_is_as_large, (inputs,), y)))
    return suits and not _any(each(hinders_streaming, (inputs,), y))


@specialized
def same_shape_kernel(function: Formula) -> Any:
    apply, apply_to_runs = tupled(function), _on_runs(function)
    has_runs = apply_to_runs is not None

    @kernel
    def map_same_shape(
        lo: int, hi: int, inputs: tuple[Flat, ...], parameters: Any, outputs: tuple[Flat, ...]
    ) -> None:
        """An item is a vector."""
        streaming = each(_streams, (outputs,), inputs, LANES)
        start, stop = lo * LANES, min(hi * LANES, inputs[0].size)
        if has_runs:
            while start + RUN * LANES <= stop:
                j, start = span(start, LANES), start + RUN * LANES
                runs = apply_to_runs(each(_load_run, (inputs,), j), parameters)
                each(_store_run, (outputs, runs, streaming), j)
        for j in lanes(start, stop):
            each(_store, (outputs, apply(each(_load, (inputs,), j), parameters), streaming), j)
        end_streaming()

    return map_same_shape


@inline
def map_same_shape(function: Formula, size: int, inputs: Any, parameters: Any, outputs: Any) -> None:
    same_shape_kernel(function).over((size + LANES - 1) // LANES, 2 * LANES, inputs, parameters, outputs)


@inline
def _read(x: Array | None, start: int, mask: int, row: int, length: int, j: Any) -> Number:
    """From a row of the two innermost axes, where the plane begins at `start`."""
    if x is None:
        return None
    row *= mask >> 1 & 1
    return x[j + (start + row * length)] if mask & 1 else broadcast(x[start + row])


@formula
def _repeated(x: Number) -> tuple[Number, ...]:
    return (broadcast(x),) * RUN


@inline
def _read_run(x: Array, start: int, mask: int, row: int, length: int, j: Any) -> tuple[Number, ...]:
    row *= mask >> 1 & 1
    return _load_run(x, j + (start + row * length)) if mask & 1 else _repeated(x[start + row])


@inline
def _zero(y: Array | None) -> Number:
    return None if y is None else broadcast(like(0, y))


@inline
def _repeats_down(mask: int) -> bool:
    """Whether an array runs along the innermost axis but not the next, so that an output sums its columns."""
    return mask & ALONG_BOTH == ALONG_ROW


@inline
def _write(
    y: Array | None, mask: int, streaming: bool, total: Number, value: Number, place: Place, j: Any
) -> Number:
    if y is None:
        return None
    if not mask & 1:
        return total + masked(j, value, 0.0)
    if _repeats_down(mask):
        y[j + place.block] = value if place.opens_block else value + y[j + place.block]
    else:
        stream_store(y, j + place.row, value, streaming)
    return total


@inline
def _write_run(
    y: Array | None, mask: int, streaming: bool, total: Number, values: Any, place: Place, j: Any
) -> Number:
    if y is None:
        return None
    if mask & ALONG_BOTH == ALONG_BOTH:
        _store_run(y, values, streaming, j + place.row)
        return total
    for k in range(RUN):
        total = _write(y, mask, streaming, total, values[k], place, j + k * LANES)
    return total


@inline
def _write_total(y: Array | None, mask: int, total: Number, index: int) -> None:
    if y is not None and not mask & 1:
        y[index] = lane_sum(total)


@specialized
def _broadcast_kernel(function: Formula) -> Any:
    apply, apply_to_runs = tupled(function), _on_runs(function)
    has_runs = apply_to_runs is not None

    @kernel
    def map_broadcast(
        lo: int,
        hi: int,
        layout: BroadcastLayout,
        inputs: tuple[Flat, ...],
        parameters: Any,
        outputs: tuple[Flat, ...],
    ) -> None:
        """An item is a chunk of each row in a block of rows, or as many chunks in the order of memory."""
        length, rows = layout.lengths[:2]
        blocks, chunks = ceil_div(rows, ROWS), ceil_div(length, CHUNK)
        streaming = each(_streams, (outputs,), inputs, length)
        downwards = chunks == 1 or _any(each(_repeats_down, (layout.inputs + layout.outputs,)))
        block, part = divmod(lo, chunks)
        plane, top, starts = 0, 0, layout.inputs
        for item in range(lo, hi):
            if item == lo or part == 0:  # the chunks of a long row share these divisions
                plane, top = block // blocks, block % blocks * ROWS
                starts = positions(layout.lengths, layout.inputs, plane * rows * length)
            count = min(ROWS, rows - top)
            row, chunk = (top, part) if downwards else divmod(top * chunks + part * count, chunks)
            for _ in range(count):
                place, totals = (
                    Place((plane * rows + row) * length, block * length, row == top),
                    each(_zero, (outputs,)),
                )
                start, stop = chunk * CHUNK, min(chunk * CHUNK + CHUNK, length)
                if has_runs:
                    while start + RUN * LANES <= stop:
                        j, start = span(start, LANES), start + RUN * LANES
                        read = each(_read_run, (inputs, starts, layout.inputs), row, length, j)
                        runs = apply_to_runs(read, parameters)
                        totals = each(
                            _write_run, (outputs, layout.outputs, streaming, totals, runs), place, j
                        )
                for j in lanes(start, stop):
                    values = apply(each(_read, (inputs, starts, layout.inputs), row, length, j), parameters)
                    totals = each(_write, (outputs, layout.outputs, streaming, totals, values), place, j)
                each(_write_total, (outputs, layout.outputs, totals), (plane * rows + row) * chunks + chunk)
                if downwards:
                    row += 1
                else:
                    row, chunk = (row + 1, 0) if chunk + 1 == chunks else (row, chunk + 1)
            block, part = (block + 1, 0) if part + 1 == chunks else (block, part + 1)
        end_streaming()

    return map_broadcast


@inline
def for_summing(layout: BroadcastLayout) -> BroadcastLayout:
    return layout


@inline
def plane_size(mask: int, length: int, rows: int) -> int:
    """How many values `map_broadcast` leaves of the two innermost axes, in an output with this `mask`."""
    if narrow.suits(length, rows):
        return narrow.plane_size(mask, length, rows)
    if _repeats_down(mask):
        return length * ceil_div(rows, ROWS)
    return rows * (length if mask & 1 else ceil_div(length, CHUNK))


@inline
def map_broadcast(
    function: Formula, layout: BroadcastLayout, inputs: Any, parameters: Any, outputs: Any
) -> None:
    path, items, cost = _work(layout.lengths)
    if path == NARROW:
        _narrow_kernel(function).over(items, cost, layout, inputs, parameters, outputs)
    elif path == SMALL_PLANES:
        _small_planes_kernel(function).over(items, cost, layout, inputs, parameters, outputs)
    else:
        _broadcast_kernel(function).over(items, cost, layout, inputs, parameters, outputs)


@specialized
def _narrow_kernel(function: Formula) -> Any:
    return narrow.kernel_around(same_shape_kernel(function))


@specialized
def _small_planes_kernel(function: Formula) -> Any:
    return small_planes.kernel_around(same_shape_kernel(function))


@inline(memoize=True)
def _work(lengths: Shape) -> tuple[int, int, int]:
    """The path, its items, and the cost of each."""
    (length, rows), planes = lengths[:2], product(lengths, 2, len(lengths))
    if narrow.suits(length, rows):
        step = narrow.block_rows(length)
        return NARROW, planes * ceil_div(rows, step), min(rows, step) * (2 * length + 8)
    if small_planes.suits(lengths):
        step = small_planes.PLANES
        return SMALL_PLANES, planes // lengths[2] * ceil_div(lengths[2], step), 8 * step * rows * length
    items = planes * ceil_div(rows, ROWS) * ceil_div(length, CHUNK)
    return WIDE, items, min(rows, ROWS) * (2 * min(length, CHUNK) + 32)
