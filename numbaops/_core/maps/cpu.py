"""Elementwise maps on the CPU."""

from typing import Any

from ..jit.formula import Formula, Number, formula
from ..jit.inline import inline
from ..jit.kernel import kernel
from ..jit.signatures import Array, Flat
from ..jit.spans import Span, lanes, live
from ..jit.static import specialized
from ..jit.vectors import lane_sum, spread
from ..shapes import ceil_div, product
from .layout import Layout, positions, tupled
from .tuples import each

CHUNK = 1024  # short enough for a plain sum, at 64 terms a lane


@inline
def _load(x: Array, j: Span) -> Number:
    return x[j]


@inline
def _store(y: Array, value: Number, j: Span) -> None:
    y[j] = value


@specialized
def same_shape_kernel(function: Formula) -> Any:
    apply = tupled(function)

    @kernel
    def map_same_shape(
        lo: int, hi: int, inputs: tuple[Flat, ...], parameters: Any, outputs: tuple[Flat, ...]
    ) -> None:
        for j in lanes(lo, hi):
            each(_store, (outputs, apply(each(_load, (inputs,), j), parameters)), j)

    return map_same_shape


@inline
def map_same_shape(function: Formula, size: int, inputs: Any, parameters: Any, outputs: Any) -> None:
    same_shape_kernel(function).over(size, 2, inputs, parameters, outputs)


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
def _write(y: Array | None, mask: int, total: Number, value: Number, start: int, j: Any) -> Number:
    if y is None:
        return None
    if mask & 1:
        y[j + start] = value
        return total
    return total + live(j, value, 0.0)


@inline
def _write_total(y: Array | None, mask: int, total: Number, item: int) -> None:
    if y is not None and not mask & 1:
        y[item] = lane_sum(total)


@specialized
def _broadcast_kernel(function: Formula) -> Any:
    apply = tupled(function)

    @kernel
    def map_broadcast(
        lo: int, hi: int, layout: Layout, inputs: tuple[Flat, ...], parameters: Any, outputs: tuple[Flat, ...]
    ) -> None:
        length, rows, chunks = layout.lengths[0], layout.lengths[1], partial_sums(layout.lengths[0])
        plane, row, chunk = lo // (rows * chunks), lo // chunks % rows, lo % chunks
        starts = positions(layout.lengths, layout.inputs, plane * rows * length)
        for item in range(lo, hi):
            totals = each(_zero, (outputs,))
            for j in lanes(chunk * CHUNK, min(chunk * CHUNK + CHUNK, length)):
                values = apply(each(_read, (inputs, starts, layout.inputs), row, length, j), parameters)
                totals = each(
                    _write, (outputs, layout.outputs, totals, values), (plane * rows + row) * length, j
                )
            each(_write_total, (outputs, layout.outputs, totals), item)
            chunk += 1
            if chunk == chunks:
                row, chunk = row + 1, 0
                if row == rows:
                    plane, row = plane + 1, 0
                    starts = positions(layout.lengths, layout.inputs, plane * rows * length)

    return map_broadcast


@inline
def partial_sums(length: int) -> int:
    """How many values `map_broadcast` leaves of an innermost axis that an output is summed over."""
    return ceil_div(length, CHUNK)


@inline
def map_broadcast(function: Formula, layout: Layout, inputs: Any, parameters: Any, outputs: Any) -> None:
    length = layout.lengths[0]
    items = product(layout.lengths, 1, len(layout.lengths)) * partial_sums(length)
    _broadcast_kernel(function).over(items, 2 * min(length, CHUNK) + 32, layout, inputs, parameters, outputs)
