"""Sweeps on a GPU: one launch for all arrays, with a block of threads for each block of the table."""

import functools
import math
from typing import Any

from ..._algorithms.reduce.planes import repeated
from ..._lang import Array, Number, array_at, finish, formula, like, scalar_sum, select
from ..._runtime import empty, replaced
from ..._runtime.cuda import (
    RUN,
    block_range,
    block_sum,
    by_element,
    cuda,
    in_order,
    launch_blocks,
    load_runs,
    store_runs,
    thread_range,
)
from .formulas import CLIP, UpdatePass
from .steady import Steady
from .table import (
    ADDRESS,
    CONTIGUOUS,
    ORDER,
    RANK,
    ROW_COUNT,
    ROW_SIZE,
    ROWS,
    SCALE,
    SPARSE,
    Table,
    blocks_of,
    first_from,
    locate,
    scale_of,
    strided_address,
)

STACK_REASONS = {"measure_each": "a few totals, which a loop with barriers fills once for each array"}


@cuda.jit(device=True)
def _address(entry: Array, index: int, model: Array) -> int:
    """Where an element of a dense array lies."""
    if entry[RANK] == CONTIGUOUS:
        return entry[ADDRESS] + index * model.itemsize
    return strided_address(entry, index)


@cuda.jit(device=True)
def _value(entry: Array, index: int, model: Array) -> Number:
    if entry[RANK] != SPARSE:
        return array_at(_address(entry, index, model), 1, model)[0]
    count, width = entry[ROW_COUNT], entry[ROW_SIZE]
    rows, order = array_at(entry[ROWS], count, entry), array_at(entry[ORDER], count, entry)
    values, row = array_at(entry[ADDRESS], count * width, model), index // width
    total, k = scalar_sum(model), first_from(rows, order, row)
    while k < count and rows[order[k]] == row:
        total += values[index + (order[k] - row) * width]
        k += 1
    return finish(total)


@cuda.jit(device=True)
def _nothing(entries: Array, index: int, count: int, model: Array) -> tuple[Any, Any]:
    return (), ()


@functools.cache
def _reader(roles: tuple[int, ...], width: int) -> Any:
    """Make the function that gives a run in each of these roles, and views of them.

    A loop over the roles would be too long to be unrolled, and would keep both on the stack.
    """
    role, read_rest = roles[0], _reader(roles[1:], width) if roles[1:] else _nothing

    @cuda.jit(device=True, forceinline=True)
    def read_run(entries: Array, index: int, count: int, model: Array) -> tuple[Any, Any]:
        runs, views = read_rest(entries, index, count, model)
        view = array_at(entries[role, ADDRESS] + index * model.itemsize, count, model)
        return load_runs((view,), 0, count, RUN) + runs, (view,) + views

    @cuda.jit(device=True, forceinline=True)
    def read_one(entries: Array, index: int, count: int, model: Array) -> tuple[Any, Any]:
        runs, views = read_rest(entries, index, count, model)
        view = array_at(_address(entries[role], index, model), 1, model)
        return ((_value(entries[role], index, model),),) + runs, (view,) + views

    return read_one if width == 1 else read_run


@functools.cache
def _sweeper(sweep: UpdatePass, width: int) -> Any:
    roles, apply, sums, _ = sweep
    read = _reader(roles, width)

    @formula
    def apply_to_runs(runs: Any, count: Number, totals: Any, scale: Any, settings: Any) -> Any:
        values, terms = zip(*[apply(old, scale, settings) for old in by_element(runs)])
        for k, own in enumerate(terms):
            totals = tuple(select(count > k, total + term, total) for total, term in zip(totals, own))
        return tuple(None if run[0] is None else run for run in zip(*values)), totals

    @cuda.jit
    def sweep_blocks(
        blocks: int, entries: Array, model: Array, scales: Array | None, partials: Array | None, settings: Any
    ) -> None:
        zero = like(0, model)
        for block in block_range(blocks):
            a, start, size = locate(entries, block)
            scale, totals = scale_of(scales, a), repeated(zero, sums)
            for run in thread_range((size + width - 1) // width):
                count = min(width, size - run * width)
                old, views = read(entries[a], start + run * width, count, model)
                runs, totals = apply_to_runs(old, count, totals, scale, settings)
                store_runs(views, 0, count, runs)
            if partials is not None:
                for k in range(sums):
                    total = block_sum(totals[k])
                    if cuda.threadIdx.x == 0:
                        partials[k, block] = total

    return sweep_blocks


@functools.cache
def _measurer(sweep: UpdatePass) -> Any:
    _, _, sums, measure = sweep

    @cuda.jit
    def measure_each(entries: Array, partials: Array, settings: Any, scales: Array) -> None:
        for a in block_range(scales.size):
            first, stop = blocks_of(entries, a) if scales.size > 1 else (0, partials.shape[1])
            totals = repeated(like(0, scales), sums)
            for k in range(sums):
                total = scalar_sum(scales)
                for block in thread_range(stop - first):
                    total += partials[k, first + block]
                totals = replaced(totals, k, block_sum(finish(total)))
            if cuda.threadIdx.x == 0:
                kept = (
                    array_at(entries[a, SCALE, ADDRESS], 1, scales)
                    if entries.shape[1] > SCALE
                    else scales[a:]
                )
                scales[a] = kept[0] = measure(totals, kept[0], settings)

    return measure_each


def _launch(kernel: Any, blocks: int, table: Table, *args: Any) -> Any:
    return launch_blocks(kernel, blocks, *args, reaches=table.arrays)


def _sweep(sweep: UpdatePass, table: Table, *args: Any) -> Any:
    is_dense = len(table.arrays) == math.prod(table.entries.shape[:2])
    width = RUN if is_dense and all(x.flags.c_contiguous for x in table.arrays) else 1
    return _launch(
        _sweeper(sweep, width), table.blocks, table, table.blocks, table.entries, table.like, *args
    )


def update(sweep: UpdatePass, table: Table, scales: Array | None, settings: Any) -> None:
    if scales is not None or type(steady := table.arrays) is not Steady:
        _sweep(sweep, table, scales, None, settings)
    elif launch := steady.launches.pop(sweep, None):  # so that no other thread changes it meanwhile
        launch.replace_last(settings)
        in_order(steady.place, (), launch.queue, steady.place.gpu, steady.place.stream, 0)
        steady.launches[sweep] = launch
    else:
        steady.launches[sweep] = _sweep(sweep, table, None, None, settings)


def measure(sweep: UpdatePass, table: Table, scales: Array, settings: Any) -> None:
    scales, partials = scales.ravel(), empty((sweep.sums, table.blocks), scales, scales.dtype)
    _sweep(sweep, table, None, partials, settings)
    _launch(_measurer(sweep), scales.size, table, table.entries, partials, settings, scales)


def clip(table: Table, norm: Array, max_norm: float) -> None:
    update(CLIP, table, norm.ravel(), max_norm)  # the host never waits to learn whether it is needed
