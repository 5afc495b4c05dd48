"""Where each element of `take_along_axis`'s result comes from, or where a scatter puts it."""

from typing import NamedTuple

from ..._dispatch.front import Array, Shape, checked_axis, fail, inline, length_of, padded, product, replaced

_LEAST_RANK = 1, 1, 1, 1  # lower ranks are padded, and share their kernels


class Walk(NamedTuple):
    shape: Shape
    """Of the result."""
    x_steps: Shape
    """In elements. Zero along a broadcast axis, and along the indexed one."""
    index_steps: Shape
    length: int
    """Of `x` along the indexed axis."""
    step: int
    """Of `x` along the indexed axis."""
    groups: int
    """So many equal parts of the result, in order, each read their own part of `x`."""


@inline
def _steps(shape: Shape) -> Shape:
    steps = shape
    for axis in range(len(shape)):
        steps = replaced(steps, axis, product(shape, axis + 1, len(shape)) if shape[axis] > 1 else 0)
    return steps


@inline
def _walk(shape: Shape, x_shape: Shape, index_shape: Shape, axis: int, groups: int) -> Walk:
    source = padded(x_shape, _LEAST_RANK)
    x_steps, axis = _steps(source), axis + len(source) - len(shape)
    index_steps = _steps(padded(index_shape, _LEAST_RANK))
    along = source[axis], x_steps[axis]
    return Walk(padded(shape, _LEAST_RANK), replaced(x_steps, axis, 0), index_steps, *along, groups)


@inline(memoize=True)
def walk_for(x_shape: Shape, index_shape: Shape, axis: int) -> tuple[Shape, Walk]:
    """The shape of the result, and its `Walk`."""
    if len(x_shape) != len(index_shape):
        fail(ValueError, "indices has shape {}, but must have the rank of x, {}", index_shape, x_shape)
    axis = checked_axis(axis, len(x_shape))
    shape, groups, apart = index_shape, 1, True
    for other in range(len(shape)):
        if other != axis and x_shape[other] not in (1, shape[other]):
            if shape[other] != 1:
                fail(
                    ValueError,
                    "x and indices have shapes {} and {}, which do not broadcast",
                    x_shape,
                    index_shape,
                )
            shape = replaced(shape, other, x_shape[other])
        apart = apart and other < axis and x_shape[other] == shape[other]
        groups *= shape[other] if apart else 1
    return shape, _walk(shape, x_shape, index_shape, axis, groups)


@inline(memoize=True)
def scatter_walks(x_shape: Shape, index_shape: Shape, source_shape: Shape, axis: int) -> tuple[Walk, Walk]:
    """Two walks over the indices: to their places in `x`, and to the rows of `source`."""
    if len(index_shape) != len(x_shape):
        fail(ValueError, "indices has shape {}, but must have the rank of x, {}", index_shape, x_shape)
    if len(source_shape) != len(x_shape):
        fail(ValueError, "source has shape {}, but must have the rank of x, {}", source_shape, x_shape)
    axis = checked_axis(axis, len(x_shape))
    groups, apart = 1, True
    for other in range(len(x_shape)):
        length, in_x = length_of(index_shape, other), length_of(x_shape, other)
        if length > length_of(source_shape, other):
            fail(
                ValueError,
                "indices has shape {}, which exceeds that of source, {}",
                index_shape,
                source_shape,
            )
        if length > in_x and other != axis:
            fail(ValueError, "indices has shape {}, which exceeds that of x, {}", index_shape, x_shape)
        apart = apart and other < axis and length == in_x == length_of(source_shape, other)
        groups *= length if apart else 1
    into_source = _walk(index_shape, source_shape, index_shape, len(source_shape) - 1, 1)
    return _walk(index_shape, x_shape, index_shape, axis, groups), into_source


@inline
def row_starts(walk: Walk, row: int) -> tuple[int, int]:
    """The offsets in `x` and in `indices` of a line along the result's last axis."""
    in_x = in_indices = 0
    for axis in range(len(walk.shape) - 2, -1, -1):
        if walk.shape[axis] > 1:
            row, position = row // walk.shape[axis], row % walk.shape[axis]
            in_x += position * walk.x_steps[axis]
            in_indices += position * walk.index_steps[axis]
    return in_x, in_indices


@inline
def source_of(walk: Walk, indices: Array, starts: tuple[int, int], column: int) -> int:
    """The offset in `x` of one element of that line."""
    index = indices[starts[1] + column * walk.index_steps[-1]]
    return starts[0] + column * walk.x_steps[-1] + (index + walk.length if index < 0 else index) * walk.step
