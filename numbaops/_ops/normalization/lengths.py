"""Scaling to unit length, or to a given one."""

from ..._algorithms.elementwise import map_elements
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    around_axis,
    backward_of,
    check_shape,
    empty,
    inline,
    op,
    result,
    several,
)
from ..._lang import Number, formula, select
from .._shared.powers import check_order, length, length_slope, power_sums
from .plans import unit_length_plan, weight_plan
from .steps import differentiate, gradients, normalized, statistics


@formula
def _over_length(x: Number, unit: Number, total: Number, order: Number, eps: Number) -> Number:
    """``x / max(length, eps)``, also where the length is out of range. It is 0 where both are."""
    size = length(unit, total, order)
    quotient = select(size < eps, x / eps, x / unit / length(x.constant(1), total, order))
    return select((size == 0) & (eps == 0), 0.0, quotient)


@formula
def _projection(x: Number, grad: Number, unit: Number, total: Number, order: Number, eps: Number) -> Number:
    return select(length(unit, total, order) < eps, 0.0, grad * _over_length(x, unit, total, order, eps))


@formula
def _gradient(
    x: Number, grad: Number, unit: Number, total: Number, along: Number, *options: Number
) -> Number:
    return _over_length(grad - along * length_slope(x, unit, total, options[0]), unit, total, *options)


@inline
def _lines(x: Array, axis: int, ord: float) -> tuple[Array, Array, Array]:
    """`x` as ``(outer, length, inner)``, and the `power_sums` of its lines."""
    outer, count, inner = around_axis(x.shape, axis)
    lines = x.reshape((outer, count, inner))
    return (lines,) + power_sums(lines, (outer, 1, inner), ord)


@op
def normalize(x: Floats, axis: int = -1, eps: float = 1e-12, ord: float = 2, *, out: Out = None) -> Array:
    """Scale to unit length along `axis`, by `norm`. Zeros stay zeros, even where `eps` is 0.

    ::

        y = x / max(‖x‖, eps)

    Examples
    --------
    >>> normalize([3e200, 4e200])
    array([0.6, 0.8])
    """
    check_order(ord)
    plan = unit_length_plan(x.shape, axis, eps)
    if ord == 2:
        return normalized(plan, x, None, None, statistics(plan, x, None), out)[0]
    y, (lines, unit, total) = result(out, x.shape, x), _lines(x, axis, ord)
    map_elements(_over_length, lines.shape, (lines, unit, total), (ord, eps), (y.reshape(lines.shape),))
    return y


@backward_of(normalize, "x")
def normalize_backward(
    grad: Floats, x: Floats, axis: int = -1, eps: float = 1e-12, ord: float = 2, *, out: Out = None
) -> Array:
    """The gradient of `normalize`.

    The norm has the slope ``s = sign(y) |y|^(ord - 1)``, so ``dy_i/dx_j = (δ_ij - y_i s_j) / ‖x‖``::

        dx = (grad - s * sum(grad * y)) / ‖x‖,  or grad / eps where ‖x‖ < eps
    """
    check_order(ord)
    plan = unit_length_plan(x.shape, axis, eps)
    if ord == 2:
        return gradients(plan, grad, x, None, None, None, (out, None, None))[0]
    check_shape("grad", grad, x.shape)
    dx, (lines, unit, total) = result(out, x.shape, x), _lines(x, axis, ord)
    inputs, along = (lines, grad.reshape(lines.shape), unit, total), empty(unit.shape, x)
    map_elements(_projection, lines.shape, inputs, (ord, eps), (along,))
    map_elements(_gradient, lines.shape, inputs + (along,), (ord, eps), (dx.reshape(lines.shape),))
    return dx


@op
def weight_norm(v: Floats, g: Floats, axis: int = 0, *, out: Out = None) -> Array:
    """Make a weight from directions `v` and lengths `g`, one for each index of `axis`.

    ::

        w = g * v / ‖v‖,  with the norm over all other axes

    `g` is a vector, or has the rank of `v` with all other axes of length 1. A direction of zeros
    gives zeros, and has zero gradients.

    Examples
    --------
    >>> weight_norm([[3.0, 4.0], [0.0, 0.0]], [10.0, 1.0])
    array([[6., 8.],
           [0., 0.]])
    """
    plan = weight_plan(v.shape, g.shape, axis)
    return normalized(plan, v, g.reshape((g.size,)), None, statistics(plan, v, None), out)[0]


@backward_of(weight_norm, "v", "g")
def weight_norm_backward(
    grad: Floats, v: Floats, g: Floats, axis: int = 0, *, out: Out = None
) -> tuple[Array, Array]:
    """The gradients of `weight_norm`.

    With ``u = v / ‖v‖``, whose derivative is that of `normalize`::

        dg = sum(grad * u),  dv = g * (grad - u * dg) / ‖v‖
    """
    plan, (out_v, out_g) = weight_plan(v.shape, g.shape, axis), several(out, 2)
    dv, dg, _ = differentiate(plan, grad, v, g, None, statistics(plan, v, None), False, (out_v, out_g, None))
    return dv, dg
