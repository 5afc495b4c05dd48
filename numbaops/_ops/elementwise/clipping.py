"""`clip`, between numbers or between arrays."""

import math
from typing import Annotated, Any

from ..._algorithms.elementwise import map_elements, mapped, mapped_backward
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Shape,
    backward_of,
    broadcast_shape,
    check_shape,
    fail,
    inline,
    op,
    result,
    shape_of,
    variant_of,
)
from ..._dispatch.kinds import REAL, OptionKind
from ..._lang import Number, formula, larger, maths, select, smaller

__all__ = ["clip", "clip_backward"]

Bound = Annotated[float, OptionKind(REAL.convert, REAL.clean, accepts="ArrayLike")]
"""A number. An array goes to the variant."""


@inline
def _bound(name: str, bound: float | None, default: float) -> float:
    if bound is None:
        return default
    if bound != bound:
        fail(ValueError, "{} is NaN", name)
    return bound


@inline
def _bounds(low: float | None, high: float | None) -> tuple[float, float]:
    return _bound("min", low, -math.inf), _bound("max", high, math.inf)


@formula
def _clip(x: Number, low: Number, high: Number) -> Number:
    return smaller(high, larger(low, x))


def _symbolic_bounds(low: Any, high: Any) -> tuple[Any, Any]:
    """`_bounds`, where a bound may also be a symbol."""
    numbers = _bounds(*(bound if isinstance(bound, float) else None for bound in (low, high)))
    return numbers[0] if low is None else low, numbers[1] if high is None else high


@op(elementwise=True, formula=lambda x, low, high: _clip(x, *_symbolic_bounds(low, high)))
def clip(x: Floats, min: Bound | None = None, max: Bound | None = None, *, out: Out = None) -> Array:
    """``minimum(maximum(x, min), max)``. A bound is a number, an array that broadcasts, or None. NaN stays.

    Under `grad`, the bounds have gradients too.

    Examples
    --------
    >>> clip([-2.0, 0.5, 2.0], 0, [1.0, 1.0, 1.5])
    array([0. , 0.5, 1.5])
    """
    return mapped(_clip, x, _bounds(min, max), out)


@formula
def _clip_backward(grad: Number, x: Number, low: Number | None, high: Number | None) -> Number:
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    return select((low <= x) & (x <= high), grad, 0.0)


@backward_of(clip, "x", formula=lambda grad, x, *bounds: _clip_backward(grad, x, *_symbolic_bounds(*bounds)))
def clip_backward(
    grad: Floats, x: Floats, min: Bound | None = None, max: Bound | None = None, *, out: Out = None
) -> Array:
    """The gradient of `clip`: ``dx = grad if min <= x <= max else 0``. The slope on a bound is 1."""
    return mapped_backward(_clip_backward, grad, x, _bounds(min, max), out)


@formula
def _clip_to_arrays(x: Number, low: Number | None, high: Number | None) -> Number:
    """A NaN in a bound stays too."""
    raised = x if low is None else maths.maximum(x, low)
    return raised if high is None else maths.minimum(raised, high)


@inline(memoize=True)
def _common_shape(x: Shape, low: Shape, high: Shape) -> Shape:
    return broadcast_shape(x, broadcast_shape(low, high, "min and max"), "x and its bounds")


@variant_of(clip, "arrays", "min", "max", elementwise=True, formula=_clip_to_arrays)
def _between_arrays(
    x: Floats, min: Floats | None = None, max: Floats | None = None, *, out: Out = None
) -> Array:
    y = result(out, _common_shape(x.shape, shape_of(min), shape_of(max)), x)
    map_elements(_clip_to_arrays, y.shape, (x, min, max), (), (y,))
    return y


@variant_of(clip_backward, "arrays", "min", "max", formula=_clip_backward)
def _between_arrays_backward(
    grad: Floats, x: Floats, min: Floats | None = None, max: Floats | None = None, *, out: Out = None
) -> Array:
    shape = _common_shape(x.shape, shape_of(min), shape_of(max))
    check_shape("grad", grad, shape)
    dx = result(out, x.shape, x)
    map_elements(_clip_backward, shape, (grad, x, min, max), (), (dx,))
    return dx
