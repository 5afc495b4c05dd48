"""A scanner is a few formulas over a *state*: a tuple of numbers that summarises a stretch of a line."""

from typing import NamedTuple

from numba.extending import typeof_impl

from ..._lang import Formula, Static, formula
from ..._lang import identity as as_it_is
from ..reduce.reducer import State, in_float64


class Scanner(NamedTuple):
    identity: tuple[float, ...]
    """The state of no elements."""
    lift: Formula
    """``lift(*inputs)`` is the state of one element."""
    merge: Formula
    """``merge(a, b)`` joins two stretches, of which the scan meets `a` first. It is associative."""
    finish: Formula
    """``finish(before, after, *inputs)`` gives an element's outputs, from the states around it."""
    settle: Formula = as_it_is
    """Applied to a running state at least once for each vector of elements."""
    reverse: bool = False
    wide: bool = False
    """Whether to compute in float64, where rounding errors would pile up along a line."""

    def formulas(self) -> tuple[Formula, Formula]:
        """``working(inputs)``, which converts them, and ``blank(inputs)``: `identity` in that dtype."""
        numbers, working = self.identity, in_float64 if self.wide else as_it_is

        @formula
        def blank(inputs: State) -> State:
            return tuple(working(inputs)[0].constant(number) for number in numbers)

        return working, blank


typeof_impl.register(Scanner)(lambda scanner, context: Static(scanner))
