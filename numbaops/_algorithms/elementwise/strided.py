"""Running a `same_shape_kernel` over operands of any strides on the CPU, a tile at a time.

The kernel is called on each row of a tile, where that lies in memory. Only an operand whose elements are
apart along the row passes through scratch. The kernel is known by its address and packed arguments alone, so
one compiled loop serves every op, and gives its bits.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._compiler.system import raise_task_error, run_task
from ..._lang import (
    LANES,
    Array,
    address_of,
    array_at,
    inline,
    lanes,
    scratch,
    strided_at,
    transpose_into,
)
from ..._lang.streaming import SLOW_LAST_LEVEL, end_streaming, stream_store
from ..._runtime.arrays import Shape
from ..._runtime.kernels import kernel
from ..._runtime.shapes import ceil_div

ROWS, COLUMNS = 32, 512  # of a tile
LEAST_COLUMNS = 4 * LANES  # shorter rows cost more in calls than a copy does

_SIZE, _LENGTH = -2, 1
"""Where a packed 1-D array keeps its number of elements, in words from its address."""


class Loops(NamedTuple):
    lengths: Array
    """``(*outer, rows, columns)``."""
    strides: Array
    """Of each operand along those, in bytes. The outputs come last."""
    tiles: int


def loops_for(shape: Shape, strides: Sequence[Shape], size: int) -> Loops | None:
    """Rows run where most operands have adjacent elements of `size` bytes. None if they would be short."""
    axes = [(length, steps) for length, steps in zip(shape, zip(*strides)) if length > 1]
    while pairs := [
        (a, b) for a, b in itertools.permutations(axes, 2) if a[1] == tuple(b[0] * s for s in b[1])
    ]:
        slow, fast = pairs[0]
        axes = [(slow[0] * x[0], x[1]) if x is fast else x for x in axes if x is not slow]
    *outer, rows, columns = [(1, (0,) * len(strides)), *sorted(axes, key=lambda axis: axis[1].count(size))]
    if (
        columns[0] < LEAST_COLUMNS
        or (size in rows[1] and rows[0] < LANES)
        or any(size in x[1] for x in outer)
    ):
        return None
    lengths, steps = zip(*outer, rows, columns)
    tiles = math.prod(lengths[:-2]) * ceil_div(rows[0], ROWS) * ceil_div(columns[0], COLUMNS)
    return Loops(np.array(lengths), np.array(steps).T.copy(), tiles)


@inline
def _write_transposed(tile: Array, corner: int, pitch: int, square: Array, streaming: bool) -> None:
    """Write `tile` transposed at the address `corner`, whose rows are `pitch` bytes apart."""
    rows, columns = tile.shape
    for left in range(0, columns, LANES):
        transpose_into(tile[:, left : left + LANES], square[:, :rows])
        for i in range(min(LANES, columns - left)):
            row = array_at(corner + (left + i) * pitch, rows, tile)
            for j in lanes(rows):
                stream_store(row, j, square[i, j], streaming)


@kernel
def _map_tiles(
    lo: int,
    hi: int,
    loops: Loops,
    task: int,
    packed: Array,
    words: Array,
    starts: Array,
    inputs: int,
    like: Array,
) -> None:
    """`words` says where in `packed` each operand's address goes."""
    (lengths, strides, _), count, size = loops, len(starts), like.itemsize
    arguments, corners = scratch(packed.size, packed), scratch(count, packed)
    tiles, square = scratch((count, ROWS, COLUMNS + LANES), like), scratch((LANES, ROWS), like)
    for j in lanes(packed.size):
        arguments[j] = packed[j]
    for item in range(lo, hi):
        rest, left = divmod(item * COLUMNS, ceil_div(lengths[-1], COLUMNS) * COLUMNS)
        plane, top = divmod(rest * ROWS, ceil_div(lengths[-2], ROWS) * ROWS)
        rows, columns = min(ROWS, lengths[-2] - top), min(COLUMNS, lengths[-1] - left)
        for k in range(count):
            corners[k], rest = starts[k] + top * strides[k, -2] + left * strides[k, -1], plane
            for axis in range(len(lengths) - 3, -1, -1):
                rest, corners[k] = rest // lengths[axis], corners[k] + rest % lengths[axis] * strides[k, axis]
            arguments[words[k] + _SIZE] = arguments[words[k] + _LENGTH] = columns
            if k < inputs and strides[k, -2] == size != strides[k, -1] != 0:
                source = strided_at(corners[k], (columns, rows), (strides[k, -1], size), like)
                transpose_into(source, tiles[k, :rows, :columns])
        for i in range(rows):
            for k in range(count):
                (down, across), row = strides[k, -2:], tiles[k, i]
                if k < inputs and across != size and (down != size or across == 0):
                    apart, row = strided_at(corners[k] + i * down, (columns,), (across,), like), tiles[k, 0]
                    for j in lanes(columns):
                        row[j] = apart[j]
                arguments[words[k]] = corners[k] + i * down if across == size else address_of(row)
            raise_task_error(run_task(task, address_of(arguments), 0, ceil_div(columns, LANES)))
        for k in range(inputs, count):
            if strides[k, -1] != size:
                streaming = SLOW_LAST_LEVEL and (corners[k] | strides[k, -1]) % (LANES * size) == 0
                _write_transposed(tiles[k, :rows, :columns], corners[k], strides[k, -1], square, streaming)
    end_streaming()


def map_strided(
    loops: Loops, task: int, packed: Array, words: Array, inputs: Sequence[Array], outputs: Sequence[Array]
) -> None:
    starts = np.array([x.ctypes.data for x in (*inputs, *outputs)])  # type: ignore[union-attr]
    cost, like = 4 * outputs[0].size // loops.tiles, outputs[0].ravel()
    _map_tiles.over(loops.tiles, cost, loops, task, packed, words, starts, len(inputs), like)
