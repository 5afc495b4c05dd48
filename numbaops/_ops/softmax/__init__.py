"""Softmax and its logarithm."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..._algorithms.rows import IN_PASSES, map_rows
from ..._algorithms.rows import cpu as on_cpu
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Saved,
    Shape,
    around_axis,
    backward_of,
    check_saved,
    check_shape,
    forward_of,
    inline,
    op,
    result,
    wide_empty,
)
from . import passes, rows

__all__ = [
    "log_softmax",
    "log_softmax_backward",
    "log_softmax_forward",
    "softmax",
    "softmax_backward",
    "softmax_forward",
]

IN_PASSES.update(passes.OF_ROW_FUNCTIONS)


@inline
def _normalized(row_function: Callable[..., None], x: Array, axis: int, y: Array) -> Array:
    map_rows(row_function, 4, around_axis(x.shape, axis), x, None, y)
    return y


@inline
def _output(row_function: Callable[..., None], x: Array, axis: int, saved: Array | None) -> Array:
    if saved is None:
        return _normalized(row_function, x, axis, wide_empty(x.shape, x))
    check_saved(saved, x.shape, x)
    return saved


def _plan(row_function: Callable[..., None], shape: Shape, axis: int) -> Any:
    lines = around_axis(shape, axis)
    return shape, lambda x, y: on_cpu.map_rows(row_function, 4, lines, x, None, y)


@op(saves=True, halves=True, plan=partial(_plan, rows.softmax))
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
    y = _normalized(rows.softmax, x, axis, result(out, x.shape, x))
    return y, y


@backward_of(softmax, "x", halves=True)
def softmax_backward(
    grad: Floats, x: Floats, axis: int = -1, *, saved: Saved = None, out: Out = None
) -> Array:
    """The gradient of `softmax`.

    Since ``dy_i/dx_j = y_i (δ_ij - y_j)``::

        dx = y * (grad - sum(grad * y))

    A constant added to `grad` changes nothing. Where one ``y`` is near 1, its `grad` is subtracted from
    all first, so that the difference does not cancel.
    """
    check_shape("grad", grad, x.shape)
    lines, dx = around_axis(x.shape, axis), result(out, x.shape, x)
    map_rows(rows.softmax_backward, 2, lines, grad, _output(rows.softmax, x, axis, saved), dx)
    return dx


@op(saves=True, halves=True, plan=partial(_plan, rows.log_softmax))
def log_softmax(x: Floats, axis: int = -1, *, out: Out = None) -> tuple[Array, Saved]:
    """The logarithm of `softmax`.

    ::

        y = (x - m) - log(sum(exp(x - m))),  m = max(x)

    The maximum is subtracted first, since a large one would swallow the logarithm. Its own term
    stays out of the sum, so a probability near 1 keeps its tiny logarithm. A line that is all ``-inf``
    stays so.

    Examples
    --------
    >>> log_softmax(np.float32([1e8, 1e8]))
    array([-0.6931472, -0.6931472], dtype=float32)
    """
    y = _normalized(rows.log_softmax, x, axis, result(out, x.shape, x))
    return y, y


@backward_of(log_softmax, "x", halves=True)
def log_softmax_backward(
    grad: Floats, x: Floats, axis: int = -1, *, saved: Saved = None, out: Out = None
) -> Array:
    """The gradient of `log_softmax`.

    Since ``dy_i/dx_j = δ_ij - exp(y_j)``::

        dx = grad - exp(y) * sum(grad)

    These sum to 0. Where one probability is near 1 its difference would cancel, so it gets minus the
    sum of the others. A line that is all ``-inf`` gets zeros.
    """
    check_shape("grad", grad, x.shape)
    lines, dx = around_axis(x.shape, axis), result(out, x.shape, x)
    map_rows(rows.log_softmax_backward, 4, lines, grad, _output(rows.log_softmax, x, axis, saved), dx)
    return dx


softmax_forward = forward_of(softmax)
log_softmax_forward = forward_of(log_softmax)
