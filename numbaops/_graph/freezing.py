"""Placeholder."""

from .graph import Graph


def frozen(graph: Graph) -> Graph:
    return graph
