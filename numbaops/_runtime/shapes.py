"""Arithmetic on shapes, for fronts. In compiled code a shape is a tuple of fixed length."""

from typing import Any

from numpy.exceptions import AxisError

from .._compiler.errors import fail
from .._compiler.extend import Resolved, compiles
from .._compiler.inline import call_inline, compiled_as, inline
from .._compiler.numba_compat import cgutils
from .arrays import Shape


def replaced(items: tuple[Any, ...], index: int, item: Any) -> tuple[Any, ...]:
    """`items` with `item` at the non-negative `index`. All have one type."""
    return (*items[:index], item, *items[index + 1 :])


@compiles(replaced)
def _replaced(items: Any, index: Any, item: Any) -> Resolved:
    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        slot = cgutils.alloca_once_value(builder, values[0])
        builder.store(
            context.cast(builder, values[2], item, items[0]),
            builder.gep(slot, [values[1].type(0), values[1]]),
        )
        return builder.load(slot)

    return items, emit if len(items) else lambda context, builder, values: values[0]


def length_of(shape: Shape, axis: int) -> int:
    """``shape[axis]``, which also compiles for the empty shape."""
    return shape[axis]


compiled_as(length_of)(lambda shape, axis: lambda shape, axis: (shape + (1,))[axis])


def padded(shape: Shape, *models: Shape) -> Shape:
    """`shape` with leading ones, as long as the longest of `models`."""
    return (1,) * (max(map(len, models)) - len(shape)) + shape


@compiles(padded)
def _padded(shape: Any, *models: Any) -> Resolved:
    ones = (1,) * (max(map(len, models)) - len(shape))
    typ, emit = call_inline(lambda shape: ones + shape, shape)
    return typ, lambda context, builder, values: emit(context, builder, values[:1])


@inline
def product(shape: Shape, start: int, stop: int) -> int:
    """The number of elements in ``shape[start:stop]``."""
    count = 1
    for axis in range(start, stop):
        count *= length_of(shape, axis)
    return count


@inline
def checked_axis(axis: int, ndim: int) -> int:
    """`axis` counted from the front."""
    if not -ndim <= axis < ndim:
        fail(AxisError, "axis {} is out of bounds for an array of dimension {}", axis, ndim)
    return axis + ndim if axis < 0 else axis


@inline
def _axis_bits(name: str, axes: Shape, ndim: int) -> int:
    bits = 0
    for position in range(len(axes)):
        axis = checked_axis(length_of(axes, position), ndim)
        if bits >> axis & 1:
            fail(ValueError, "{} is {}, which repeats an axis", name, axes)
        bits |= 1 << axis
    return bits


@inline(memoize=True)
def with_ones(shape: Shape, axes: Shape, name: str) -> Shape:
    """`shape` with length 1 along the distinct `axes`. `name` is theirs, for the error."""
    bits = _axis_bits(name, axes, len(shape))
    for axis in range(len(shape)):
        if bits >> axis & 1:
            shape = replaced(shape, axis, 1)
    return shape


def _ones_for_rest(shape: Shape, axes: Shape) -> Shape:
    return (1,) * (len(shape) - len(axes))


@compiled_as(_ones_for_rest)
def _compiled_ones_for_rest(shape: Any, axes: Any) -> Any:
    ones = _ones_for_rest(shape, axes)
    return lambda shape, axes: ones


@inline(memoize=True)
def without_axes(shape: Shape, axes: Shape, name: str) -> Shape:
    """`shape` less the distinct `axes`. `name` is theirs, for the error."""
    bits, rest, place = _axis_bits(name, axes, len(shape)), _ones_for_rest(shape, axes), 0
    for axis in range(len(shape)):
        if not bits >> axis & 1:
            rest, place = replaced(rest, place, length_of(shape, axis)), place + 1
    return rest


@inline(memoize=True)
def around_axis(shape: Shape, axis: int) -> tuple[int, int, int]:
    """``(outer, length, inner)``: the shape as three axes, with `axis` in the middle.

    A 0-d array counts as one element along axis 0 or -1.
    """
    if len(shape) == 0 and -1 <= axis <= 0:
        return 1, 1, 1
    axis = checked_axis(axis, len(shape))
    return product(shape, 0, axis), length_of(shape, axis), product(shape, axis + 1, len(shape))


@inline(memoize=True)
def broadcast_shape(a: Shape, b: Shape, names: str) -> Shape:
    """The shape that `a` and `b` broadcast to. `names` is for the error: ``"a and b"``."""
    shape, other = padded(a, b), padded(b, a)
    for axis in range(len(shape)):
        if length_of(shape, axis) == 1:
            shape = replaced(shape, axis, length_of(other, axis))
        elif length_of(other, axis) != 1 and length_of(other, axis) != length_of(shape, axis):
            fail(ValueError, "{} have shapes {} and {}, which do not broadcast", names, a, b)
    return shape


@inline(memoize=True)
def broadcasts_to(smaller: Shape, shape: Shape) -> bool:
    fits, lengths = len(smaller) <= len(shape), padded(smaller, shape)
    for axis in range(len(shape)):
        fits &= length_of(lengths, axis) == 1 or length_of(lengths, axis) == length_of(shape, axis)
    return fits


@inline
def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b
