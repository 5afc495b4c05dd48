"""Elementwise maps on the CPU."""

from typing import Any, NamedTuple

from ..arrays import Shape
from ..host import LANES
from ..jit.formula import Formula, Number, formula
from ..jit.inline import inline
from ..jit.kernel import kernel
from ..jit.signatures import Array, Flat
from ..jit.spans import Span, lanes, live
from ..jit.static import specialized
from ..jit.streaming import end_streaming, stream, streams
from ..jit.system import address_of
from ..jit.vectors import lane_sum, spread
from ..shapes import ceil_div, geometry, product
from .layout import Layout, positions, tupled
from .tuples import each

# Both are short enough for a plain sum: at most 64 terms meet in a lane.
CHUNK, ROWS = 64 * LANES, 32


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
    stream(y, j, value, streaming)


@inline
def _streams(y: Array | None, x: Array) -> bool:
    """An update in place has just read the line that it writes."""
    return False if y is None else streams(y) and address_of(y) != address_of(x)


@specialized
def same_shape_kernel(function: Formula) -> Any:
    apply = tupled(function)

    @kernel
    def map_same_shape(
        lo: int, hi: int, inputs: tuple[Flat, ...], parameters: Any, outputs: tuple[Flat, ...]
    ) -> None:
        """An item is a vector."""
        streaming = each(_streams, (outputs,), inputs[0])
        for j in lanes(lo * LANES, min(hi * LANES, inputs[0].size)):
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
    return x[j + (start + row * length)] if mask & 1 else spread(x[start + row])


@inline
def _zero(y: Array | None) -> Number:
    return None if y is None else spread(_zero_like(y))


@formula
def _zero_like(y: Number) -> Number:
    return y


@inline
def _sums_columns(mask: int) -> bool:
    """Whether an output runs along the innermost axis, and is summed over the next."""
    return mask & 3 == 1


@inline
def _write(y: Array | None, mask: int, total: Number, value: Number, place: Place, j: Any) -> Number:
    if y is None:
        return None
    if not mask & 1:
        return total + live(j, value, 0.0)
    if _sums_columns(mask):
        y[j + place.block] = value if place.opens_block else value + y[j + place.block]
    else:
        y[j + place.row] = value
    return total


@inline
def _write_total(y: Array | None, mask: int, total: Number, index: int) -> None:
    if y is not None and not mask & 1:
        y[index] = lane_sum(total)


@specialized
def _broadcast_kernel(function: Formula) -> Any:
    apply = tupled(function)

    @kernel
    def map_broadcast(
        lo: int, hi: int, layout: Layout, inputs: tuple[Flat, ...], parameters: Any, outputs: tuple[Flat, ...]
    ) -> None:
        """An item is a chunk of each row in a block of rows."""
        length, rows = layout.lengths[:2]
        blocks, chunks = ceil_div(rows, ROWS), ceil_div(length, CHUNK)
        for item in range(lo, hi):
            block, chunk = divmod(item, chunks)
            plane, top = block // blocks, block % blocks * ROWS
            starts = positions(layout.lengths, layout.inputs, plane * rows * length)
            for row in range(top, min(top + ROWS, rows)):
                place, totals = (
                    Place((plane * rows + row) * length, block * length, row == top),
                    each(_zero, (outputs,)),
                )
                for j in lanes(chunk * CHUNK, min(chunk * CHUNK + CHUNK, length)):
                    values = apply(each(_read, (inputs, starts, layout.inputs), row, length, j), parameters)
                    totals = each(_write, (outputs, layout.outputs, totals, values), place, j)
                each(_write_total, (outputs, layout.outputs, totals), (plane * rows + row) * chunks + chunk)

    return map_broadcast


@inline
def plane_size(mask: int, length: int, rows: int) -> int:
    """How many values `map_broadcast` leaves of the two innermost axes, in an output with this `mask`."""
    if _sums_columns(mask):
        return length * ceil_div(rows, ROWS)
    return rows * (length if mask & 1 else ceil_div(length, CHUNK))


@inline
def map_broadcast(function: Formula, layout: Layout, inputs: Any, parameters: Any, outputs: Any) -> None:
    items, cost = _work(layout.lengths)
    _broadcast_kernel(function).over(items, cost, layout, inputs, parameters, outputs)


@geometry
def _work(lengths: Shape) -> tuple[int, int]:
    items = product(lengths, 2, len(lengths)) * ceil_div(lengths[1], ROWS) * ceil_div(lengths[0], CHUNK)
    return items, min(lengths[1], ROWS) * (2 * min(lengths[0], CHUNK) + 32)
