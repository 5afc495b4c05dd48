"""Scans on the CPU: a tree within each vector of a row, or one column in each lane."""

from typing import Any

from ..._lang import (
    LANES,
    Flat,
    Span,
    formula,
    inline,
    mask_of,
    select,
    shuffle,
    span,
    specialized,
)
from ..._runtime.arrays import Shape
from ..._runtime.kernels import kernel
from ..._runtime.shapes import ceil_div
from ..reduce.planes import Planes, prefetch_span, read_state, write_state
from ..reduce.reducer import State, in_each_lane
from .scanner import Scanner

ROWS_AHEAD = 8  # the processor does not prefetch down a column


def _delayed(state: State, filler: State, distance: int) -> State:
    """The lanes moved up by `distance`, with those of `filler` in the gap."""
    order = [i - distance if 0 <= i - distance < LANES else LANES + i for i in range(LANES)]
    return tuple(shuffle(vector, other, order) for vector, other in zip(state, filler))


@specialized
def _rows(scanner: Scanner) -> Any:
    (working, blank), (_, lift, merge, finish, settle, reverse, _) = scanner.formulas(), scanner

    @formula
    def advance(carry: State, j: Span, inputs: State) -> tuple[State, State]:
        """The state after this span in every lane, and the span's outputs."""
        inputs, nothing = working(inputs), blank(inputs)
        direction, last = (-1, 0) if reverse else (1, LANES - 1)
        state = tuple(select(mask_of(j), *pair) for pair in zip(lift(*inputs), nothing))
        for level in range(LANES.bit_length() - 1):
            state = merge(_delayed(state, nothing, direction << level), state)
        after = merge(carry, state)
        outputs = finish(_delayed(after, carry, direction), after, *inputs)
        return settle(tuple(shuffle(vector, vector, [last] * LANES) for vector in after)), outputs

    @kernel
    def rows(lo: int, hi: int, length: int, inputs: Flat, outputs: Flat) -> None:
        spans = ceil_div(length, LANES)
        for row in range(lo, hi):
            carry = in_each_lane(blank(inputs))
            for k in range(spans):
                start = (spans - 1 - k if reverse else k) * LANES
                j = span(row * length + start, length - start)
                carry, results = advance(carry, j, read_state(inputs, j))
                write_state(outputs, j, results)

    return rows


@specialized
def _columns(scanner: Scanner) -> Any:
    (working, blank), (_, lift, merge, finish, settle, reverse, _) = scanner.formulas(), scanner

    @kernel
    def columns(lo: int, hi: int, length: int, inner: int, inputs: Flat, outputs: Flat) -> None:
        stride = -inner if reverse else inner
        for item in range(lo, hi):
            outer, part = divmod(item, ceil_div(inner, LANES))
            first = (outer * length + (length - 1 if reverse else 0)) * inner + part * LANES
            before = in_each_lane(blank(inputs))
            for k in range(length):
                j = span(first + k * stride, inner - part * LANES)
                prefetch_span(inputs, j.start + ROWS_AHEAD * stride)
                values = working(read_state(inputs, j))
                after = merge(before, lift(*values))
                write_state(outputs, j, finish(before, after, *values))
                before = settle(after)

    return columns


@inline
def scan(scanner: Scanner, lines: Shape, inputs: Planes, outputs: Planes) -> None:
    outer, length, inner = lines
    if inner == 1:
        _rows(scanner).over(outer, 16 * (length + LANES), length, inputs, outputs)
    else:
        items = outer * ceil_div(inner, LANES)
        _columns(scanner).over(items, 8 * LANES * length, length, inner, inputs, outputs)
