"""Softmax and its logarithm."""

from functools import partial
from typing import Any

from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Saved,
    Shape,
    around_axis,
    backends,
    backward_of,
    check_saved,
    check_shape,
    empty,
    forward_of,
    inline,
    op,
    result,
)
from . import cpu

__all__ = [
    "log_softmax",
    "log_softmax_backward",
    "log_softmax_forward",
    "softmax",
    "softmax_backward",
    "softmax_forward",
]

device = backends(__name__)


@inline
def _normalized(logarithm: bool, x: Array, axis: int, y: Array) -> Array:
    device(x).normalize(logarithm, around_axis(x.shape, axis), x, y)
    return y


@inline
def _input_gradient(logarithm: bool, grad: Array, x: Array, axis: int, saved: Array, out: Array) -> Array:
    lines = around_axis(x.shape, axis)
    check_shape("grad", grad, x.shape)
    dx = result(out, x.shape, x)
    if saved is None:
        y = _normalized(logarithm, x, axis, empty(x.shape, x))
    else:
        check_saved(saved, x.shape, x)
        y = saved
    device(x).differentiate(logarithm, lines, grad, y, dx)
    return dx


def _plan(logarithm: bool, shape: Shape, axis: int) -> Any:
    return shape, partial(cpu.normalize, logarithm, around_axis(shape, axis))


@op(saves=True, plan=partial(_plan, False))
def softmax(x: Floats, axis: int = -1, *, out: Out = None) -> tuple[Array, Saved]:
    """Turn the scores along `axis` into probabilities.

    ::

        y = exp(x - m) / sum(exp(x - m)),  m = max(x)

    A line that is all ``-inf`` gives zeros. Entries of ``+inf`` share all of the probability.

    Examples
    --------
    >>> softmax(np.log([1.0, 3.0]))
    array([0.25, 0.75])
    """
    y = _normalized(False, x, axis, result(out, x.shape, x))
    return y, y


@backward_of(softmax, "x")
def softmax_backward(
    grad: Floats, x: Floats, axis: int = -1, *, saved: Saved = None, out: Out = None
) -> Array:
    """The gradient of `softmax`.

    Since ``dy_i/dx_j = y_i (δ_ij - y_j)``::

        dx = y * (grad - sum(grad * y))
    """
    return _input_gradient(False, grad, x, axis, saved, out)


@op(saves=True, plan=partial(_plan, True))
def log_softmax(x: Floats, axis: int = -1, *, out: Out = None) -> tuple[Array, Saved]:
    """The logarithm of `softmax`.

    ::

        y = (x - m) - log(sum(exp(x - m))),  m = max(x)

    The maximum is subtracted first, since a large one would swallow the logarithm. A line that is
    all ``-inf`` stays so.

    Examples
    --------
    >>> log_softmax(np.float32([1e8, 1e8]))
    array([-0.6931472, -0.6931472], dtype=float32)
    """
    y = _normalized(True, x, axis, result(out, x.shape, x))
    return y, y


@backward_of(log_softmax, "x")
def log_softmax_backward(
    grad: Floats, x: Floats, axis: int = -1, *, saved: Saved = None, out: Out = None
) -> Array:
    """The gradient of `log_softmax`.

    Since ``dy_i/dx_j = δ_ij - exp(y_j)``::

        dx = grad - exp(y) * sum(grad)

    A line that is all ``-inf`` gets zeros.
    """
    return _input_gradient(True, grad, x, axis, saved, out)


softmax_forward = forward_of(softmax)
log_softmax_forward = forward_of(log_softmax)
