"""A function traced for one key: its program, and how to call that with nested arguments."""

from collections import deque
from collections.abc import Callable, Iterator, ValuesView
from typing import Any

import numpy as np

from .._autodiff.mutable import Mutable
from .._autodiff.tape import Batched, is_live, plain
from .._compiler.nested import leaves, map_leaves
from .graph import Variable
from .matching import Matcher
from .program import Program
from .recorder import fingerprint
from .references import searched
from .tracing import Trace
from .trees import Getter, Static, as_leaf, builder, named_leaves

Named = dict[str, Any]
"""A call's arguments by name: the positional ones in order, and then the keywords."""


class Specialization:
    def __init__(self, f: Callable[..., Any], name: str, freeze: bool, named: Named, positional: int) -> None:
        trace = Trace(name, freeze)
        with trace.active():
            traced = [_traced(trace, *item) for item in named.items()]
            if not freeze:  # after all the arguments, since it adds hidden ones
                trace.substitution.add_package_of(f)
                traced = [_with_stand_ins(trace, *item) for item in zip(named, traced)]
            given = [leaves(x) for x in traced]
            keywords = dict(zip(list(named)[positional:], traced[positional:]))
            result = trace.call_function(f, freeze, traced[:positional], keywords)
            self.surroundings = trace.substitution.finish(trace.reads)
            _check_containers(name, named, traced, given)
            self.result_kinds: list[Any] = []
            """For each leaf of the result: the number of its output or argument, or its constant value."""
            self.build = builder(result, _Outputs(trace, self.result_kinds).getter_for)
            self.result = map_leaves(lambda _: None, result)
            for position, x in enumerate(trace.arrays):
                if x.storage.version:
                    trace.graph.updates[position] = _value(name, x)
        self.program = Program(trace.finish(), trace.names, freeze)
        positions = {id(x): k for k, x in enumerate(trace.graph.inputs)}
        self.watched = [
            (positions.get(id(x)), array, fingerprint(array)) for x, array in trace.watched.items()
        ]
        self.has_state = bool(self.surroundings or self.watched)
        self.match: Matcher | None = None
        """It is written at the second call."""

    def is_current(self, arguments: list[Any]) -> bool:
        """Whether what the function closes over still suits the program. If so, `arguments` gets it too."""
        if (hidden := self.surroundings.arrays()) is None:
            return False
        for k, array, found in self.watched:
            if fingerprint(array if k is None else hidden[k - len(arguments)]) != found:
                return False
        arguments += hidden
        return True


def _traced(trace: Trace, name: str, tree: Any) -> Any:
    names = iter([path for path, _ in named_leaves(name, tree)])

    def traced(x: Any) -> Any:
        path, leaf = next(names), as_leaf(x)
        if leaf is None:
            return x.value if type(x) is Static else x
        return trace.argument(path, leaf, isinstance(x, int | float | np.generic))

    return map_leaves(traced, tree)


def _with_stand_ins(trace: Trace, name: str, tree: Any) -> Any:
    """A static argument, such as a model or a function, may lead to arrays as a closure does."""
    trace.substitution.watch_containers(tree)
    return map_leaves(lambda x: x if isinstance(x, Mutable) else trace.substitution.of(name, x), tree)


def _check_containers(function: str, named: Named, traced: list[Any], given: list[list[Any]]) -> None:
    for name, tree, before in zip(named, traced, given):
        if list(map(id, leaves(tree))) != list(map(id, before)):
            raise TypeError(
                f"{function}: it changes the container {name}, which the caller would never see. Write into "
                "its arrays, as in a[...] = b, or return the new values"
            )


def _value(name: str, x: Mutable) -> Variable:
    if is_live(value := x.read()):
        raise TypeError(
            f"{name}: it uses an array that grad traces but that is not one of its arguments: pass it as one"
        )
    if type(plain(value)) is Batched:
        raise TypeError(f"{name}: it returns or keeps an array from inside vmap, which has ended")
    return plain(value)


def _constant(trace: Trace, y: Any) -> Any:
    """A part of the result that is not an array. Every call returns this very object."""
    y = trace.substitution.original(y)
    inside = list(y) if isinstance(y, deque | ValuesView) else getattr(y, "__dict__", ())
    if isinstance(y, Iterator) or any(isinstance(x, Mutable) for x in searched(inside) or ()):
        raise TypeError(
            f"{trace.name}: it returns a {type(y).__name__}, but arrays must be returned in tuples, lists, "
            "dicts or dataclasses"
        )
    return y


class _Outputs:
    """Makes each array in a function's result an output of its graph."""

    def __init__(self, trace: Trace, kinds: list[Any]) -> None:
        self.trace, self.kinds = trace, kinds
        self.arguments = {
            id(x): k for k, x in enumerate(trace.arrays) if not x.is_scalar and not x.read().on_gpu
        }
        self.known: dict[int, int] = {}

    def getter_for(self, y: Any) -> Getter:
        if id(y) in self.arguments:
            position = self.arguments[id(y)]
            self.kinds.append(("argument", position))
            return lambda outputs, arguments: arguments[position]
        if not isinstance(y, Mutable | np.ndarray):
            y = _constant(self.trace, y)
            self.kinds.append(("constant", y))
            return lambda outputs, arguments: y
        value = self.trace.lift(_value(self.trace.name, y) if isinstance(y, Mutable) else y)
        number = self.known.setdefault(id(y), len(self.trace.graph.outputs))
        if number == len(self.trace.graph.outputs):
            self.trace.graph.outputs.append(value)
        is_scalar = isinstance(y, Mutable) and y.is_scalar and not value.on_gpu
        self.kinds.append(("scalar" if is_scalar else "array", number))
        if not is_scalar:
            return lambda outputs, arguments: outputs[number]
        if value.is_weak:
            return lambda outputs, arguments: outputs[number].item()
        return lambda outputs, arguments: outputs[number][()]
