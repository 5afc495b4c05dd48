"""A reducer is a few formulas over a *state*: a tuple of numbers that summarises some elements."""

from typing import Any, NamedTuple

from numba.extending import typeof_impl

from ..._lang import Formula, Number, Static, formula, is_finite, mean_of_shrunk, select, shrunk, wide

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
    """``finish(state, parameter)`` gives as many numbers: the result, then what a backward needs, or None."""
    shortcut: Any = None
    """On the CPU, ``shortcut(block, position, identity)`` may give ``(True, state)`` for adjacent elements.

    They fit in the first-level cache. It gives False for data that needs the care of `step`.
    """

    def __eq__(self, other: object) -> bool:
        """Kernels are cached by their reducer, and an identity of -0.0 gives other bits than one of 0.0."""
        return type(other) is Reducer and self[:] == other[:] and repr(self[0]) == repr(other[0])

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self[:])

    def of_states(self) -> "Reducer":
        """The reducer that carries on from this one's partial states."""
        return self._replace(step=None, shortcut=None)

    def formulas(self) -> tuple[Formula, Formula]:
        """``blank(planes)``, which is `identity` in their dtypes, and `step` for a tuple of inputs."""
        identity, step, merge = self[:3]

        @formula
        def blank(planes: State) -> State:
            models = planes + planes[:1] * len(identity)  # fields without a plane follow the first
            return tuple(model.constant(number) for model, number in zip(models, identity))

        @formula
        def advance(state: State, inputs: State, seen: Number, position: Number) -> State:
            return step(state, *inputs, seen, position) if step else merge(state, inputs)

        return blank, advance


typeof_impl.register(Reducer)(lambda reducer, context: Static(reducer))


@formula
def add_states(a: State, b: State) -> State:
    return tuple(left + right for left, right in zip(a, b))


@formula
def in_each_lane(state: State) -> State:
    return tuple(number.broadcast() for number in state)


@formula
def in_float64(state: State) -> State:
    return tuple(None if number is None else wide(number) for number in state)


@formula
def unchanged(state: State, _: Any) -> State:
    return state


@formula
def _divided(state: State, divisor: Number) -> State:
    return (state[0] / divisor,)


SUM = Reducer((0.0,), None, add_states, _divided)
"""The sum, divided by the parameter."""


@formula
def _add_plain_and_shrunk(state: State, x: Number, seen: Number, position: Number) -> State:
    return state[0] + x, state[1] + shrunk(x)


@formula
def _mean(state: State, count: Number) -> State:
    total, shrunk_total = state
    return select(is_finite(total), total / count, mean_of_shrunk(shrunk_total, count)), None


MEAN = Reducer((0.0, 0.0), _add_plain_and_shrunk, add_states, _mean)
"""The mean of as many elements as the parameter says. A shrunk sum stands in where the plain one overflows.

Carrying both hides behind the loads, and needs no second pass, nor a GPU's host to look at the result.
"""


@formula
def _scaled_sum(state: State, _: Any) -> State:
    total, shrunk_total = state
    one = total.constant(1)
    return select(is_finite(total), total, shrunk_total), select(is_finite(total), one, shrunk(one))


SCALED_SUM = MEAN._replace(finish=_scaled_sum)
"""``(sum * scale, scale)``, where `scale` is 1 unless the sum overflows."""
