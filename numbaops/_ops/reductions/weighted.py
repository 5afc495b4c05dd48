"""The weighted average."""

from typing import Any, NamedTuple

from ..._algorithms.elementwise import map_elements
from ..._algorithms.reduce import SCALED_SUM, reduce
from ..._dispatch.front import (
    Array,
    Flag,
    Floats,
    Ints,
    Out,
    Saved,
    Shape,
    backward_of,
    check_saved,
    checked_axis,
    compiled_as,
    copy,
    empty,
    fail,
    forward_of,
    gradient,
    inline,
    length_of,
    op,
    padded,
    replaced,
    result,
    saved_parts,
    several,
)
from ..._lang import times
from ..._runtime import duplicate
from .axes import Axes, aligned, device, reduced_axes
from .formulas import (
    average_gradients,
    halved_term,
    mended_average,
    plain_average,
    quotient,
    scaled_average_gradients,
)
from .sums import averaged, broadcast_back


class Placing(NamedTuple):
    """How the weights lie against `x`."""

    shape: Shape
    """Their shape once it broadcasts against `x`."""
    totals: Shape
    """The same with ones at the reduced axes."""
    order: Shape
    """The transposition that puts their axes in the order of those of `x`."""
    back: Shape
    """Its inverse."""
    sorted: Shape
    """Their shape after it."""
    permuted: bool


@inline(memoize=True)
def _placing(shape: Shape, weights: Shape, axis: Shape | None, kept: Shape) -> Placing:
    if weights == shape:
        return Placing(shape, kept, weights, weights, weights, False)
    if axis is None:
        fail(TypeError, "weights has shape {} and x has shape {}, so axis must be given", weights, shape)
    return _placing_along(shape, weights, _present(axis))


@inline
def _present(axis: Shape | None) -> Shape:
    return () if axis is None else axis


@inline
def _placing_along(shape: Shape, weights: Shape, axis: Shape) -> Placing:
    broadcast_axes = ones = padded((), shape)
    order, back, ordered, permuted = weights, weights, weights, False
    if len(axis) != len(weights):
        fail(ValueError, "weights has shape {}, but x has shape {} and axis is {}", weights, shape, axis)
    for i in range(len(weights)):
        k, length, place = checked_axis(length_of(axis, i), len(shape)), length_of(weights, i), 0
        if length != length_of(shape, k):
            fail(ValueError, "weights has shape {}, but x has shape {} and axis is {}", weights, shape, axis)
        for j in range(len(axis)):
            place += checked_axis(length_of(axis, j), len(shape)) < k
        broadcast_axes, ordered = replaced(broadcast_axes, k, length), replaced(ordered, place, length)
        order, back, permuted = replaced(order, place, i), replaced(back, i, place), permuted or place != i
    return Placing(broadcast_axes, ones, order, back, ordered, permuted)


def _transposed(x: Array, order: Shape) -> Array:
    """A C-contiguous copy with its axes in this `order`."""
    return duplicate(x.transpose(order))


@compiled_as(_transposed)
def _compiled_transposed(x: Any, order: Any) -> Any:
    return _transposed if x.ndim > 1 else lambda x, order: x


@inline
def _placed(weights: Array, placing: Placing) -> Array:
    return (_transposed(weights, placing.order) if placing.permuted else weights).reshape(placing.shape)


@inline
def _weighted(x: Array, weights: Array, axes: Axes, placing: Placing) -> tuple[Array, Array, Array]:
    """The averages, and the `SCALED_SUM` of the weights."""
    y, weight = empty(axes.kept, x), empty(placing.totals, x)
    (scale,) = reduce(SCALED_SUM, weights, placing.totals, weight, None)
    if device(x).reports_zero(weight):
        fail(ZeroDivisionError, "weights sum to zero")
    map_elements(times, x.shape, (x, weights), (), (y,))
    map_elements(plain_average, axes.kept, (y, weight, scale), (), (y,))
    if device(x).may_have_overflowed(y):
        half = empty(axes.kept, x)
        map_elements(halved_term, x.shape, (x, weights, weight, scale), (), (half,))
        map_elements(mended_average, axes.kept, (y, half), (), (y,))
    return y, weight, scale


@inline
def _saved_or_weighted(
    saved: Any, x: Array, weights: Array, axes: Axes, placing: Placing
) -> tuple[Array, Array, Array]:
    if saved is None:
        return _weighted(x, weights, axes, placing)
    y, weight, scale = saved_parts(saved, 3)
    check_saved(y, axes.kept, x)
    check_saved(weight, placing.totals, x)
    check_saved(scale, placing.totals, x)
    return y, weight, scale


@inline
def _weights_target(dweights: Array | None, placing: Placing) -> Array | None:
    if dweights is None:
        return None
    return empty(placing.shape, dweights) if placing.permuted else dweights.reshape(placing.shape)


@inline
def _deliver_weights(target: Array, placing: Placing, dweights: Array | None) -> None:
    if dweights is not None and placing.permuted:
        copy(_transposed(target.reshape(placing.sorted), placing.back), dweights)


@op(saves=True)
def average(
    x: Floats,
    axis: Ints | None = None,
    weights: Floats | None = None,
    keepdims: Flag = False,
    *,
    out: Out = None,
) -> tuple[Array, Saved]:
    """The weighted mean over `axis`: ``y = sum(x * weights) / sum(weights)``.

    `weights` has the shape of `x`, or the lengths of `axis` in the order given. Without it this is
    `mean`. Weights that sum to zero raise `ZeroDivisionError`, or give NaN on a GPU. Where either sum
    overflows, the result is computed again from weights that sum to 1.

    Examples
    --------
    >>> average(np.array([[1.0, 5.0]]), axis=1, weights=np.array([3.0, 1.0]))
    array([2.])
    """
    axes = reduced_axes(x.shape, axis, keepdims)
    if weights is None:
        return averaged(x, axes, out), None
    placing, y = _placing(x.shape, weights.shape, axis, axes.kept), result(out, axes.shape, x)
    saved = _weighted(x, _placed(weights, placing), axes, placing)
    copy(saved[0], y.reshape(axes.kept))
    return y, saved


@backward_of(average, "x", "weights", skips=True)
def average_backward(
    grad: Floats,
    x: Floats,
    axis: Ints | None = None,
    weights: Floats | None = None,
    keepdims: Flag = False,
    *,
    saved: Saved = None,
    out: Out = None,
) -> tuple[Array, Array]:
    """The gradients of `average`.

    By the quotient rule, with ``W = sum(weights)``::

        dx = grad * weights / W
        dweights = grad * (x - y) / W,  summed over the axes that share a weight
    """
    axes = reduced_axes(x.shape, axis, keepdims)
    out_x, out_weights = several(out, 2)
    upstream, dx, dweights = aligned(grad, axes), gradient(out_x, x), gradient(out_weights, weights)
    if weights is None:
        return dx if dx is None else broadcast_back(grad, axes, axes.length, dx), dweights
    placing = _placing(x.shape, weights.shape, axis, axes.kept)
    placed, target = _placed(weights, placing), _weights_target(dweights, placing)
    (y, weight, scale), share = _saved_or_weighted(saved, x, placed, axes, placing), empty(axes.kept, x)
    map_elements(quotient, axes.kept, (upstream, weight), (), (share,))
    if device(x).may_be_scaled(scale):
        map_elements(scaled_average_gradients, x.shape, (x, placed, share, y, scale), (), (dx, target))
    else:  # reading a fifth operand costs a quarter of the time
        map_elements(average_gradients, x.shape, (x, placed, share, y), (), (dx, target))
    _deliver_weights(target, placing, dweights)
    return dx, dweights


average_forward = forward_of(average)
