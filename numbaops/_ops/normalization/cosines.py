"""The cosine of the angle between vectors."""

import math

from ..._algorithms.elementwise import map_elements
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Shape,
    backward_of,
    broadcast_shape,
    check_magnitude,
    check_shape,
    checked_axis,
    empty,
    gradient,
    inline,
    length_of,
    op,
    padded,
    replaced,
    result,
    several,
    without_axes,
)
from ..._lang import Number, formula, larger, maximum, select
from ..reductions import norm


def _unit(x: Number, length: Number, eps: Number) -> tuple[Number, Number]:
    """`x` scaled to unit length, and what it was divided by."""
    divisor = maximum(length, eps)
    divisor = select(divisor == 0, math.inf, divisor)
    return x / divisor, divisor


@formula
def _term(
    a: Number, b: Number, a_length: Number, b_length: Number, eps: Number, a_copies: Number, b_copies: Number
) -> Number:
    return (
        _unit(a, a_length * larger(a_copies, 1.0), eps)[0]
        * _unit(b, b_length * larger(b_copies, 1.0), eps)[0]
    )


@formula
def _slopes(
    a: Number,
    b: Number,
    a_length: Number,
    b_length: Number,
    cosine: Number,
    grad: Number,
    eps: Number,
    a_copies: Number,
    b_copies: Number,
) -> tuple[Number, Number]:
    a_length, b_length = a_length * larger(a_copies, 1.0), b_length * larger(b_copies, 1.0)
    (u, a_divisor), (v, b_divisor) = _unit(a, a_length, eps), _unit(b, b_length, eps)
    # A single number has a fixed direction. Its terms would cancel only to their rounding.
    da = select(a_length < eps, v, select(a_copies > 0, 0.0 * cosine, v - cosine * u))
    db = select(b_length < eps, u, select(b_copies > 0, 0.0 * cosine, u - cosine * v))
    return grad * da / a_divisor, grad * db / b_divisor


@inline(memoize=True)
def _shapes(a: Shape, b: Shape, axis: int, eps: float) -> tuple[Shape, Shape, Shape, int]:
    """Those of the products, of the result with its axis kept and without it; and that axis."""
    check_magnitude("eps", eps)
    shape = broadcast_shape(a, b, "a and b")
    axis = checked_axis(axis, len(shape))
    return shape, replaced(shape, axis, 1), without_axes(shape, (axis,), "axis"), axis


@inline
def _lengths(x: Array, shape: Shape, axis: int) -> tuple[Array, float]:
    """The norms, and the factor on them if `x` has one number along the axis to broadcast, or else 0."""
    own = padded(x.shape, shape)
    copies = length_of(shape, axis) if length_of(own, axis) == 1 else 0
    return norm(x.reshape(own), axis, True), math.sqrt(copies)


@op
def cosine_similarity(a: Floats, b: Floats, axis: int = -1, eps: float = 1e-8, *, out: Out = None) -> Array:
    """The cosine of the angle between `a` and `b` along `axis`. They broadcast.

    ::

        y = sum(u * v),  u = a / max(‖a‖, eps),  v = b / max(‖b‖, eps)

    Examples
    --------
    >>> cosine_similarity([3e200, 4e200], [[1.0, 0.0], [0.0, 0.0]])
    array([0.6, 0. ])
    """
    shape, kept, reduced, along = _shapes(a.shape, b.shape, axis, eps)
    y, (a_lengths, a_copies), (b_lengths, b_copies) = (
        result(out, reduced, a),
        _lengths(a, shape, along),
        _lengths(b, shape, along),
    )
    map_elements(_term, shape, (a, b, a_lengths, b_lengths), (eps, a_copies, b_copies), (y.reshape(kept),))
    return y


@backward_of(cosine_similarity, "a", "b", skips=True)
def cosine_similarity_backward(
    grad: Floats, a: Floats, b: Floats, axis: int = -1, eps: float = 1e-8, *, out: Out = None
) -> tuple[Array, Array]:
    """The gradients of `cosine_similarity`.

    Those of `normalize`, for the upstream gradients ``grad * v`` and ``grad * u``::

        da = grad * (v - y * u) / ‖a‖,  or grad * v / eps where ‖a‖ < eps
    """
    shape, kept, reduced, along = _shapes(a.shape, b.shape, axis, eps)
    check_shape("grad", grad, reduced)
    out_a, out_b = several(out, 2)
    gradients, cosines = (gradient(out_a, a), gradient(out_b, b)), empty(kept, a)
    (a_lengths, a_copies), (b_lengths, b_copies) = _lengths(a, shape, along), _lengths(b, shape, along)
    inputs, options = (a, b, a_lengths, b_lengths), (eps, a_copies, b_copies)
    map_elements(_term, shape, inputs, options, (cosines,))
    map_elements(_slopes, shape, inputs + (cosines, grad.reshape(kept)), options, gradients)
    return gradients
