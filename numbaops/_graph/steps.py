"""The steps of a program: loops over an expression, and calls of routines."""

from dataclasses import dataclass, field
from typing import Any

from .._lang.expressions import Expression
from .._runtime.arrays import Shape
from .graph import Routine, instances
from .views import Memory, View


@dataclass(eq=False)
class Loop:
    """An expression at every element of `shape`, which all its views have.

    Along an axis where an output has stride 0, its terms are multiplied by its scale and summed.
    """

    label: str
    shape: Shape
    expression: Expression
    inputs: list[View]
    outputs: list[View]
    scales: list[float]
    initializes: bool = False
    """Whether it only copies a value into memory that later steps update. `planning` may drop it."""
    is_final: bool = False
    """Whether it copies into an argument, which must wait until all else has read that."""
    partials: dict[int, View] = field(default_factory=dict)
    """By an output's number: where the loop leaves partial sums instead, for a later one to finish."""

    @property
    def targets(self) -> list[View]:
        return [self.partials.get(k, y) for k, y in enumerate(self.outputs)]

    @property
    def reads(self) -> list[Memory]:
        return [x.memory for x in self.inputs]

    @property
    def writes(self) -> list[Memory]:
        return [y.memory for y in self.targets]

    def is_summed(self, y: View) -> bool:
        return any(length != 1 and not stride for length, stride in zip(self.shape, y.strides))


@dataclass(eq=False)
class Call:
    """A routine on views. It leaves each of its results in the view at that place in `results`."""

    routine: Routine
    arguments: tuple[Any, ...]
    results: Any
    operands: list[View] = field(default_factory=list)
    """If its launches are known: the views that they number, temporaries included."""
    launches: Any = None

    @property
    def label(self) -> str:
        return self.routine.name

    @property
    def reads(self) -> list[Memory]:
        given = instances(View, self.arguments)
        if self.launches is None:
            return [x.memory for x in given]
        used = {operand for launch in self.launches for _, operand in launch.pointers}
        return [x.memory for number, x in enumerate(given) if number in used]

    @property
    def writes(self) -> list[Memory]:
        given = instances(View, self.arguments)
        own = self.operands[len(given) :] if self.launches is not None else instances(View, (self.results,))
        updated = instances(View, tuple([self.arguments[position] for position in self.routine.updates]))
        return [y.memory for y in (*own, *updated)]


Step = Loop | Call
