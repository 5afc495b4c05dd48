"""The five ways to combine the elements that meet at one place, and their gradients."""

from collections.abc import Callable
from math import inf
from typing import Any, Literal, NamedTuple

from ..._algorithms.items import each
from ..._algorithms.reduce import MEAN, Planes, Reducer, State, add_states, empty_planes, unchanged
from ..._algorithms.reduce.products import FACTORS, PRODUCT, product_gradient
from ..._algorithms.segments import Segments, reduce_by_id, segment_sizes
from ..._dispatch.front import Array, empty, inline
from ..._lang import Formula, Number, formula, like, maximum, minimum, select, specialized

Reduce = Literal["sum", "mean", "prod", "max", "min"]


class Combination(NamedTuple):
    reducer: Reducer
    tables: Callable[..., Planes]
    """``tables(grad, segments, ids, x, initial)``: what the gradient needs to know about each segment."""
    gradient: Formula
    """``gradient(x, *tables)``, for one element."""


@inline
def _grad_alone(grad: Array, segments: Segments, ids: Array, x: Array, initial: Array | None) -> Planes:
    return (grad,)


@inline
def _divide_row(s: int, grad: Array, sizes: Array, extra: int, shares: Array) -> None:
    size = like(max(sizes[s] + extra, 1), grad)
    for column in range(grad.shape[1]):
        shares[s, column] = grad[s, column] / size


@inline
def _shares(grad: Array, segments: Segments, ids: Array, x: Array, initial: Array | None) -> Planes:
    shape = segments.number, segments.width
    shares = empty(shape, grad)
    if shares.size:
        arguments = grad.reshape(shape), segment_sizes(ids, shape[0]), int(segments.include_initial), shares
        each(_divide_row, shape[0], 4 * shape[1], arguments)
    return (shares,)


def _grad_and_states(reducer: Reducer) -> Callable[..., Planes]:
    @inline
    def tables(grad: Array, segments: Segments, ids: Array, x: Array, initial: Array | None) -> Planes:
        states = empty_planes(reducer, 0, grad.shape, grad)
        reduce_by_id(reducer, segments, ids, (x,), initial, states)
        return (grad,) + states

    return tables


@formula
def _passed_on(x: Number, grad: Number) -> Number:
    return grad


def _if_extreme(x: Number, extreme: Number, value: Number) -> Number:
    """`value` if `x` is the extreme, else 0. Any NaN is the extreme."""
    return select((x == extreme) | (x != x), value, 0.0)


@formula
def _shared_among_ties(x: Number, grad: Number, extreme: Number, ties: Number) -> Number:
    return _if_extreme(x, extreme, grad / ties)


def _extreme(worst: float, better: Formula) -> Combination:
    @formula
    def merge(a: State, b: State) -> State:
        """The extreme and, if the states count them, its ties."""
        best = better(a[0], b[0])
        return best, *(_if_extreme(a[0], best, m) + _if_extreme(b[0], best, n) for m, n in zip(a[1:], b[1:]))

    @formula
    def step(state: State, x: Number, seen: Number, position: Number) -> State:
        return merge(state, (x, x.constant(1)))

    with_ties = Reducer((worst, 0.0), step, merge, unchanged)
    return Combination(with_ties._replace(identity=(worst,)), _grad_and_states(with_ties), _shared_among_ties)


# A sum starts from -0.0, which leaves a lone element as it is, even to the sign of a zero.
_COMBINATIONS = {
    "sum": Combination(Reducer((-0.0,), None, add_states, unchanged), _grad_alone, _passed_on),
    "mean": Combination(MEAN._replace(identity=(-0.0, -0.0)), _shares, _passed_on),
    "prod": Combination(PRODUCT, _grad_and_states(FACTORS), product_gradient),
    "max": _extreme(-inf, maximum),
    "min": _extreme(inf, minimum),
}


@specialized
def reducer_of(reduce: str) -> Any:
    return _COMBINATIONS[reduce].reducer


@specialized
def tables_of(reduce: str) -> Any:
    return _COMBINATIONS[reduce].tables


@specialized
def gradient_of(reduce: str) -> Any:
    return _COMBINATIONS[reduce].gradient
