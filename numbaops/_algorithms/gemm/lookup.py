"""A matrix product that addresses its operands through tables of offsets, in place of strides."""

from ..._lang import Array, Strided, address_of, compiled
from .panels import item_bytes, panel_width, zeros_walk
from .tile import TILE_ROWS, Cursor, Lookup, multiply_tile


@compiled
def multiply_by_lookup(
    a: Array, rows: Array, a_steps: Array, b: Array, b_steps: Array, c: Strided, row_bias: Array, adds: bool
) -> None:
    """``c[i, j] = row_bias[i] + Σ a[rows[i] + a_steps[p]] * b[b_steps[p] + j]``, on this thread.

    With `adds`, this is added to `c`. `a` and `b` are 1-D, and `b` is read in whole registers.
    `row_bias` may be empty. `a_steps` sets the depth, which is at least 1.
    """
    (height, columns), width, size = c.shape, panel_width(c), item_bytes(c)
    zeros = zeros_walk()
    spacing = rows[1] - rows[0] if height > 1 else 0  # a guess at the rows that come next
    for i in range(0, height, TILE_ROWS):
        start = Cursor(address_of(row_bias) + i * size, size, 0) if row_bias.size else zeros
        ahead = Cursor(
            address_of(a) + (rows[i] + TILE_ROWS * spacing + a_steps[0]) * size, spacing * size, size
        )
        for j in range(0, columns, width):
            target = Cursor(address_of(c) + i * c.strides[0] + j * size, c.strides[0], 0)
            multiply_tile(
                c,
                min(TILE_ROWS, height - i),
                min(width, columns - j),
                a_steps.size,
                Lookup(address_of(a), address_of(rows) + i * item_bytes(rows), address_of(a_steps)),
                Lookup(address_of(b) + j * size, 0, address_of(b_steps)),
                target,
                target if adds else zeros,
                start,
                ahead,
                1.0,
                1.0,
            )
