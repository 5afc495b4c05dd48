"""The `Table` of placeholders, whose addresses are known only when a program runs.

Small launches write its entries then. A compiled front takes it in place of its first argument, and so
is the same code for every model. A program has checked its arrays' shapes and overlaps already.
"""

import math
from typing import Any

import numpy as np

from ..._lang import Array, Flat, address_of, compiled
from ..._runtime import ceil_div, empty
from .entries import make_sparse, ordered_rows
from .table import ADDRESS, BLOCK, CONTIGUOUS, FIRST_BLOCK, GRAD, PARAM, RANK, ROW_SIZE, SIZE, Table


@compiled
def _enter_parameter(entries: Array, a: int, first_block: int, arrays: tuple[Flat, ...]) -> None:
    for role, x in enumerate(arrays):
        entry = entries[a, role]
        entry[ADDRESS], entry[SIZE], entry[RANK] = address_of(x), x.size, CONTIGUOUS
    entries[a, PARAM, FIRST_BLOCK] = first_block


@compiled
def _enter_rows(entries: Array, a: int, rows: Flat, order: Flat, row_size: int) -> None:
    make_sparse(entries[a, GRAD], rows, order, row_size)


def recorded_table(columns: list[tuple[Array, ...]], rows: Any) -> Table:
    """`columns` has one or more arrays for each role, all C-contiguous and of one dtype."""
    first, blocks = columns[PARAM][0], 0
    entries = empty((len(columns[PARAM]), len(columns), ROW_SIZE + 1), first, np.int64)
    for a, arrays in enumerate(zip(*columns)):
        _enter_parameter(entries, a, blocks, arrays)
        shape = arrays[PARAM].shape
        if rows is not None and rows[a] is not None:
            _enter_rows(entries, a, rows[a], ordered_rows(rows[a], shape), math.prod(shape[1:]))
        blocks += ceil_div(math.prod(shape), BLOCK)
    return Table(entries, blocks, empty((1,), first), (), ())
