"""Rewrites of dense layers that pay where they are small, and so mostly overhead."""

import collections
import dataclasses

from .._dispatch.records import function_named
from .._runtime.arrays import SKIP
from .calls import routine_for
from .graph import Graph, Node, Variable
from .rewriting import Rewriter, op_of, rewritten

SMALL_WEIGHT = 1 << 13  # elements: a product reads so few in place, if they run along its outputs


def with_biases_summed_apart(graph: Graph) -> Graph:
    """The gradient of a small layer's bias becomes a sum, which fuses with the loop that gives its terms."""
    nodes = []
    for node in graph.nodes:
        if op_of(node) == "linear_backward":
            grad, x, weight, bias, out = node.arguments
            has_bias = bias is not None and (out is None or out[2] is not SKIP)
            if has_bias and weight.size <= SMALL_WEIGHT and not grad.on_gpu and len(node.results) > 1:
                *others, dbias = node.results
                nodes.append(Node(routine_for(function_named("sum_to")), (grad, bias.shape, None), [dbias]))
                node = Node(node.op, (grad, x, weight, None, out and (*out[:2], None)), others)
        nodes.append(node)
    return dataclasses.replace(graph, nodes=nodes)


def with_shared_weights_transposed(graph: Graph) -> Graph:
    """A small weight that several layers share, as in an unrolled loop, is transposed once for them all."""
    uses = collections.Counter([node.arguments[1] for node in graph.nodes if op_of(node) == "linear"])
    transposed: dict[Variable, Variable] = {}

    def rule(rewriter: Rewriter, node: Node) -> Variable | None:
        if op_of(node) != "linear" or uses[weight := node.arguments[1]] < 4 or weight.size > SMALL_WEIGHT:
            return None
        if weight not in transposed:  # a reshape to one axis makes the copy
            flat = rewriter.view(rewriter.view(weight, "transpose", (1, 0)), "reshape", (weight.size,))
            columns = rewriter.view(flat, "reshape", weight.shape[::-1])
            transposed[weight] = rewriter.view(columns, "transpose", (1, 0))
        (y,), (x, _, *others) = node.results, node.arguments
        return rewriter.add(node.op, (x, transposed[weight], *others), y.shape, y.dtype)

    return rewritten(graph, rule) if max(uses.values(), default=0) >= 4 else graph


def with_small_layers_rewritten(graph: Graph) -> Graph:
    return with_shared_weights_transposed(with_biases_summed_apart(graph))
