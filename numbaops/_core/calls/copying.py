"""Copying an argument into C order on the host."""

import math

import numpy as np

from ..jit.bundles import transpose_into
from ..jit.kernel import kernel
from ..jit.signatures import Array, Strided
from ..shapes import ceil_div

TILE = 128  # both sides of a tile stay in the second-level cache, whatever their strides


@kernel
def _copy_transposed(lo: int, hi: int, source: Strided, target: Array) -> None:
    down, across = ceil_div(target.shape[1], TILE), ceil_div(target.shape[2], TILE)
    for item in range(lo, hi):
        n, top, left = item // (down * across), item // across % down * TILE, item % across * TILE
        rows, columns = slice(top, top + TILE), slice(left, left + TILE)
        transpose_into(source[n, rows, columns].T, target[n, rows, columns])


def _as_transposed_matrices(x: Array) -> Array | None:
    """`x` as a batch of matrices whose *rows* are adjacent, if it is such a view."""
    for axis in range(x.ndim - 1):
        if x.strides[axis] == x.itemsize and x.shape[axis] >= 8 and math.prod(x.shape[axis + 1 :]) >= 8:
            try:
                return x.reshape((math.prod(x.shape[:axis]), x.shape[axis], -1), copy=False)
            except ValueError:
                return None
    return None


def copy_on_host(target: Array, source: Array) -> None:
    """``target[...] = source``. NumPy transposes one element at a time, so a large transpose is ours."""
    plain = source.dtype is target.dtype and source.dtype.char in "fd" and source.dtype.isnative
    if source.size >= 1 << 16 and plain and source.flags.aligned and target.flags.carray:
        matrices = _as_transposed_matrices(source)
        if matrices is not None:
            count, rows, columns = matrices.shape
            tiles, cost = (
                count * ceil_div(rows, TILE) * ceil_div(columns, TILE),
                min(rows, TILE) * min(columns, TILE),
            )
            return _copy_transposed.over(tiles, 2 * cost, matrices, target.reshape(matrices.shape))
    with np.errstate(over="ignore"):  # to infinity, as the kernels' own arithmetic does
        np.copyto(target, source, casting="unsafe")
