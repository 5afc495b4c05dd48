"""Scaling to unit length, or to a given one."""

from ..._dispatch.front import Array, Floats, Out, backward_of, op, several
from .plans import unit_length_plan, weight_plan
from .steps import differentiate, gradients, normalized, statistics


@op
def normalize(x: Floats, axis: int = -1, eps: float = 1e-12, *, out: Out = None) -> Array:
    """Scale to unit length along `axis`. Zeros stay zeros, even where `eps` is 0.

    ::

        y = x / max(‖x‖, eps)

    Examples
    --------
    >>> normalize([3e200, 4e200])
    array([0.6, 0.8])
    """
    plan = unit_length_plan(x.shape, axis, eps)
    return normalized(plan, x, None, None, statistics(plan, x, None), out)[0]


@backward_of(normalize, "x")
def normalize_backward(
    grad: Floats, x: Floats, axis: int = -1, eps: float = 1e-12, *, out: Out = None
) -> Array:
    """The gradient of `normalize`.

    Since ``dy_i/dx_j = (δ_ij - y_i y_j) / ‖x‖``::

        dx = (grad - y * sum(grad * y)) / ‖x‖,  or grad / eps where ‖x‖ < eps
    """
    return gradients(unit_length_plan(x.shape, axis, eps), grad, x, None, None, None, (out, None, None))[0]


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
