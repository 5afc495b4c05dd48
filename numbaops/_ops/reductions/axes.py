"""What the fronts share: the shapes that `axis` and `keepdims` give, and the saved state."""

from typing import Any, NamedTuple

from ..._core.front import (
    Array,
    Shape,
    backends,
    check_saved,
    check_shape,
    checked_axis,
    compiled_as,
    empty,
    fail,
    geometry,
    inline,
    length_of,
    padded,
    pick,
    product,
    replaced,
    result,
)
from ..._core.reduce import Planes, Reducer, reduce

device = backends(__name__.rpartition(".")[0])


class Axes(NamedTuple):
    kept: Shape
    """The input's shape with ones at the reduced axes."""
    shape: Shape
    """The result's shape."""
    length: int
    """How many elements each result stands for."""


def _ones_for_rest(shape: Shape, axis: Shape) -> Shape:
    return (1,) * (len(shape) - len(axis))


@compiled_as(_ones_for_rest)
def _compiled_ones_for_rest(shape: Any, axis: Any) -> Any:
    ones = (1,) * (len(shape) - len(axis))
    return lambda shape, axis: ones


@geometry
def reduced_axes(shape: Shape, axis: Shape | None, keepdims: bool) -> Axes:
    if axis is None:
        return Axes(padded((), shape), pick(keepdims, padded((), shape), ()), product(shape, 0, len(shape)))
    kept, length, chosen = shape, 1, 0
    for i in range(len(axis)):
        k = checked_axis(length_of(axis, i), len(shape))
        if chosen >> k & 1:
            fail(ValueError, "axis {} repeats an axis", axis)
        kept, length, chosen = replaced(kept, k, 1), length * length_of(shape, k), chosen | 1 << k
    rest, place = _ones_for_rest(shape, axis), 0
    for k in range(len(shape)):
        if not chosen >> k & 1:
            rest, place = replaced(rest, place, length_of(shape, k)), place + 1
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


def check_planes(saved: Any, count: int, kept: Shape, like: Array, dtype: Any = None) -> None:
    """Reject a ``saved=`` that is not `count` arrays of shape `kept`."""
    for plane in saved if type(saved) is tuple and len(saved) == count else (None,):
        check_saved(plane, kept, like, dtype)


@compiled_as(check_planes)
def _check_planes(saved: Any, count: Any, kept: Any, like: Any, dtype: Any) -> Any:
    def check_each(saved: Any, count: int, kept: Shape, like: Array, dtype: Any) -> None:
        for plane in saved:
            check_shape("saved", plane, kept)

    return check_each


@inline
def state_of(
    reducer: Reducer, x: Array, axes: Axes, parameter: Any, saved: Any, count: int, dtype: Any
) -> Planes:
    """What `reduced` gave beside the result: `count` planes of `dtype`, saved or computed again."""
    if saved is None:
        return reduce(reducer, x, axes.kept, empty(axes.kept, x), parameter)
    check_planes(saved, count, axes.kept, x, dtype)
    return saved
