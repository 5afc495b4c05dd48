"""The shapes of a reduction's stages.

Each stage cuts the last *run* of consecutive reduced axes into blocks, and reduces each block to one state.
"""

from typing import NamedTuple

from ..._lang import inline
from ..._runtime.arrays import Shape
from ..._runtime.shapes import length_of, product, replaced


class Stage(NamedTuple):
    """From ``(outer, length, inner)`` elements to ``(outer, blocks, inner)`` states."""

    outer: int
    length: int
    inner: int
    blocks: int
    last: bool
    """Whether this is the final stage, which turns the states into results."""


@inline
def last_run(shape: Shape, kept: Shape) -> tuple[int, int]:
    """``(start, stop)`` of the last consecutive axes that `kept` reduces to length 1. It may be empty."""
    stop = len(shape)
    while stop > 0 and length_of(shape, stop - 1) == length_of(kept, stop - 1):
        stop -= 1
    start = stop
    while start > 0 and length_of(kept, start - 1) == 1:
        start -= 1
    return start, stop


@inline
def around_run(shape: Shape, kept: Shape) -> tuple[int, int, int]:
    """``(outer, length, inner)``: the shape as three axes, with `last_run` in the middle."""
    start, stop = last_run(shape, kept)
    return product(shape, 0, start), product(shape, start, stop), product(shape, stop, len(shape))


@inline
def shortened(shape: Shape, kept: Shape, states: int) -> Shape:
    """`shape` after a stage: the first axis of `last_run` has length `states`, and its others length 1."""
    start, stop = last_run(shape, kept)
    for axis in range(start, stop):
        shape = replaced(shape, axis, states if axis == start else 1)
    return shape
