"""What both devices know about a reduction by segments: its geometry, and how a segment ends."""

from typing import NamedTuple

from ..._lang import Formula, Number, formula, like, select
from ..reduce.reducer import Reducer, State

NO_SEGMENT = -1
"""The id of a row that takes no part."""


class Segments(NamedTuple):
    number: int
    width: int
    groups: int
    """So many equal parts of the rows, in order, each go to their own equal part of the segments."""
    include_initial: bool


def closer(reducer: Reducer) -> Formula:
    """``close(state, size, initial, include_initial)``, which gives a segment's outputs."""
    (_, advance), finish = reducer.formulas(), reducer.finish

    @formula
    def close(state: State, size: Number, initial: State, include_initial: Number) -> State:
        if initial[0] is None:
            results = finish(state, like(size, state[0]))
            return tuple(None if y is None else select(size == 0, 0.0, y) for y in results)
        joins = include_initial | (size == 0)
        joined = tuple(select(joins, *pair) for pair in zip(advance(state, initial, size, size), state))
        return finish(joined, like(select(joins, size + 1, size), state[0]))

    return close
