"""Checks that the ops on ``(N, C, H, W)`` images share."""

from ..._compiler.errors import fail
from ..._lang import inline
from ..._runtime import Shape, length_of

Size = tuple[int, int]
"""An image's ``(height, width)``."""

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
def check_sides(name: str, size: Size) -> None:
    """Reject a ``(height, width)`` option that is not positive, or is too large for a side."""
    if min(size[0], size[1]) < 1 or max(size[0], size[1]) > MAX_SIDE:
        fail(ValueError, "{} is {}, but must be from 1 to {}", name, size, MAX_SIDE)
