"""How arrays of different shapes line up under a broadcast."""

import functools
from typing import Any, NamedTuple

from ..._compiler.tuples import each
from ..._lang import Formula, Number, formula, inline, select
from ..._runtime.arrays import Shape
from ..._runtime.shapes import length_of, padded, product, replaced

_COMMON_RANK = (1,) * 5  # shapes up to this rank share their kernels

ALONG_ROW, ALONG_COLUMNS, ALONG_PLANES = 1, 2, 4
"""The bits of a mask for the three innermost axes."""
ALONG_BOTH = ALONG_ROW | ALONG_COLUMNS


class BroadcastLayout(NamedTuple):
    lengths: Shape
    """Of the broadcast's axes, *innermost first*, with neighbours merged wherever all arrays allow."""
    inputs: tuple[int, ...]
    """For each input, a mask of the axes that it runs along. Along the others it repeats."""
    outputs: tuple[int, ...]
    size: int
    same_shape: bool
    sums: bool
    """Whether some output is smaller than the broadcast."""


@inline
def _varying_axes(own: Shape | None, shape: Shape) -> int:
    full, mask = shape if own is None else padded(own, shape), 0
    for axis in range(len(shape)):
        mask = mask << 1 | (length_of(full, axis) != 1)
    return mask


@inline
def _merged_mask(mask: int, starts: int, rank: int) -> int:
    """The bits of `mask` at the axes that start a merged one."""
    merged = count = 0
    for axis in range(rank):
        if starts >> axis & 1:
            merged |= (mask >> axis & 1) << count
            count += 1
    return merged


@inline(memoize=True)
def lay_out(shape: Shape, input_shapes: Any, output_shapes: Any) -> BroadcastLayout:
    inputs, outputs = (
        each(_varying_axes, (input_shapes,), shape),
        each(_varying_axes, (output_shapes,), shape),
    )
    lengths, starts, count, previous = padded((), shape, _COMMON_RANK), 0, 0, 0
    for axis in range(len(shape)):
        length = length_of(shape, len(shape) - 1 - axis)
        if length != 1:
            differs = count == 0
            for mask in inputs + outputs:
                differs |= (mask >> axis & 1) != (mask >> previous & 1)
            if differs:
                starts, count = starts | 1 << axis, count + 1
            lengths, previous = replaced(lengths, count - 1, lengths[count - 1] * length), axis
    inputs, outputs = (
        each(_merged_mask, (inputs,), starts, len(shape)),
        each(_merged_mask, (outputs,), starts, len(shape)),
    )
    repeats, sums = not _all_run(inputs, count), not _all_run(outputs, count)
    return BroadcastLayout(
        lengths, inputs, outputs, product(shape, 0, len(shape)), not (repeats or sums), sums
    )


@inline
def _all_run(masks: tuple[int, ...], axes: int) -> bool:
    common = (1 << axes) - 1
    for mask in masks:
        common &= mask
    return common == (1 << axes) - 1


@formula
def positions(lengths: tuple[Number, ...], masks: tuple[Number, ...], index: Number) -> tuple[Number, ...]:
    """Where element `index` of the broadcast is in each array."""
    found, strides = [index * 0] * len(masks), [index * 0 + 1] * len(masks)
    for axis, length in enumerate(lengths):
        outer = index // length if axis + 1 < len(lengths) else 0
        coordinate, index = index - outer * length, outer
        for i, mask in enumerate(masks):
            runs = (mask >> axis & 1) != 0
            found[i] = found[i] + select(runs, coordinate * strides[i], 0)
            strides[i] = select(runs, strides[i] * length, strides[i])
    return tuple(found)


@functools.cache
def tupled(function: Formula) -> Formula:
    """`function` of a tuple of values and one of parameters, with a tuple for its result."""

    @formula
    def apply(values: tuple[Any, ...], parameters: tuple[Any, ...]) -> tuple[Any, ...]:
        results = function(*values, *parameters)
        return results if isinstance(results, tuple) else (results,)

    return apply
