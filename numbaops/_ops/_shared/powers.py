"""Norms of any positive order p, as ``unit * total^(1/p)`` with ``total = sum((|x| / unit)^p)``.

The unit is the largest magnitude, which keeps the powers in range. Below order 1 it is 1.
"""

import math

from ..._algorithms.elementwise import map_elements
from ..._algorithms.reduce import Reducer, State, reduce, unchanged
from ..._compiler.errors import fail
from ..._lang import Array, Number, formula, inline, like, maths, maximum, select, sign
from ..._runtime import Shape, empty, fill


@formula
def _with_magnitude(state: State, x: Number, seen: Number, position: Number) -> State:
    return (maximum(state[0], abs(x)),)


@formula
def _larger_state(a: State, b: State) -> State:
    return (maximum(a[0], b[0]),)


_PEAK = Reducer((0.0,), _with_magnitude, _larger_state, unchanged)


@formula
def _relative_power(x: Number, unit: Number, exponent: Number) -> Number:
    return maths.power(select(abs(x) == unit, 1.0, abs(x) / unit), like(exponent, x))


@formula
def length(unit: Number, total: Number, order: Number) -> Number:
    return unit * maths.power(total, like(1 / order, total))


@formula
def length_slope(x: Number, unit: Number, total: Number, order: Number) -> Number:
    """``sign(x) (|x| / length)^(p - 1)``, and 0 at 0. At infinite order, the largest share a slope of 1."""
    size = _relative_power(x, unit, order - 1) * maths.power(total, like(1 / order - 1, total))
    return select(x == 0, 0.0, sign(x) * size)


@inline
def check_order(ord: float) -> None:
    if not 0 < ord <= math.inf:
        fail(ValueError, "ord must be positive, not {}", ord)


@inline
def power_sums(x: Array, kept: Shape, order: float) -> tuple[Array, Array]:
    """`unit` and `total`, in the shape `kept`."""
    unit, total = empty(kept, x), empty(kept, x)
    if order < 1:
        fill(unit, 1.0)
    else:
        reduce(_PEAK, x, kept, unit, None)
    map_elements(_relative_power, x.shape, (x, unit), (order,), (total,))
    return unit, total
