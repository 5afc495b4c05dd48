"""Reducing the rows that share an id, and handing results back to those rows, on both devices.

The rows of a *segment* are taken in order of position, so no result depends on threads or on atomics.
Arrays are C-contiguous, with any shape that flattens to ``(rows, width)`` or ``(segments, width)``.
"""

from ..._lang import Array, Formula, inline
from ..._runtime.arrays import backends, empty, zeros
from ..reduce import Planes, Reducer
from .layout import NO_SEGMENT, Segments

__all__ = ["NO_SEGMENT", "Segments", "gather_by_id", "group_by_id", "reduce_by_id", "segment_sizes"]

_device = backends(__name__)


@inline
def group_by_id(ids: Array, owners: Array | None, padding: int, count: int) -> tuple[Array, Array]:
    """``(picks, bounds)``, where ``picks[bounds[s] : bounds[s + 1]]`` are the positions of id `s`, in order.

    With `owners`, a position `p` is replaced by ``owners[p]``. The id `padding` is left out.
    """
    picks, bounds = empty((ids.size,), ids), empty((count + 1,), ids)
    _device(ids).group(ids.reshape(ids.size), owners, padding, picks, bounds)
    return picks, bounds


@inline
def segment_sizes(ids: Array, count: int) -> Array:
    """How often each of `count` ids occurs."""
    sizes = zeros((count,), ids)
    _device(ids).tally(ids, sizes)
    return sizes


@inline
def reduce_by_id(
    reducer: Reducer, segments: Segments, ids: Array, inputs: Planes, initial: Array | None, outputs: Planes
) -> None:
    """Write the finished state of each segment to `outputs`. The reducer's parameter is the segment's size.

    A segment's row of `initial` joins it if it is empty, or with ``segments.include_initial``. Without
    `initial`, an empty segment gives zeros.
    """
    if outputs[0].size:
        _device(ids).reduce(reducer, segments, ids, inputs, initial, outputs)


@inline
def gather_by_id(function: Formula, width: int, ids: Array, inputs: Planes, tables: Planes, y: Array) -> None:
    """``y[p] = function(*inputs[p], *tables[ids[p]])``, or 0 where the id is `NO_SEGMENT`."""
    if y.size:
        _device(ids).gather(function, width, ids, inputs, tables, y)
