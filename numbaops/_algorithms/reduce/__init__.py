"""Reductions over any axes, on both devices, for any front.

`x` is read once. The order of operations depends on its shape alone, and is a tree, so the error of
a sum grows as the logarithm of its length. A new reduction is a `Reducer`.
"""

from collections.abc import Callable
from typing import Any

from ..._lang import Array, inline
from ..._runtime.arrays import Shape, backends, empty
from . import cpu
from .planes import Planes, empty_planes
from .reducer import MEAN, SCALED_SUM, SUM, Reducer, State, add_states, unchanged

__all__ = [
    "MEAN",
    "SCALED_SUM",
    "SUM",
    "Planes",
    "Reducer",
    "State",
    "add_states",
    "empty_planes",
    "planned_mean",
    "planned_sum",
    "reduce",
    "sum_axis",
    "sum_down",
    "unchanged",
]

device = backends(__name__)


@inline
def reduce(reducer: Reducer, x: Array, kept: Shape, y: Array, parameter: Any) -> Planes:
    """Reduce `x` to the shape `kept`, which is its own with some lengths replaced by 1.

    The first number of each finished state goes into `y`, which has as many elements in any shape.
    The planes of the others are returned.
    """
    backend, others = device(x), empty_planes(reducer, 1, kept, x)
    stage, shape = backend.plan(x.shape, kept, True)
    if stage.last:
        backend.reduce_elements(reducer, stage, (x,), (y,) + others, parameter)
        return others
    states = empty_planes(reducer, 0, shape, x)
    backend.reduce_elements(reducer, stage, (x,), states, parameter)
    stage, shape = backend.plan(shape, kept, False)
    while not stage.last:
        fewer = empty_planes(reducer, 0, shape, x)
        backend.reduce_states(reducer, stage, states, fewer, parameter)
        states = fewer
        stage, shape = backend.plan(shape, kept, False)
    backend.reduce_states(reducer, stage, states, (y,) + others, parameter)
    return others


@inline
def sum_down(x: Array, kept: Shape, y: Array, divisor: float) -> None:
    """Sum `x` over the axes where `kept` has length 1, and divide. See `reduce`."""
    reduce(SUM, x, kept, y, divisor)


def planned_sum(shape: Shape, kept: Shape, divisor: float) -> Callable[[Array, Array], None] | None:
    """`sum_down` as ``run(x, y)`` for host arrays of this `shape`, if it takes one stage."""
    stage, _ = cpu.plan(shape, kept, True)
    return (lambda x, y: cpu.reduce_elements(SUM, stage, (x,), (y,), divisor)) if stage.last else None


def planned_mean(shape: Shape, kept: Shape, count: float) -> Callable[[Array, Array], None] | None:
    """`planned_sum` for the `MEAN` of `count` elements."""
    stage, _ = cpu.plan(shape, kept, True)
    if not stage.last:
        return None
    if cpu.stores_runs(stage):
        return lambda x, y: cpu.reduce_elements(MEAN, stage, (x,), (y, empty(y.shape, y)), count)
    return lambda x, y: cpu.reduce_elements(MEAN, stage, (x,), (y, y), count)  # the second is never touched


@inline
def sum_axis(x: Array, y: Array) -> None:
    """Sum the C-contiguous ``(outer, length, inner)`` array `x` into the ``(outer, inner)`` array `y`."""
    reduce(SUM, x, (x.shape[0], 1, x.shape[2]), y, 1.0)
