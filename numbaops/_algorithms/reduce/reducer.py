"""A reducer is a few formulas over a *state*: a tuple of numbers that summarises some elements."""

from typing import Any, NamedTuple

from numba.extending import typeof_impl

from ..._lang import Formula, Number, Static, formula

State = tuple[Number, ...]


class Reducer(NamedTuple):
    identity: tuple[Any, ...]
    """The state of no elements. A float has the data's dtype, and an int is int64."""
    step: Formula | None
    """``step(state, x, seen, position)`` adds an element to a short run that holds `seen` of them.

    `position` is its flat index in the whole array. None means that an element is itself a state.
    """
    merge: Formula
    """``merge(a, b)`` joins two states, whose elements may lie in any order."""
    finish: Formula
    """``finish(state, parameter)`` gives as many numbers: the result, then what a backward needs."""
    shortcut: Any = None
    """On the CPU, ``shortcut(block, position, identity)`` may give ``(True, state)`` for adjacent elements.

    They fit in the first-level cache. It gives False for data that needs the care of `step`.
    """

    def of_states(self) -> "Reducer":
        """The reducer that carries on from this one's partial states."""
        return self._replace(step=None, shortcut=None)

    def formulas(self) -> tuple[Formula, Formula]:
        """``blank(planes)``, which is `identity` in their dtypes, and `step` for a tuple of inputs."""
        identity, step, merge = self[:3]

        @formula
        def blank(planes: State) -> State:
            return tuple(plane.constant(number) for plane, number in zip(planes, identity))

        @formula
        def advance(state: State, inputs: State, seen: Number, position: Number) -> State:
            return step(state, *inputs, seen, position) if step else merge(state, inputs)

        return blank, advance


typeof_impl.register(Reducer)(lambda reducer, context: Static(reducer))


@formula
def add_states(a: State, b: State) -> State:
    return tuple(left + right for left, right in zip(a, b))


@formula
def _divided(state: State, divisor: Number) -> State:
    return (state[0] / divisor,)


SUM = Reducer((0.0,), None, add_states, _divided)
"""The sum, divided by the parameter."""
