"""Replacing nodes of a graph, one at a time, by others that give the same variable."""

import collections
import dataclasses
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._lang.expressions import Expression
from . import views
from .graph import ARRAY, FULL, VIEW, Graph, Held, Node, Routine, Variable
from .simplify import without_dead_nodes


def applying(function: Any) -> Expression:
    return Expression(2, ((function, (0, 1)),), (2,))


ADD, SUBTRACT, MULTIPLY = map(applying, (operator.add, operator.sub, operator.mul))


class Rewriter:
    """Collects the new nodes."""

    def __init__(self, graph: Graph) -> None:
        self.nodes: list[Node] = []
        read = [x for node in graph.nodes for x in node.inputs]
        self.uses = collections.Counter([*read, *graph.outputs, *graph.updates.values()])

    def add(self, op: Routine | str, arguments: tuple[Any, ...], shape: Any, dtype: Any) -> Variable:
        self.nodes.append(Node(op, arguments, [y := Variable(tuple(shape), dtype)]))
        return y

    def constant(self, array: np.ndarray) -> Variable:
        array = np.asarray(array, order="C")
        return self.add(ARRAY, (Held(array, True),), array.shape, array.dtype)

    def view(self, x: Variable, name: str, option: Any) -> Variable:
        return self.add(VIEW, (x, name, option), views.shape_after(x.shape, name, option), x.dtype)


Rule = Callable[[Rewriter, Node], Variable | None]
"""Adds nodes, and gives the result of the last. Or it adds none, and gives None."""


def rewritten(graph: Graph, rule: Rule) -> Graph:
    """Offer `rule` each node on the host that has one result, which is not empty."""
    rewriter = Rewriter(graph)
    for node in graph.nodes:
        y, *others = node.results
        if others or y.on_gpu or not y.size or rule(rewriter, node) is None:
            rewriter.nodes.append(node)
        else:
            rewriter.nodes[-1] = dataclasses.replace(rewriter.nodes[-1], results=[y])
    return without_dead_nodes(dataclasses.replace(graph, nodes=rewriter.nodes))


def op_of(node: Node | None) -> str:
    """The key of the op that `node` calls, if any."""
    return node.op.op.key if node and isinstance(node.op, Routine) and node.op.op else ""


def known(x: Any) -> np.ndarray | None:
    """The values of the variable `x`, if they are frozen."""
    node = x.node if type(x) is Variable and not x.on_gpu else None
    if node is None:
        return None
    if node.op == ARRAY and node.arguments[0].is_frozen:
        return node.arguments[0].array
    if node.op == FULL:
        return np.broadcast_to(node.arguments[0], x.shape)
    if node.op == VIEW and (base := known(node.arguments[0])) is not None:
        return views.FUNCTIONS[node.arguments[1]](
            np.ascontiguousarray(base).reshape(base.shape), node.arguments[2]
        )
    return None
