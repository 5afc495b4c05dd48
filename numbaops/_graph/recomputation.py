"""`checkpoint` in a graph: what the backward reads from inside one is computed again, just before."""

import dataclasses
from typing import NamedTuple

from .graph import ARRAY, FULL, Graph, Node, Variable, replaced


class Checkpoint(NamedTuple):
    start: int
    stop: int
    """The range of its nodes."""
    kept: set[Variable]
    """Its results."""


def with_recomputation(graph: Graph, checkpoints: list[Checkpoint]) -> Graph:
    """At the first later use of a value from inside a checkpoint, repeat its nodes. Most are dead."""
    dropped = {
        y: checkpoint
        for checkpoint in checkpoints
        for node in graph.nodes[checkpoint.start : checkpoint.stop]
        for y in node.results
        if y not in checkpoint.kept and node.op not in (ARRAY, FULL)
    }
    nodes: list[Node] = []
    copies: dict[Variable, Variable] = {}

    def repeat(checkpoint: Checkpoint) -> None:
        for node in graph.nodes[checkpoint.start : checkpoint.stop]:
            if node.op not in (ARRAY, FULL):
                arguments = replaced(Variable, lambda x: copies.get(x, x), node.arguments)
                results = [Variable(y.shape, y.dtype, y.on_gpu, y.recorder) for y in node.results]
                nodes.append(Node(node.op, arguments, results, repeats=True))
                copies.update([pair for pair in zip(node.results, results) if pair[0] in dropped])

    for position, node in enumerate(graph.nodes if dropped else ()):
        late = {x for x in node.inputs if x in dropped and dropped[x].stop <= position}
        for x in node.inputs:
            if x in late and x not in copies:
                repeat(dropped[x])
        chosen = {x: copies[x] if x in late else x for x in node.inputs}
        node.arguments = replaced(Variable, chosen.__getitem__, node.arguments)
        nodes.append(node)
    return dataclasses.replace(graph, nodes=nodes) if dropped else graph
