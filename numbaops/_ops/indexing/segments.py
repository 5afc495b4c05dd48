"""Reductions and softmax over the rows that share an id."""

from ..._algorithms.indices import check_indices
from ..._algorithms.reduce import Reducer, State, add_states
from ..._algorithms.reduce.exponentials import NORMALIZER
from ..._algorithms.segments import Segments, gather_by_id, reduce_by_id
from ..._dispatch.front import (
    Array,
    Floats,
    Indices,
    Out,
    Shape,
    backward_of,
    check_at_least_zero,
    check_shape,
    empty,
    fail,
    inline,
    length_of,
    op,
    product,
    replaced,
    result,
)
from ..._lang import DOMINANT, Number, exp_nonpositive, formula, select, shifted
from .combining import Reduce, gradient_of, reducer_of, tables_of

__all__ = ["segment_reduce", "segment_reduce_backward", "segment_softmax", "segment_softmax_backward"]


@inline
def _checked(x: Array, segment_ids: Array, num_segments: int) -> tuple[Segments, Shape]:
    """The geometry, and the shape of an array with a row for each segment."""
    if x.ndim == 0:
        fail(ValueError, "x must have shape (N, ...), not {}", x.shape)
    check_shape("segment_ids", segment_ids, (length_of(x.shape, 0),))
    check_at_least_zero("num_segments", num_segments)
    check_indices("segment_ids", segment_ids, 0, num_segments)
    return Segments(num_segments, product(x.shape, 1, x.ndim), 1, False), replaced(x.shape, 0, num_segments)


@op
def segment_reduce(
    x: Floats, segment_ids: Indices, num_segments: int, reduce: Reduce = "sum", *, out: Out = None
) -> Array:
    """Combine the rows of `x` that have the same id. The ids may come in any order.

    ::

        y[s] = reduce(x[p] for p where segment_ids[p] == s)

    An empty segment gives 0, whatever `reduce` is. An extreme is NaN if any of its elements is.

    Examples
    --------
    >>> segment_reduce([1.0, 2.0, 4.0], [2, 0, 2], 3)
    array([2., 0., 5.])
    """
    segments, shape = _checked(x, segment_ids, num_segments)
    y = result(out, shape, x)
    reduce_by_id(reducer_of(reduce), segments, segment_ids, (x,), None, (y,))
    return y


@backward_of(segment_reduce, "x")
def segment_reduce_backward(
    grad: Floats,
    x: Floats,
    segment_ids: Indices,
    num_segments: int,
    reduce: Reduce = "sum",
    *,
    out: Out = None,
) -> Array:
    """The gradient of `segment_reduce`. A row counts towards its own segment alone::

        dx[p] = grad[segment_ids[p]] * slope[p]

    The slope is 1 in a sum, one over the segment's size in a mean, and the product of the others in a
    product. The elements that tie for an extreme share a slope of 1, and the rest have none.
    """
    segments, shape = _checked(x, segment_ids, num_segments)
    check_shape("grad", grad, shape)
    dx = result(out, x.shape, x)
    tables = tables_of(reduce)(grad, segments, segment_ids, x, None)
    gather_by_id(gradient_of(reduce), segments.width, segment_ids, (x,), tables, dx)
    return dx


@formula
def _probability(x: Number, peak: Number, inverse: Number) -> Number:
    return exp_nonpositive(shifted(x, peak)) * inverse


@inline
def _softmax(x: Array, ids: Array, segments: Segments, shape: Shape, y: Array) -> Array:
    tables = empty(shape, x), empty(shape, x)
    reduce_by_id(NORMALIZER, segments, ids, (x,), None, tables)
    gather_by_id(_probability, segments.width, ids, (x,), tables, y)
    return y


@op
def segment_softmax(x: Floats, segment_ids: Indices, num_segments: int, *, out: Out = None) -> Array:
    """`softmax` down each column, over the rows of `x` that have the same id, in any order.

    ::

        y[p] = exp(x[p] - m) / sum(exp(x[q] - m) for q where segment_ids[q] == segment_ids[p])

    `m` is the segment's maximum. A segment that is all ``-inf`` gives zeros.

    Examples
    --------
    >>> segment_softmax(np.log([1.0, 7.0, 3.0]), [0, 1, 0], 2)
    array([0.25, 1.  , 0.75])
    """
    segments, shape = _checked(x, segment_ids, num_segments)
    return _softmax(x, segment_ids, segments, shape, result(out, x.shape, x))


@formula
def _add_weighted(state: State, y: Number, grad: Number, seen: Number, position: Number) -> State:
    weight = select(y > DOMINANT, 0.0, y)
    return add_states(state, (select(y > DOMINANT, grad, 0.0), weight * grad, weight))


@formula
def _pivot_and_mean(state: State, _: Number) -> State:
    pivot, weighted, weight = state
    return pivot, weighted - pivot * weight


_EXPECTED_GRAD = Reducer((0.0,) * 3, _add_weighted, add_states, _pivot_and_mean)
"""The `grad` of a dominant entry or else 0, and the mean of `grad` measured from that pivot."""


@formula
def _score_gradient(y: Number, grad: Number, pivot: Number, mean: Number) -> Number:
    return y * ((grad - pivot) - mean)


@backward_of(segment_softmax, "x")
def segment_softmax_backward(
    grad: Floats, x: Floats, segment_ids: Indices, num_segments: int, *, out: Out = None
) -> Array:
    """The gradient of `segment_softmax`.

    Within a segment ``dy[p]/dx[q] = y[p] (δ_pq - y[q])``, so::

        dx = y * (grad - segment_reduce(grad * y)[segment_ids])

    `grad` is measured from its value at a dominant entry, which its mean would otherwise cancel.
    """
    segments, shape = _checked(x, segment_ids, num_segments)
    check_shape("grad", grad, x.shape)
    dx, tables = result(out, x.shape, x), (empty(shape, x), empty(shape, x))
    y = _softmax(x, segment_ids, segments, shape, empty(x.shape, x))
    reduce_by_id(_EXPECTED_GRAD, segments, segment_ids, (y, grad), None, tables)
    gather_by_id(_score_gradient, segments.width, segment_ids, (y, grad), tables, dx)
    return dx
