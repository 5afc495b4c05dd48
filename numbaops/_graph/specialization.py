"""A function traced for one key: its program, and how to call that with nested arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._autodiff.mutable import Mutable
from .._autodiff.tape import is_live, plain
from .._compiler.nested import leaves, map_leaves
from .closures import is_data
from .graph import Variable
from .program import Program
from .recorder import fingerprint
from .tracing import Trace
from .trees import Getter, Static, as_leaf, builder, flatten, named_leaves

Named = dict[str, Any]
"""A call's arguments by name: the positional ones in order, and then the keywords."""


class Specialization:
    def __init__(self, f: Callable[..., Any], name: str, freeze: bool, named: Named, positional: int) -> None:
        trace = Trace(name, freeze)
        with trace.active():
            traced = [_traced(trace, *item) for item in named.items()]
            keywords = list(named)[positional:]
            given = [leaves(x) for x in traced]
            result = trace.call_function(
                f, freeze, traced[:positional], dict(zip(keywords, traced[positional:]))
            )
            trace.substitution.finish()
            _check_containers(name, named, traced, given)
            self.result_kinds: list[Any] = []
            """For each leaf of the result: the number of its output or argument, or its constant value."""
            self.build = builder(result, _Outputs(trace, self.result_kinds).getter_for)
            self.result = map_leaves(lambda _: None, result)
            for position, x in enumerate(trace.arrays):
                if x.storage.version:
                    trace.graph.updates[position] = _value(name, x)
        self.program = Program(trace.finish(), trace.names, freeze)
        self.sources = trace.sources
        self.hidden_key = self._hidden([])
        positions = {id(x): k for k, x in enumerate(trace.graph.inputs)}
        self.watched = [
            (positions.get(id(x)), array, fingerprint(array)) for x, array in trace.watched.items()
        ]
        self.has_state = bool(self.sources or self.watched)

    def _hidden(self, arguments: list[Any]) -> list[Any]:
        """Add the hidden arguments, as they are now, to `arguments`. Gives their key."""
        key: list[Any] = []
        for source in self.sources:
            for x in leaves(source.get()):
                if is_data(x):
                    flatten((x,), key, arguments)
                else:
                    key.append(x if type(x) in (bool, int, float, str) else id(x))
        return key

    def is_current(self, arguments: list[Any]) -> bool:
        """Whether what the function closes over still suits the program. If so, `arguments` gets it too."""
        extended = list(arguments)
        if self._hidden(extended) != self.hidden_key:
            return False
        if any(fingerprint(array if k is None else extended[k]) != found for k, array, found in self.watched):
            return False
        arguments[:] = extended
        return True


def _traced(trace: Trace, name: str, tree: Any) -> Any:
    names = iter([path for path, _ in named_leaves(name, tree)])

    def traced(x: Any) -> Any:
        path, leaf = next(names), as_leaf(x)
        if leaf is None:
            return x.value if type(x) is Static else x
        return trace.argument(path, leaf, isinstance(x, int | float | np.generic))

    return map_leaves(traced, tree)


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
    return plain(value)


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
            self.kinds.append(("constant", y))
            return lambda outputs, arguments: y
        value = self.trace.lift(_value(self.trace.name, y) if isinstance(y, Mutable) else y)
        number = self.known.setdefault(id(y), len(self.trace.graph.outputs))
        self.trace.graph.outputs[number:] = [value, *self.trace.graph.outputs[number + 1 :]]
        is_scalar = isinstance(y, Mutable) and y.is_scalar and not value.on_gpu
        self.kinds.append(("scalar" if is_scalar else "array", number))
        if not is_scalar:
            return lambda outputs, arguments: outputs[number]
        if value.is_weak:
            return lambda outputs, arguments: outputs[number].item()
        return lambda outputs, arguments: outputs[number][()]
