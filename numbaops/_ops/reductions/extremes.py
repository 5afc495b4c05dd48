"""Largest and smallest elements, their places, and the smooth maximum."""

from typing import Any

import numpy as np

from ..._algorithms.elementwise import map_elements
from ..._algorithms.reduce import Reducer
from ..._algorithms.scan import scan
from ..._dispatch.front import (
    Array,
    Flag,
    Floats,
    Indices,
    Ints,
    Out,
    Saved,
    around_axis,
    backward_of,
    check_shape,
    empty,
    fail,
    fill,
    forward_of,
    inline,
    op,
    padded,
    result,
)
from .axes import Axes, aligned, device, reduced, reduced_axes, state_of
from .formulas import EXPONENTIALS, MAXIMUM, MINIMUM, logsumexp_gradient
from .scanners import RUNNING_LOG_SUM, RUNNING_LOG_SUM_GRADIENT, RUNNING_NORMALIZER


@inline
def routed(
    reducer: Reducer, grad: Array, x: Array, axes: Axes, signs: Array | None, saved: Any, out: Array | None
) -> Array:
    """Zeros, with `grad` at each extreme, times the sign of `signs` there."""
    upstream, dx = aligned(grad, axes), result(out, x.shape, x)
    (positions,) = state_of(reducer, x, axes, None, saved, 1, np.int64)
    fill(dx, 0)
    device(x).route(upstream, positions, signs, dx)
    return dx


@inline
def _index_of(reducer: Reducer, x: Array, axes: Axes, out: Array | None) -> Array:
    if axes.length == 0:
        fail(ValueError, "x has shape {}, with no elements along axis", x.shape)
    indices = result(out, axes.shape, x, np.int64)
    (positions,) = reduced(reducer, x, axes, None, None)[1]
    usual_rank = 1, 1, 1, 1  # lower ranks share its kernel
    device(x).localize(positions, padded(x.shape, usual_rank), padded(axes.kept, usual_rank), indices)
    return indices


@op(saves=True, reduces="any order")
def max(
    x: Floats, axis: Ints | None = None, keepdims: Flag = False, *, out: Out = None
) -> tuple[Array, Saved]:
    """The largest element over `axis`. It is NaN if any element is, and ``-inf`` if there are none.

    Examples
    --------
    >>> max(np.array([[1.0, 5.0], [4.0, 3.0]]), axis=1)
    array([5., 4.])
    """
    return reduced(MAXIMUM, x, reduced_axes(x.shape, axis, keepdims), None, out)


@backward_of(max, "x")
def max_backward(
    grad: Floats,
    x: Floats,
    axis: Ints | None = None,
    keepdims: Flag = False,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `max`. The result is a copy of the first largest element, which gets all of `grad`."""
    return routed(MAXIMUM, grad, x, reduced_axes(x.shape, axis, keepdims), None, saved, out)


@op(saves=True, reduces="any order")
def min(
    x: Floats, axis: Ints | None = None, keepdims: Flag = False, *, out: Out = None
) -> tuple[Array, Saved]:
    """The smallest element over `axis`. It is NaN if any element is, and ``inf`` if there are none.

    Examples
    --------
    >>> min(np.array([[1.0, 5.0], [4.0, 3.0]]), axis=1)
    array([1., 3.])
    """
    return reduced(MINIMUM, x, reduced_axes(x.shape, axis, keepdims), None, out)


@backward_of(min, "x")
def min_backward(
    grad: Floats,
    x: Floats,
    axis: Ints | None = None,
    keepdims: Flag = False,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `min`. The result is a copy of the first smallest element, which gets all of `grad`."""
    return routed(MINIMUM, grad, x, reduced_axes(x.shape, axis, keepdims), None, saved, out)


@op(reduces="in order")
def argmax(x: Floats, axis: Ints | None = None, keepdims: Flag = False, *, out: Out = None) -> Indices:
    """The index of the first largest element over `axis`, where NaN counts as the largest.

    Over several axes it is a flat index among those, in the order that they have in `x`.

    Examples
    --------
    >>> argmax(np.array([[1.0, 5.0, 5.0], [4.0, 3.0, 2.0]]), axis=1)
    array([1, 0])
    """
    return _index_of(MAXIMUM, x, reduced_axes(x.shape, axis, keepdims), out)


@op(reduces="in order")
def argmin(x: Floats, axis: Ints | None = None, keepdims: Flag = False, *, out: Out = None) -> Indices:
    """The index of the first smallest element over `axis`, where NaN counts as the smallest. See `argmax`.

    Examples
    --------
    >>> argmin(np.array([[1.0, 5.0, 1.0], [4.0, 3.0, 2.0]]), axis=1)
    array([0, 2])
    """
    return _index_of(MINIMUM, x, reduced_axes(x.shape, axis, keepdims), out)


@op(saves=True, reduces="any order")
def logsumexp(
    x: Floats, axis: Ints | None = None, keepdims: Flag = False, *, out: Out = None
) -> tuple[Array, Saved]:
    """The logarithm of the sum of exponentials over `axis`, without overflow.

    ::

        y = m + log1p(sum(exp(x - m)) - 1),  m = max(x)

    The maximum's own 1 is never added, so a small term beside it survives.

    Examples
    --------
    >>> logsumexp(np.array([[1000.0, 1000.0]]), axis=1)
    array([1000.69314718])
    """
    return reduced(EXPONENTIALS, x, reduced_axes(x.shape, axis, keepdims), None, out)


@backward_of(logsumexp, "x")
def logsumexp_backward(
    grad: Floats,
    x: Floats,
    axis: Ints | None = None,
    keepdims: Flag = False,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `logsumexp`.

    The slope of the logarithm is one over the sum, which leaves a softmax::

        dx = grad * exp(x - m) / sum(exp(x - m))

    Elements that are all ``-inf`` get zeros, and those of ``+inf`` share all of `grad`.
    """
    axes = reduced_axes(x.shape, axis, keepdims)
    upstream, dx = aligned(grad, axes), result(out, x.shape, x)
    peak, inverse = state_of(EXPONENTIALS, x, axes, None, saved, 2, None)
    map_elements(logsumexp_gradient, x.shape, (x, upstream, peak, inverse), (), (dx,))
    return dx


@op
def logcumsumexp(x: Floats, axis: int = -1, *, out: Out = None) -> Array:
    """The running `logsumexp` along `axis`.

    ::

        y[i] = m[i] + log(sum(exp(x[: i + 1] - m[i]))),  m[i] = max(x[: i + 1])

    Examples
    --------
    >>> logcumsumexp(np.array([-np.inf, 1000.0, 1000.0]))
    array([         -inf, 1000.        , 1000.69314718])
    """
    lines, y = around_axis(x.shape, axis), result(out, x.shape, x)
    scan(RUNNING_LOG_SUM, lines, (x,), (y,))
    return y


@backward_of(logcumsumexp, "x")
def logcumsumexp_backward(grad: Floats, x: Floats, axis: int = -1, *, out: Out = None) -> Array:
    """The gradient of `logcumsumexp`.

    ``x[i]`` is in every sum from ``i`` on, and its slope in each is its softmax there::

        dx[i] = sum(grad[k] * exp(x[i] - y[k]) for k >= i)

    That is ``exp(x[i] - m[i])`` times a running sum from the end, in which no exponent is positive.
    An element of ``-inf`` gets zero.
    """
    lines = around_axis(x.shape, axis)
    check_shape("grad", grad, x.shape)
    dx, peak, inverse = result(out, x.shape, x), empty(x.shape, x), empty(x.shape, x)
    scan(RUNNING_NORMALIZER, lines, (x,), (peak, inverse))
    scan(RUNNING_LOG_SUM_GRADIENT, lines, (x, grad, peak, inverse), (dx,))
    return dx


max_forward = forward_of(max)
min_forward = forward_of(min)
logsumexp_forward = forward_of(logsumexp, reduces="any order")
