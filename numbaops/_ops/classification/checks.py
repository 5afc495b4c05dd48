"""The layout of class scores and their targets."""

from ..._dispatch.front import (
    Shape,
    around_axis,
    fail,
    inline,
)
from .formulas import Lines


@inline(memoize=True)
def layout(name: str, shape: Shape) -> tuple[Lines, Shape, int]:
    """The scores as lines, the shape without its class axis, and the number of positions."""
    if len(shape) == 0:
        fail(ValueError, "{} must have shape (C,) or (N, C, ...), not ()", name)
    outer, classes, inner = around_axis(shape, min(1, len(shape) - 1))
    return (outer, classes, inner), shape[:-1][:1] + shape[2:], outer * inner
