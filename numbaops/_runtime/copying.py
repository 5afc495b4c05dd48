"""Copying an argument into C order on the host."""

import contextlib
import math

import numpy as np

from .._compiler.halves import is_half
from .._compiler.host import LANES
from .._compiler.signatures import Array, Strided
from .._lang.spans import lanes
from .._lang.transpose import transpose_into
from .arrays import copy
from .kernels import kernel
from .shapes import ceil_div

TILE = 128  # both sides of a tile stay in the second-level cache, whatever their strides


@kernel
def _copy_transposed(lo: int, hi: int, source: Strided, target: Array) -> None:
    down, across = ceil_div(target.shape[1], TILE), ceil_div(target.shape[2], TILE)
    for item in range(lo, hi):
        n, top, left = item // (down * across), item // across % down * TILE, item % across * TILE
        rows, columns = slice(top, top + TILE), slice(left, left + TILE)
        transpose_into(source[n, rows, columns].T, target[n, rows, columns])


@kernel
def _copy_rows(lo: int, hi: int, source: Strided, target: Array) -> None:
    for i in range(lo, hi):
        for j in lanes(target.shape[1]):
            target[i, j] = source[i, j]


def _as_rows(x: np.ndarray) -> np.ndarray | None:
    """`x` as a matrix with long runs of adjacent elements, if it is such a view."""
    if x.strides[-1] == x.itemsize and x.shape[-1] >= LANES:
        with contextlib.suppress(ValueError):
            return x.reshape((-1, x.shape[-1]), copy=False)
    return None


def _as_transposed_matrices(x: np.ndarray) -> np.ndarray | None:
    """`x` as a batch of matrices whose *rows* are adjacent, if it is such a view."""
    for axis in range(x.ndim - 1):
        if x.strides[axis] == x.itemsize and x.shape[axis] >= 8 and math.prod(x.shape[axis + 1 :]) >= 8:
            try:
                return x.reshape((math.prod(x.shape[:axis]), x.shape[axis], -1), copy=False)
            except ValueError:
                return None
    return None


def _to_or_from_half(a: np.dtype, b: np.dtype) -> bool:
    return (
        a.isnative and b.isnative and ((is_half(a) and b == np.float32) or (a == np.float32 and is_half(b)))
    )


def copy_on_host(target: np.ndarray, source: np.ndarray) -> None:
    """``target[...] = source``. Large copies are ours: NumPy takes one thread, and transposes by elements."""
    plain = source.dtype is target.dtype and source.dtype.char in "fd" and source.dtype.isnative
    converts = source.size >= 1 << 12 and _to_or_from_half(source.dtype, target.dtype)
    if (converts or (source.size >= 1 << 16 and plain)) and source.flags.aligned and target.flags.carray:
        if converts and source.flags.c_contiguous:
            return copy(source, target)
        runs = _as_rows(source)
        if runs is not None:
            return _copy_rows.over(len(runs), runs.shape[1], runs, target.reshape(runs.shape))
        matrices = _as_transposed_matrices(source)
        if matrices is not None and not is_half(target.dtype):
            count, rows, columns = matrices.shape
            tiles, cost = (
                count * ceil_div(rows, TILE) * ceil_div(columns, TILE),
                min(rows, TILE) * min(columns, TILE),
            )
            return _copy_transposed.over(tiles, 2 * cost, matrices, target.reshape(matrices.shape))
    with np.errstate(over="ignore", invalid="ignore"):  # to infinity, as the kernels' own arithmetic does
        np.copyto(target, source, casting="unsafe")
