"""Packing operands and multiplying one block, for kernels that write a product's outer loops themselves.

The right operand is held as *panels*, ``(count, depth, panel_width)``: strips of columns that a
tile reads front to back. The left operand is read in place, one element at a time.
"""

from typing import Any

import numpy as np
from llvmlite import binding
from numba import types

from ..._compiler.extend import Resolved, primitive
from ..._compiler.host import LEVEL2_BYTES
from ..._compiler.system import symbol_address
from ..._lang import (
    CACHE_LINE,
    LANES,
    REGISTER_BYTES,
    Array,
    Strided,
    address_of,
    array_at,
    compiled,
    in_half_precision,
    inline,
    lanes,
    prefetch,
    span,
    strided_at,
    transpose_into,
    transpose_square,
)
from ..._runtime.shapes import ceil_div
from .tile import PANEL_BYTES, TILE_ROWS, Cursor, multiply_tile

BLOCK_BYTES = min(max(LEVEL2_BYTES // 4, 1 << 17), 1 << 19)
"""Panels up to this size stay in the second-level cache while every row passes over them."""

LOOKAHEAD = 16  # rows between a prefetch and its use, when packing

_zeros = np.zeros(PANEL_BYTES, np.uint8)
binding.add_symbol("numbaops.zeros", _zeros.ctypes.data)


@primitive
def item_bytes(like: Any) -> Resolved:
    """``like.itemsize``, as a constant."""
    return types.intp, lambda context, *_: context.get_constant(types.intp, like.dtype.bitwidth // 8)


@inline
def panel_width(like: Array) -> int:
    """The columns in a panel: 64 float32 with AVX-512, and as few as 8 float64 elsewhere."""
    return PANEL_BYTES // max(4, item_bytes(like))  # half precision is multiplied as float32


@inline
def window(x: Strided, top: int, rows: int, left: int, columns: int) -> Strided:
    """``x[top : top + rows, left : left + columns]`` for bounds that are in range, at less cost."""
    return strided_at(address_of(x) + top * x.strides[0] + left * x.strides[1], (rows, columns), x.strides, x)


@compiled
def pack_panels(b: Strided, panels: Array) -> None:
    """Copy the matrix `b` into `panels`, with zeros up to the end of the last register."""
    (depth, columns), width = b.shape, panel_width(b)
    if b.strides[0] == item_bytes(b) and b.strides[1] != item_bytes(b):
        for column in range(0, columns, min(LANES, width)):
            source = window(b, 0, depth, column, min(width, columns - column)).T
            for p in range(0, depth, LANES):
                transpose_square(source, 0, p, panels[column // width], p, column % width)
        return
    for first in range(0, depth, 8):  # a few rows at a time: long runs to read, and to write
        for panel in range(ceil_div(columns, width)):
            left = columns - panel * width
            for p in range(first, min(first + 8, depth)):
                for j in lanes(width):
                    prefetch(
                        address_of(b)
                        + (p + LOOKAHEAD) * b.strides[0]
                        + (panel * width + j.start) * b.strides[1]
                    )
                    panels[panel, p, j] = b[p, span(panel * width + j.start, left - j.start)]


@compiled
def copy_matrix(source: Strided, target: Strided) -> None:
    """``target[...] = source``, converting the dtype. `target` has contiguous rows."""
    rows, columns = source.shape
    if source.strides[0] == item_bytes(source) != source.strides[1] and not in_half_precision(target):
        transpose_into(source.T, target)
        return
    for i in range(rows):
        for j in lanes(columns):
            target[i, j] = source[i, j]


@inline
def reads_in_place(b: Strided) -> bool:
    """Whether a tile can read the matrix `b` without packing."""
    is_whole = b.strides[1] == item_bytes(b) and b.shape[1] * item_bytes(b) % REGISTER_BYTES == 0
    return is_whole and not in_half_precision(b)


@inline
def as_panels(b: Strided) -> Strided:
    """A matrix that `reads_in_place`, viewed as panels."""
    shape = ceil_div(b.shape[1], panel_width(b)), b.shape[0], panel_width(b)
    return strided_at(address_of(b), shape, (PANEL_BYTES, b.strides[0], b.strides[1]), b)


@compiled
def multiply_tiles(
    c: Strided,
    depth: int,
    a: Cursor,
    next_tile: int,
    b: Cursor,
    addend: Cursor,
    alpha: float,
    beta: float,
) -> None:
    """``c = alpha * a @ b + beta * addend``, tile by tile.

    `next_tile` is the bytes between tiles of `a`. ``b.row`` and ``addend.step`` are those between panels.
    """
    (rows, columns), width = c.shape, panel_width(c)
    # With a few rows and one panel, it is `b` that streams from memory, and more of it follows.
    streams_b = rows <= 4 * TILE_ROWS and columns <= width and b.step == PANEL_BYTES
    for i in range(0, rows, TILE_ROWS):
        tile = Cursor(a.address + i // TILE_ROWS * next_tile, a.row, a.step)
        ahead = Cursor(tile.address + next_tile, a.row, a.step)
        if streams_b:
            ahead = Cursor(
                b.address + depth * (PANEL_BYTES + i // TILE_ROWS * PANEL_BYTES // 4), 0, PANEL_BYTES // 4
            )
        for panel in range(ceil_div(columns, width)):
            multiply_tile(
                c,
                min(TILE_ROWS, rows - i),
                min(width, columns - panel * width),
                depth,
                tile,
                Cursor(b.address + panel * b.row, 0, b.step),
                Cursor(address_of(c) + i * c.strides[0] + panel * PANEL_BYTES, c.strides[0], 0),
                Cursor(addend.address + i * addend.row + panel * addend.step, addend.row, 0),
                zeros_walk(),
                ahead,
                alpha,
                beta,
            )


@inline
def zeros_walk() -> Cursor:
    """A `Cursor` that reads zeros, to pass to `multiply_tile` as an absent `addend` or `start`."""
    return Cursor(symbol_address("numbaops.zeros"), 0, 0)


@inline
def multiply_panels(a: Strided, panels: Strided, c: Strided, addend: Strided = None) -> None:
    """``c = a @ panels + addend``, on this thread.

    `a` has any strides, and a depth of at least 1. `c` and `addend`, which may be `c` itself, have
    contiguous rows.
    """
    rows = Cursor(address_of(a), a.strides[0], a.strides[1])
    columns = Cursor(address_of(panels), panels.strides[0], panels.strides[1])
    earlier = zeros_walk() if addend is None else Cursor(address_of(addend), addend.strides[0], PANEL_BYTES)
    multiply_tiles(c, a.shape[1], rows, TILE_ROWS * rows.row, columns, earlier, 1.0, 1.0)


@inline
def packed_rows_size(rows: int, depth: int) -> int:
    """The elements of scratch that `pack_rows` needs."""
    return ceil_div(rows, TILE_ROWS) * (depth * TILE_ROWS + LANES)


@inline
def pack_rows(a: Strided, buffer: Array) -> Strided:
    """Copy a column-major left operand into `buffer`, as ``(tiles, TILE_ROWS, depth)``.

    Without packing, a tile of such a matrix would use only six elements of every cache line that it loads.
    """
    (rows, depth), size = a.shape, item_bytes(a)
    tiles, tile_size = ceil_div(rows, TILE_ROWS), depth * TILE_ROWS + LANES
    for first in range(0, depth, 8):  # a few columns at a time: long runs to read, and to write
        for p in range(first + 8, first + 16):  # a column is too short for the hardware to follow
            for line in range(0, rows * size + CACHE_LINE, CACHE_LINE):
                prefetch(address_of(a) + p * a.strides[1] + line)
        for tile in range(tiles):
            j = span(tile * TILE_ROWS, rows - tile * TILE_ROWS)
            for p in range(first, min(first + 8, depth)):  # each store overruns into the next one's place
                column = array_at(address_of(a) + p * a.strides[1], rows, a)
                buffer[span(tile * tile_size + p * TILE_ROWS, LANES)] = column[j]
    return strided_at(
        address_of(buffer), (tiles, TILE_ROWS, depth), (tile_size * size, size, TILE_ROWS * size), a
    )
