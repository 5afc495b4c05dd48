"""Elementwise maps on a GPU: a grid-stride loop, in which a thread takes a run of adjacent elements."""

import functools
import math
from typing import Any

import numpy as np

from ..._compiler.nested import leaves, map_leaves
from ..._lang import Formula, Number, formula, select
from ..._runtime import ceil_div
from ..._runtime.cuda import (
    RUN,
    WARP,
    by_element,
    cuda,
    divide,
    grid_range,
    launch_flat,
    load_runs,
    store_runs,
)
from .layout import ALONG_BOTH, ALONG_COLUMNS, ALONG_ROW, BroadcastLayout, positions, tupled

ROWS = 8
"""That one thread adds up, for an output that is summed down the columns."""
FOLDS = 4

Runs = tuple[tuple[Number, ...] | None, ...]


@functools.cache
def _on_runs(function: Formula) -> Formula:
    apply = tupled(function)

    @formula
    def apply_to_runs(runs: Runs, parameters: tuple[Any, ...]) -> Runs:
        return tuple(zip(*[apply(values, parameters) for values in by_element(runs)]))

    return apply_to_runs


def _named(kernel: Any, function: Formula) -> Any:
    kernel.__name__ = f"map_{function.__name__}"  # for profilers
    return cuda.jit(kernel)


@functools.cache
def _same_shape_kernel(function: Formula, width: int) -> Any:
    apply = _on_runs(function)

    def same_shape(size: int, inputs: Any, parameters: Any, outputs: Any) -> None:
        for item in grid_range((size + width - 1) // width):
            first, count = item * width, min(width, size - item * width)
            store_runs(outputs, first, count, apply(load_runs(inputs, first, count, width), parameters))

    return _named(same_shape, function)


@formula
def _counts(masks: tuple[Number, ...], count: Number) -> tuple[Number, ...]:
    """An array that repeats along the row has one element for the whole run."""
    return tuple(select(mask & ALONG_ROW != 0, count, 1) for mask in masks)


@functools.cache
def _broadcast_kernel(function: Formula) -> Any:
    apply = _on_runs(function)

    def broadcast(items: int, lengths: Any, masks: Any, inputs: Any, parameters: Any, outputs: Any) -> None:
        length = np.int64(lengths[0])
        for item in grid_range(items):
            row, run = divide(item, (length + RUN - 1) // RUN)
            first, count = row * length + run * RUN, min(RUN, length - run * RUN)
            places = positions(lengths, masks, type(lengths[0])(first))
            runs = load_runs(inputs, places, _counts(masks, count), RUN)
            store_runs(outputs, first, count, apply(runs, parameters))

    return _named(broadcast, function)


@formula
def _no_totals(outputs: tuple[Number, ...]) -> Runs:
    return tuple(None if zero is None else (zero,) * RUN for zero in outputs)


@formula
def _gathered(totals: Runs, runs: Runs, masks: tuple[Number, ...], count: Number) -> Runs:
    """Each output's run. If it is summed: added to the rows before, or into its first element."""

    def gather(total: Any, run: Any, mask: Number) -> Any:
        run = [x.astype(total[0].dtype) for x in run]
        along_row = sum((select(count > k, run[k], 0) for k in range(1, RUN)), run[0])
        run[0] = select(mask & ALONG_ROW != 0, run[0], along_row)
        return tuple(select(mask & ALONG_COLUMNS != 0, x, earlier + x) for earlier, x in zip(total, run))

    return tuple(total and gather(total, run, mask) for total, run, mask in zip(totals, runs, masks))


@formula
def _in_planes(lengths: Any, masks: Any, at: tuple[Number, ...], count: Number, is_last: Number) -> Any:
    """Where each output's run goes among what `plane_size` leaves, and how many of its elements do so now."""
    (plane, row, run), (length, rows) = at, (n.astype(count.dtype) for n in lengths[:2])
    places, counts = [], []
    for mask, own in zip(masks, _counts(masks, count)):
        across, down = mask & ALONG_ROW != 0, mask & ALONG_COLUMNS != 0
        line = select(down, plane * rows + row, plane * ((rows + ROWS - 1) // ROWS) + row // ROWS)
        places.append(select(across, line * length + run * RUN, line * ((length + RUN - 1) // RUN) + run))
        counts.append(select(down | is_last, own, 0))
    return tuple(places), tuple(counts)


@functools.cache
def _summing_kernel(function: Formula) -> Any:
    apply = _on_runs(function)

    def summing(items: int, lengths: Any, masks: Any, inputs: Any, parameters: Any, outputs: Any) -> None:
        length, rows = np.int64(lengths[0]), np.int64(lengths[1])
        for item in grid_range(items):
            band, run = divide(item, (length + RUN - 1) // RUN)
            plane, band = divide(band, (rows + ROWS - 1) // ROWS)
            count, stop = min(RUN, length - run * RUN), min(band * ROWS + ROWS, rows)
            totals = _no_totals(outputs)
            for row in range(band * ROWS, stop):
                first = type(lengths[0])((plane * rows + row) * length + run * RUN)
                runs = load_runs(inputs, positions(lengths, masks[0], first), _counts(masks[0], count), RUN)
                totals = _gathered(totals, apply(runs, parameters), masks[1], count)
                places, counts = _in_planes(lengths, masks[1], (plane, row, run), count, row + 1 == stop)
                store_runs(outputs, places, counts, totals)

    return _named(summing, function)


def _flat(arrays: Any) -> Any:
    return map_leaves(lambda x: None if x is None else x.ravel(), arrays)


def map_same_shape(function: Formula, size: int, inputs: Any, parameters: Any, outputs: Any) -> None:
    width = 2 * RUN if all(x is None or x.itemsize == 2 for x in leaves(inputs)) else RUN
    kernel = _same_shape_kernel(function, width)
    launch_flat(kernel, ceil_div(size, width), size, _flat(inputs), parameters, _flat(outputs))


def for_summing(layout: BroadcastLayout) -> BroadcastLayout:
    """A thread sums only a run of a row, but several rows. So fold a row that is summed into a few."""
    (length, rows, *_), sorts = layout.lengths, {mask & ALONG_BOTH for mask in layout.outputs}
    if (
        length % (FOLDS * RUN)
        or length < FOLDS * WARP
        or (rows > 1 and not sorts <= {ALONG_COLUMNS, ALONG_BOTH})
    ):
        return layout
    inputs, outputs = (
        tuple(m << 1 | m & ALONG_ROW for m in masks) for masks in (layout.inputs, layout.outputs)
    )
    return layout._replace(
        lengths=(length // FOLDS, FOLDS, *layout.lengths[1:]), inputs=inputs, outputs=outputs
    )


def plane_size(mask: int, length: int, rows: int) -> int:
    """How many values `map_broadcast` leaves of the two innermost axes, in an output with this `mask`."""
    across = length if mask & ALONG_ROW else ceil_div(length, RUN)
    return across * (rows if mask & ALONG_COLUMNS else ceil_div(rows, ROWS))


def map_broadcast(
    function: Formula, layout: BroadcastLayout, inputs: Any, parameters: Any, outputs: Any
) -> None:
    (length, rows, *planes), index = layout.lengths, np.uint32 if layout.size < 2**32 else np.int64
    lengths = tuple(map(index, layout.lengths[:3] if math.prod(planes[1:]) == 1 else layout.lengths))
    kernel, masks = _broadcast_kernel(function), layout.inputs
    if layout.sums:
        kernel, masks, rows = _summing_kernel(function), (masks, layout.outputs), ceil_div(rows, ROWS)  # type: ignore[assignment]
    items = ceil_div(length, RUN) * rows * math.prod(planes)
    launch_flat(kernel, items, items, lengths, masks, _flat(inputs), parameters, _flat(outputs))
