"""The recorded graph: nodes whose results are immutable variables."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._autodiff.tape import Abstract
from .._runtime.arrays import Shape


class Spec(NamedTuple):
    """What a graph knows of an array."""

    shape: Shape
    dtype: np.dtype[Any]


class Variable(Abstract):
    """An array whose values are known only when the program runs."""

    __slots__ = "is_weak", "node", "on_gpu", "recorder"

    def __init__(self, shape: Shape, dtype: Any, on_gpu: bool = False, recorder: Any = None) -> None:
        self.shape, self.dtype, self.on_gpu, self.recorder = shape, np.dtype(dtype), on_gpu, recorder
        self.is_weak = False
        """Whether it stands for a Python number, which takes the dtype of the array that it meets."""
        self.node: Any = None
        """What gives it. An input has none."""

    def __repr__(self) -> str:
        # NumPy replaces our error about a run-time length with its own, which shows this.
        return (
            f"run-time {self.dtype}, see static_argnums"
            if self.is_weak
            else f"{self.dtype}{list(self.shape)}"
        )


class RunTime(NamedTuple):
    """An option whose value is the one element of an array."""

    array: Any


@dataclass(frozen=True)
class Routine:
    """A function of arrays and options that allocates its results, as a front does."""

    name: str
    function: Callable[..., Any]
    strided: tuple[int, ...] = ()
    """The positions of the arguments that need not be C-contiguous."""
    updates: tuple[int, ...] = ()
    """The positions of those that it writes to. Their new values follow its own results."""
    op: Any = None
    """The `Function` that it is the front of. The last argument is then ``out``, if that has one."""
    in_python: bool = False
    """Whether only the interpreter can run it."""
    takes_epilogue: bool = False
    """Whether its last two arguments are an epilogue for its result, and that epilogue's other input."""

    @property
    def is_users(self) -> bool:
        """Whether it is a user's Python, which may do anything."""
        return self.in_python and self.op is None


# The other kinds of node, with their arguments.
FULL = "full"  # (number,)
ARRAY = "array"  # (Held,): memory that the program refers to
COPY = "copy"  # (x,)
VIEW = "view"  # (x, the name of a function in `views`, its option)
MAP = "map"  # (label, expression, *inputs), broadcast together, with each result summed to its own shape
JOIN = "join"  # (axis, *parts)
OVERWRITE = "overwrite"  # (x, basic key, values)


@dataclass(eq=False)
class Held:
    array: Any
    is_frozen: bool
    """Whether it is the program's own copy, and so never changes."""


@dataclass(eq=False)
class Node:
    op: Routine | str
    arguments: tuple[Any, ...]
    """Variables and options, which may be in tuples."""
    results: list[Variable]
    repeats: bool = False
    """Whether it repeats an earlier node on purpose, so that the memory of that one's results is free."""

    def __post_init__(self) -> None:
        for y in self.results:
            y.node = self

    @property
    def name(self) -> str:
        return self.op if isinstance(self.op, str) else self.op.name

    @property
    def inputs(self) -> list[Variable]:
        return instances(Variable, self.arguments)


@dataclass
class Graph:
    inputs: list[Variable] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Variable] = field(default_factory=list)
    updates: dict[int, Variable] = field(default_factory=dict)
    """By an input's position, what the program leaves in it."""


def instances(cls: Any, items: tuple[Any, ...]) -> list[Any]:
    """Each instance of `cls` in nested tuples."""
    found = []
    for x in items:
        if isinstance(x, cls):
            found.append(x)
        elif type(x) in (tuple, RunTime):
            found += instances(cls, x)
    return found


def replaced(cls: Any, function: Callable[[Any], Any], x: Any) -> Any:
    """`x` with `function` applied to its `instances` of `cls`."""
    if isinstance(x, cls):
        return function(x)
    if type(x) is tuple:
        return tuple([replaced(cls, function, item) for item in x])
    return RunTime(replaced(cls, function, x.array)) if type(x) is RunTime else x
