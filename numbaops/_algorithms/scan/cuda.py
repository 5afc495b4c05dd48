"""Scans on a GPU: a thread for each chunk of a line. A first launch finds the state of each chunk."""

import functools
import math
from typing import Any

import numpy as np

from ..._runtime.arrays import Shape, empty
from ..._runtime.cuda import cuda, grid_range, launch_flat, unravel
from ..._runtime.shapes import ceil_div
from ..reduce.planes import Planes, read_state, write_state
from .scanner import Scanner

FLOAT64_REASONS = {"scan_chunks": "a wide scanner's rounding errors would pile up along a line"}

LEAST_CHUNK = 32


@functools.cache
def _kernel(scanner: Scanner) -> Any:
    (working, blank), (_, lift, merge, finish, settle, reverse, _) = scanner.formulas(), scanner

    @cuda.jit
    def scan_chunks(
        lines: Shape, chunk: int, final: bool, inputs: Planes, totals: Planes, outputs: Planes
    ) -> None:
        _, length, inner = lines
        for item in grid_range(totals[0].size):
            o, part, i = unravel(item, (length + chunk - 1) // chunk, inner)
            before = blank(inputs)
            for earlier in range(item - part * inner if final else item, item, inner):
                before = settle(merge(before, read_state(totals, earlier)))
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


def scan(scanner: Scanner, lines: Shape, inputs: Planes, outputs: Planes) -> None:
    outer, length, inner = lines
    chunk = max(LEAST_CHUNK, math.isqrt(length))  # a thread merges as many chunks as elements
    items, dtype = outer * ceil_div(length, chunk) * inner, np.float64 if scanner.wide else None
    totals = tuple(empty((items,), inputs[0], dtype) for _ in scanner.identity)
    inputs, outputs = (tuple(plane.ravel() for plane in planes) for planes in (inputs, outputs))
    for final in (False, True) if length > chunk else (True,):
        launch_flat(_kernel(scanner), items, lines, chunk, final, inputs, totals, outputs)
