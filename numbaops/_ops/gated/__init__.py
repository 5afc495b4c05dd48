"""Gated linear units: one array times an activation of another."""

from typing import Literal

from ..._algorithms.elementwise import map_elements
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Shape,
    around_axis,
    backends,
    backward_of,
    broadcast_shape,
    check_shape,
    checked_axis,
    fail,
    gradient,
    inline,
    op,
    replaced,
    result,
    several,
)
from ..._lang import Number, maths
from ..elementwise.define import builtin, builtin_backward
from .formulas import exact_geglu, exact_geglu_backward, tanh_geglu, tanh_geglu_backward

__all__ = ["geglu", "geglu_backward", "glu", "glu_backward", "swiglu", "swiglu_backward"]

device = backends(__name__)

Approximation = Literal["none", "tanh"]


@inline(memoize=True)
def _halves(shape: Shape, axis: int) -> tuple[Shape, Shape]:
    """The result's shape, and `shape` as ``(outer, 2, run)``."""
    position = checked_axis(axis, len(shape))
    outer, length, inner = around_axis(shape, axis)
    if length % 2:
        fail(ValueError, "x has shape {}, but axis {} must have an even length", shape, axis)
    return replaced(shape, position, length // 2), (outer, 2, length // 2 * inner)


@op(halves=True)
def glu(x: Floats, axis: int = -1, *, out: Out = None) -> Array:
    """``a * σ(b)``, where ``a`` and ``b`` are the first and the second half of `x` along `axis`.

    Examples
    --------
    >>> glu([3.0, 0.0])
    array([1.5])
    """
    shape, split = _halves(x.shape, axis)
    y = result(out, shape, x)
    device(x).glu(x.reshape(split), y.reshape((split[0], split[2])))
    return y


@backward_of(glu, "x", halves=True)
def glu_backward(grad: Floats, x: Floats, axis: int = -1, *, out: Out = None) -> Array:
    """The gradient of `glu`: ``da = grad * σ(b)``, ``db = grad * a * σ(b) σ(-b)``."""
    shape, split = _halves(x.shape, axis)
    check_shape("grad", grad, shape)
    dx = result(out, x.shape, x)
    device(x).glu_backward(grad.reshape((split[0], split[2])), x.reshape(split), dx.reshape(split))
    return dx


@builtin
def swiglu(gate: Number, up: Number) -> Number:
    """``silu(gate) * up``, as in Llama's feed-forward layers.

    Examples
    --------
    >>> swiglu([0.0, 1.0], 2.0).round(4)
    array([0.    , 1.4621])
    """
    return maths.silu(gate) * up


@builtin_backward(swiglu)
def swiglu_backward(grad: Number, gate: Number, up: Number) -> tuple[Number, Number]:
    """The gradients of `swiglu`: ``dgate = grad * up * silu'(gate)``, ``dup = grad * silu(gate)``."""
    return grad * up * maths.silu_slope(gate), grad * maths.silu(gate)


def _either_geglu(gate: Number, up: Number, approximate: str) -> Number:
    return (tanh_geglu if approximate == "tanh" else exact_geglu)(gate, up)


@op(elementwise=True, formula=_either_geglu)
def geglu(gate: Floats, up: Floats, approximate: Approximation = "none", *, out: Out = None) -> Array:
    """``gelu(gate, approximate) * up``.

    Examples
    --------
    >>> geglu([0.0, 1.0], 2.0).round(4)
    array([0.    , 1.6827])
    """
    y = result(out, broadcast_shape(gate.shape, up.shape, "gate and up"), gate)
    if approximate == "tanh":
        map_elements(tanh_geglu, y.shape, (gate, up), (), (y,))
    else:
        map_elements(exact_geglu, y.shape, (gate, up), (), (y,))
    return y


def _either_geglu_backward(grad: Number, gate: Number, up: Number, approximate: str) -> Number:
    return (tanh_geglu_backward if approximate == "tanh" else exact_geglu_backward)(grad, gate, up)


@backward_of(geglu, "gate", "up", skips=True, formula=_either_geglu_backward)
def geglu_backward(
    grad: Floats, gate: Floats, up: Floats, approximate: Approximation = "none", *, out: Out = None
) -> tuple[Array, Array]:
    """The gradients of `geglu`: ``dgate = grad * up * gelu'(gate)``, ``dup = grad * gelu(gate)``."""
    shape, (out_gate, out_up) = broadcast_shape(gate.shape, up.shape, "gate and up"), several(out, 2)
    check_shape("grad", grad, shape)
    gradients = gradient(out_gate, gate), gradient(out_up, up)
    if approximate == "tanh":
        map_elements(tanh_geglu_backward, shape, (grad, gate, up), (), gradients)
    else:
        map_elements(exact_geglu_backward, shape, (grad, gate, up), (), gradients)
    return gradients
