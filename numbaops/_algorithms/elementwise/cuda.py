"""Elementwise maps on a GPU: a grid-stride loop with one element a thread."""

import functools
import math
from typing import Any

from ..._compiler.tuples import load_each, store_each
from ..._lang import Formula, Number, formula
from ..._runtime.cuda import cuda, grid_range, launch_flat
from ..._runtime.cuda.runtime import map_leaves
from .layout import BroadcastLayout, positions, tupled


@formula
def _repeated(index: Number, arrays: tuple[Any, ...]) -> tuple[Number, ...]:
    return (index,) * len(arrays)


@functools.cache
def _kernel(function: Formula, broadcasts: bool) -> Any:
    apply = tupled(function)

    def same_shape(size: int, inputs: Any, parameters: Any, outputs: Any) -> None:
        for i in grid_range(size):
            store_each(outputs, i, apply(load_each(inputs, _repeated(i, inputs)), parameters))

    def broadcast(size: int, lengths: Any, masks: Any, inputs: Any, parameters: Any, outputs: Any) -> None:
        for i in grid_range(size):
            store_each(outputs, i, apply(load_each(inputs, positions(lengths, masks, i)), parameters))

    chosen: Any = broadcast if broadcasts else same_shape
    chosen.__name__ = chosen.__qualname__ = f"map_{function.__name__}"  # for profilers
    return cuda.jit(chosen)


def _flat(arrays: Any) -> Any:
    return map_leaves(lambda x: None if x is None else x.ravel(), arrays)


def map_same_shape(function: Formula, size: int, inputs: Any, parameters: Any, outputs: Any) -> None:
    launch_flat(_kernel(function, False), size, size, _flat(inputs), parameters, _flat(outputs))


def plane_size(mask: int, length: int, rows: int) -> int:
    """The kernel here sums nothing."""
    return length * rows


def map_broadcast(
    function: Formula, layout: BroadcastLayout, inputs: Any, parameters: Any, outputs: Any
) -> None:
    size = math.prod(layout.lengths)
    lengths = (
        layout.lengths[:3] if size == math.prod(layout.lengths[:3]) else layout.lengths
    )  # fewer divisions
    launch_flat(
        _kernel(function, True), size, size, lengths, layout.inputs, _flat(inputs), parameters, _flat(outputs)
    )
