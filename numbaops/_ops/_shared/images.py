"""Checks that the ops on signals, images and volumes share. Their *rank* counts the spatial axes."""

from ..._compiler.errors import fail
from ..._lang import inline
from ..._runtime import Shape, length_of, replaced

Size = tuple[int, int]
"""An image's ``(height, width)``."""

Sides = tuple[int, int, int]
"""``(depth, height, width)``."""

MAX_SIDE = 2**30  # kernels keep columns, padded or not, in 32-bit lanes


@inline
def image_shape(shape: Shape) -> tuple[int, int, int, int]:
    """The shape of `x`, which must be a batch of images with at least one pixel."""
    if len(shape) != 4:
        fail(ValueError, "x must have shape (N, C, H, W), not {}", shape)
    height, width = length_of(shape, 2), length_of(shape, 3)
    if min(height, width) < 1 or max(height, width) > MAX_SIDE:
        fail(ValueError, "x has shape {}, but its height and width must be from 1 to {}", shape, MAX_SIDE)
    return length_of(shape, 0), length_of(shape, 1), height, width


@inline
def check_sides(name: str, sides: Shape, given: Shape | None = None) -> None:
    """Reject an option whose `sides` are not positive, or are too large. The error shows it as `given`."""
    if min(sides) < 1 or max(sides) > MAX_SIDE:
        fail(
            ValueError,
            "{} is {}, but must be from 1 to {}",
            name,
            sides if given is None else given,
            MAX_SIDE,
        )


@inline
def axis_names(rank: int) -> str:
    return "L" if rank == 1 else "H, W" if rank == 2 else "D, H, W"


@inline
def last_sides(lengths: Shape, rank: int, absent: int) -> Sides:
    """The last `rank` of `lengths`, whose first is repeated if they are fewer."""
    count = len(lengths)
    depth = length_of(lengths, max(count - 3, 0)) if rank > 2 else absent
    height = length_of(lengths, max(count - 2, 0)) if rank > 1 else absent
    return depth, height, length_of(lengths, count - 1)


@inline
def sides_of(name: str, option: Shape, rank: int, absent: int) -> Sides:
    """An option that has one number, or one for each spatial axis."""
    if len(option) != 1 and len(option) != rank:
        fail(ValueError, "{} must be one integer or ({}), not {}", name, axis_names(rank), option)
    return last_sides(option, rank, absent)


@inline
def volume_shape(shape: Shape, rank: int) -> Shape:
    """The shape of `x` as ``(N, C, D, H, W)``. It may lack the batch."""
    if len(shape) != rank + 2 and len(shape) != rank + 1:
        fail(ValueError, "x must have shape (N, C, {}), with or without N, not {}", axis_names(rank), shape)
    batch = length_of(shape, 0) if len(shape) == rank + 2 else 1
    return (batch, length_of(shape, len(shape) - rank - 1)) + last_sides(shape, rank, 1)


@inline
def in_form_of(shape: Shape, rank: int, volume: Shape) -> Shape:
    """The ``(N, C, D, H, W)`` `volume`, with only the axes that `shape` has."""
    for back in range(1, rank + 1):
        shape = replaced(shape, len(shape) - back, volume[5 - back])
    return replaced(shape, len(shape) - rank - 1, volume[1])
