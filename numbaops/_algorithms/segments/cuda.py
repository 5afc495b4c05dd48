"""Segments on a GPU: the ids are sorted, and a thread gathers each element of the result."""

import functools
from typing import Any

from ..._lang import Array, Formula, get
from ..._runtime.arrays import empty
from ..._runtime.cuda import cuda, grid_range, launch_flat
from ..reduce.planes import Planes, read_state, write_state
from ..reduce.reducer import Reducer, in_float64
from ..sorting import argsort
from ..sorting.cuda import find_starts
from .layout import NO_SEGMENT, Segments, closer

FLOAT64_REASONS = {"reduce_groups": "a float32 sum of a long segment would stall"}

RUN = 32  # rows that are reduced in their own dtype, before they join a float64 state


@cuda.jit
def _padding_last(ids: Array, number: int, padding: int, keys: Array) -> None:
    for p in grid_range(ids.size):
        keys[p] = number if ids[p] == padding else ids[p]


def sorted_keys(ids: Array, number: int, padding: int, order: Array) -> Array:
    """`ids` with `number` in place of padding. `order` receives the positions that sort them."""
    keys = empty(ids.shape, ids, ids.dtype)
    launch_flat(_padding_last, ids.size, ids, number, padding, keys)
    argsort(keys, order, False)
    return keys


@cuda.jit
def _to_owners(owners: Array, picks: Array) -> None:
    for p in grid_range(picks.size):
        picks[p] = owners[picks[p]]


def group(ids: Array, owners: Array | None, padding: int, picks: Array, bounds: Array) -> None:
    find_starts(sorted_keys(ids, bounds.size - 1, padding, picks)[None], picks[None], bounds[None])
    if owners is not None:
        launch_flat(_to_owners, picks.size, owners, picks)


@cuda.jit
def _tally(ids: Array, sizes: Array) -> None:
    for p in grid_range(ids.size):
        if ids[p] != NO_SEGMENT:
            cuda.atomic.add(sizes, ids[p], 1)


def tally(ids: Array, sizes: Array) -> None:
    launch_flat(_tally, ids.size, ids.ravel(), sizes)


def _flat(planes: Planes) -> Planes:
    return tuple(plane.ravel() for plane in planes)


@functools.cache
def _reducing(reducer: Reducer) -> Any:
    (blank, advance), merge, close = reducer.formulas(), reducer.merge, closer(reducer)

    @cuda.jit
    def reduce_groups(
        segments: Segments, picks: Array, bounds: Array, inputs: Planes, initial: Array, outputs: Planes
    ) -> None:
        width = segments.width
        for item in grid_range(outputs[0].size):
            start, stop, column = bounds[item // width], bounds[item // width + 1], item % width
            total = in_float64(blank(inputs))
            for first in range(start, stop, RUN):
                run = blank(inputs)
                for p in range(first, min(first + RUN, stop)):
                    run = advance(run, read_state(inputs, picks[p] * width + column), p - first, p)
                total = merge(total, in_float64(run))
            own = in_float64((get(initial, item),))
            write_state(outputs, item, close(total, stop - start, own, segments.include_initial))

    return reduce_groups


def reduce(
    reducer: Reducer, segments: Segments, ids: Array, inputs: Planes, initial: Array | None, outputs: Planes
) -> None:
    picks, bounds = empty((ids.size,), ids), empty((segments.number + 1,), ids)
    group(ids.ravel(), None, NO_SEGMENT, picks, bounds)
    arrays = _flat(inputs), None if initial is None else initial.ravel(), _flat(outputs)
    launch_flat(_reducing(reducer), outputs[0].size, segments, picks, bounds, *arrays)


@functools.cache
def _gathering(function: Formula) -> Any:
    @cuda.jit
    def gather_rows(width: int, ids: Array, inputs: Planes, tables: Planes, y: Array) -> None:
        for item in grid_range(y.size):
            s = ids[item // width]
            if s == NO_SEGMENT:
                y[item] = 0
            else:
                y[item] = function(*(read_state(inputs, item) + read_state(tables, s * width + item % width)))

    return gather_rows


def gather(function: Formula, width: int, ids: Array, inputs: Planes, tables: Planes, y: Array) -> None:
    launch_flat(_gathering(function), y.size, width, ids.ravel(), _flat(inputs), _flat(tables), y.ravel())
