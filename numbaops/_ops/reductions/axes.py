"""What the fronts share: the shapes that `axis` and `keepdims` give, and the saved state."""

from typing import Any, NamedTuple

from ..._algorithms.reduce import Planes, Reducer, reduce
from ..._dispatch.front import (
    Array,
    Shape,
    backends,
    check_saved,
    check_shape,
    checked_axis,
    empty,
    inline,
    length_of,
    padded,
    pick,
    product,
    result,
    saved_parts,
    with_ones,
    without_axes,
)

device = backends(__name__)


class Axes(NamedTuple):
    kept: Shape
    """The input's shape with ones at the reduced axes."""
    shape: Shape
    """The result's shape."""
    length: int
    """How many elements each result stands for."""


@inline(memoize=True)
def reduced_axes(shape: Shape, axis: Shape | None, keepdims: bool) -> Axes:
    if axis is None:
        return Axes(padded((), shape), pick(keepdims, padded((), shape), ()), product(shape, 0, len(shape)))
    kept, rest, length = with_ones(shape, axis, "axis"), without_axes(shape, axis, "axis"), 1
    for position in range(len(axis)):
        length *= length_of(shape, checked_axis(length_of(axis, position), len(shape)))
    return Axes(kept, pick(keepdims, kept, rest), length)


@inline
def reduced(
    reducer: Reducer, x: Array, axes: Axes, parameter: Any, out: Array | None
) -> tuple[Array, Planes]:
    """The result, and the rest of the finished state."""
    y = result(out, axes.shape, x)
    return y, reduce(reducer, x, axes.kept, y, parameter)


@inline
def aligned(grad: Array, axes: Axes) -> Array:
    """The checked upstream gradient, in a shape that broadcasts against the input."""
    check_shape("grad", grad, axes.shape)
    return grad.reshape(axes.kept)


@inline
def state_of(
    reducer: Reducer, x: Array, axes: Axes, parameter: Any, saved: Any, count: int, dtype: Any
) -> Planes:
    """What `reduced` gave beside the result: `count` planes of `dtype`, saved or computed again."""
    if saved is None:
        return reduce(reducer, x, axes.kept, empty(axes.kept, x), parameter)
    for plane in saved_parts(saved, count):
        check_saved(plane, axes.kept, x, dtype)
    return saved
