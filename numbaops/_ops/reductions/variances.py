"""Norms, variance and standard deviation."""

import math
from typing import Any

from ..._algorithms.elementwise import map_elements, map_same_shape
from ..._dispatch.front import (
    Array,
    Flag,
    Floats,
    Ints,
    Out,
    Saved,
    backward_of,
    check_saved,
    forward_of,
    inline,
    op,
    result,
    saved_parts,
    zeros,
)
from .._shared.powers import check_order, length, power_sums
from .axes import Axes, aligned, reduced, reduced_axes, state_of
from .extremes import routed
from .formulas import (
    DEVIATIONS,
    EUCLIDEAN,
    LARGEST_MAGNITUDE,
    MAGNITUDES,
    SQUARES,
    deviations_gradient,
    magnitudes_gradient,
    norm_gradient,
    powers_gradient,
    squares_gradient,
)


@inline
def _freedom(axes: Axes, ddof: int) -> float:
    return max(float(axes.length) - ddof, 0.0)


@inline
def _variance_gradient(
    root: bool, grad: Array, x: Array, axes: Axes, ddof: int, saved: Any, out: Array | None
) -> Array:
    upstream, dx = aligned(grad, axes), result(out, x.shape, x)
    state = state_of(DEVIATIONS, x, axes, (_freedom(axes, ddof), root), saved, 5, None)
    map_elements(deviations_gradient, x.shape, (x, upstream) + state[:4], (), (dx,))
    return dx


@inline
def _saved_sums(x: Array, axes: Axes, ord: float, saved: Any) -> tuple[Array, ...]:
    if saved is None:
        return power_sums(x, axes.kept, ord)
    for plane in saved_parts(saved, 2):
        check_saved(plane, axes.kept, x)
    return saved


@op(reduces="any order")
def squared_norm(x: Floats, axis: Ints | None = None, keepdims: Flag = False, *, out: Out = None) -> Array:
    """``sum(x²)`` over `axis`.

    Examples
    --------
    >>> squared_norm(np.array([[3.0, 4.0]]), axis=1)
    array([25.])
    """
    return reduced(SQUARES, x, reduced_axes(x.shape, axis, keepdims), 1.0, out)[0]


@backward_of(squared_norm, "x")
def squared_norm_backward(
    grad: Floats, x: Floats, axis: Ints | None = None, keepdims: Flag = False, *, out: Out = None
) -> Array:
    """The gradient of `squared_norm`: ``dx = 2 * x * grad``."""
    upstream, dx = aligned(grad, reduced_axes(x.shape, axis, keepdims)), result(out, x.shape, x)
    map_elements(squares_gradient, x.shape, (x, upstream), (), (dx,))
    return dx


@op(saves=True, reduces="any order")
def norm(
    x: Floats, axis: Ints | None = None, keepdims: Flag = False, ord: float = 2, *, out: Out = None
) -> tuple[Array, Saved]:
    """The vector norm over `axis`: ``sum(|x|^ord)^(1/ord)``, or ``max(|x|)`` for ``inf``. `ord` is positive.

    The powers neither overflow nor vanish. Two axes give no matrix norm: their elements are one vector.

    Examples
    --------
    >>> norm(np.float32([[3e20, 4e20]]), axis=1)
    array([5.e+20], dtype=float32)
    """
    check_order(ord)
    axes = reduced_axes(x.shape, axis, keepdims)
    if ord == 2:
        return reduced(EUCLIDEAN, x, axes, None, out)
    if ord != 1 and ord != math.inf:
        y, sums = result(out, axes.shape, x), power_sums(x, axes.kept, ord)
        map_same_shape(length, sums, (ord,), (y,))
        return y, sums
    unused = zeros(axes.kept, x)  # in compiled code, what is saved has one type for every `ord`
    if ord == 1:
        return reduced(MAGNITUDES, x, axes, 1.0, out)[0], (unused, unused)
    return reduced(LARGEST_MAGNITUDE, x, axes, None, out)[0], (unused, unused)


@backward_of(norm, "x")
def norm_backward(
    grad: Floats,
    x: Floats,
    axis: Ints | None = None,
    keepdims: Flag = False,
    ord: float = 2,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `norm`.

    ::

        dx = grad * sign(x) * (|x| / y)^(ord - 1),  from y^ord = sum(|x|^ord); 0 where x is
        dx = grad * sign(x) at the first largest |x|, and 0 elsewhere,  for inf
    """
    check_order(ord)
    axes = reduced_axes(x.shape, axis, keepdims)
    if ord == math.inf:
        return routed(LARGEST_MAGNITUDE, grad, x, axes, x, None, out)
    upstream, dx = aligned(grad, axes), result(out, x.shape, x)
    if ord == 1:
        map_elements(magnitudes_gradient, x.shape, (x, upstream), (), (dx,))
    elif ord != 2:
        unit, total = _saved_sums(x, axes, ord, saved)
        map_elements(powers_gradient, x.shape, (x, upstream, unit, total), (ord,), (dx,))
    else:
        unscale, inverse = state_of(EUCLIDEAN, x, axes, None, saved, 2, None)
        map_elements(norm_gradient, x.shape, (x, upstream, unscale, inverse), (), (dx,))
    return dx


@op(saves=True, reduces="any order")
def var(
    x: Floats, axis: Ints | None = None, keepdims: Flag = False, ddof: int = 0, *, out: Out = None
) -> tuple[Array, Saved]:
    """The variance over `axis`, in one pass that is accurate for data far from 0.

    ::

        y = sum((x - mean(x))²) / max(n - ddof, 0)

    Examples
    --------
    >>> var(np.float32([[40000, 40001, 40002, 40003]]), axis=1)
    array([1.25], dtype=float32)
    """
    axes = reduced_axes(x.shape, axis, keepdims)
    return reduced(DEVIATIONS, x, axes, (_freedom(axes, ddof), False), out)


@backward_of(var, "x")
def var_backward(
    grad: Floats,
    x: Floats,
    axis: Ints | None = None,
    keepdims: Flag = False,
    ddof: int = 0,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `var`.

    The deviations sum to 0, so the mean's own slope drops out::

        dx = grad * 2 * (x - mean(x)) / (n - ddof)
    """
    return _variance_gradient(False, grad, x, reduced_axes(x.shape, axis, keepdims), ddof, saved, out)


@op(saves=True, reduces="any order")
def std(
    x: Floats, axis: Ints | None = None, keepdims: Flag = False, ddof: int = 0, *, out: Out = None
) -> tuple[Array, Saved]:
    """The standard deviation over `axis`: ``√var(x)``, also where the variance itself is out of range.

    Examples
    --------
    >>> std(np.float32([[1e30, -1e30]]), axis=1)
    array([1.e+30], dtype=float32)
    """
    axes = reduced_axes(x.shape, axis, keepdims)
    return reduced(DEVIATIONS, x, axes, (_freedom(axes, ddof), True), out)


@backward_of(std, "x")
def std_backward(
    grad: Floats,
    x: Floats,
    axis: Ints | None = None,
    keepdims: Flag = False,
    ddof: int = 0,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `std`.

    It is that of `var`, divided by ``2 y``, and zeros where ``y`` is 0::

        dx = grad * (x - mean(x)) / ((n - ddof) * y)
    """
    return _variance_gradient(True, grad, x, reduced_axes(x.shape, axis, keepdims), ddof, saved, out)


norm_forward = forward_of(norm, reduces="any order")
var_forward = forward_of(var, reduces="any order")
std_forward = forward_of(std, reduces="any order")
