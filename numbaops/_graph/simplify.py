"""Two passes from graph to graph: one drops dead work, and one repeated work."""

import dataclasses
from typing import Any

import numpy as np

from .graph import ARRAY, COPY, Graph, Node, Routine, Variable, replaced


def without_dead_nodes(graph: Graph) -> Graph:
    needed, kept = {*graph.outputs, *graph.updates.values()}, []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.results):
            needed.update(node.inputs)
            kept.append(node)
    return dataclasses.replace(graph, nodes=kept[::-1])


def without_repeats(graph: Graph) -> Graph:
    """Use the first of nodes that are equal. A copy of an immutable variable is that variable."""
    first: dict[Any, Node] = {}
    same: dict[Variable, Variable] = {}
    kept = []

    def original(x: Variable) -> Variable:
        return same.get(x, x)

    for node in graph.nodes:
        node.arguments = replaced(Variable, original, node.arguments)
        if node.op == COPY:
            same[node.results[0]] = node.arguments[0]
            continue
        is_opaque = node.op == ARRAY or (isinstance(node.op, Routine) and node.op.in_python)
        key = (
            node.op,
            node.repeats,
            _keyed(node.arguments),
            *[(y.shape, y.dtype, y.on_gpu) for y in node.results],
        )
        if is_opaque or (earlier := first.setdefault(key, node)) is node:
            kept.append(node)
        else:
            same.update(zip(node.results, earlier.results))
    updates = {position: original(x) for position, x in graph.updates.items()}
    return Graph(graph.inputs, kept, list(map(original, graph.outputs)), updates)


def _keyed(arguments: Any) -> Any:
    """Variables compare by identity, and floats by their text, in which -0.0 is not 0.0."""
    return replaced(
        Variable | float | np.floating,
        lambda x: ("variable", id(x)) if type(x) is Variable else repr(x),
        arguments,
    )


def simplified(graph: Graph) -> Graph:
    return without_repeats(without_dead_nodes(graph))
