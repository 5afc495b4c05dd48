"""Scans on a GPU: a thread for each chunk of a line. Each starts from a scan of the chunks' totals."""

import functools
from typing import Any

import numpy as np

from ..._lang import Number, formula
from ..._runtime.arrays import Shape, empty
from ..._runtime.cuda import cuda, grid_range, launch_flat, unravel
from ..._runtime.shapes import ceil_div
from ..reduce.planes import Planes, read_state, write_state
from ..reduce.reducer import State
from .scanner import Scanner

FLOAT64_REASONS = {"scan_chunks": "a wide scanner's rounding errors would pile up along a line"}

CHUNK = 32
AMPLE_LINES = 1 << 15
"""So many keep a GPU busy with a thread each, in one pass."""


@functools.cache
def _kernel(scanner: Scanner) -> Any:
    (working, blank), (_, lift, merge, finish, settle, reverse, _) = scanner.formulas(), scanner

    @cuda.jit
    def scan_chunks(
        lines: Shape, chunk: int, final: bool, inputs: Planes, totals: Planes, outputs: Planes
    ) -> None:
        outer, length, inner = lines
        chunks = (length + chunk - 1) // chunk
        for item in grid_range(outer * chunks * inner):
            o, part, i = unravel(item, chunks, inner)
            before = blank(inputs)
            if final and part:
                before = read_state(totals, item)
            for k in range(part * chunk, min((part + 1) * chunk, length)):
                place = (o * length + (length - 1 - k if reverse else k)) * inner + i
                values = working(read_state(inputs, place))
                after = merge(before, lift(*values))
                if final:
                    write_state(outputs, place, finish(before, after, *values))
                before = settle(after)
            if not final:
                write_state(totals, item, before)

    return scan_chunks


@formula
def _as_state(*numbers: Number) -> State:
    return numbers


@formula
def _earlier(before: State, *_: Any) -> State:
    return before


def scan(scanner: Scanner, lines: Shape, inputs: Planes, outputs: Planes) -> None:
    outer, length, inner = lines
    chunk = max(length, 1) if outer * inner >= AMPLE_LINES and inner > 1 else CHUNK
    chunks, dtype = ceil_div(length, chunk), np.float64 if scanner.wide else None
    items = outer * chunks * inner
    totals = tuple(empty((items * (chunks > 1),), inputs[0], dtype) for _ in scanner.identity)
    inputs, outputs = (tuple(plane.ravel() for plane in planes) for planes in (inputs, outputs))
    if chunks > 1:
        launch_flat(_kernel(scanner), items, lines, chunk, False, inputs, totals, outputs)
        of_totals = scanner._replace(lift=_as_state, finish=_earlier, reverse=False)
        scan(of_totals, (outer, chunks, inner), totals, totals)
    launch_flat(_kernel(scanner), items, lines, chunk, True, inputs, totals, outputs)
