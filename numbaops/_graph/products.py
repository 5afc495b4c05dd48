"""Rewrites of matrix products: of their scales, and of dense layers that are mostly overhead."""

import collections
import dataclasses
import operator

from .._dispatch.records import function_named
from .._ops.linalg.products import scaled_product
from .._runtime.arrays import SKIP
from .calls import routine_for
from .graph import MAP, Graph, Node, Routine, Variable
from .rewriting import MULTIPLY, Rewriter, applying, known, op_of, rewritten

SMALL_WEIGHT = 1 << 13  # elements: a product reads so few in place, if they run along its outputs

SCALED_MATMUL = Routine("scaled matmul", scaled_product, strided=(0, 1))
_DIVIDE = applying(operator.truediv)


def with_scales_in_products(graph: Graph) -> Graph:
    """A product applies the constant factor that follows it, as attention's does, while it stores."""

    def rule(rewriter: Rewriter, node: Node) -> Variable | None:
        if node.op != MAP or node.arguments[1] not in (MULTIPLY, _DIVIDE):
            return None
        (y,), (_, expression, x, operand) = node.results, node.arguments
        if op_of(x.node) != "matmul" and expression == MULTIPLY:
            x, operand = operand, x
        if op_of(x.node) != "matmul" or rewriter.uses[x] != 1 or x.shape != y.shape:
            return None
        if (factor := known(operand)) is None or factor.size != 1 or not 1e-30 < abs(factor.item()) < 1e30:
            return None
        alpha = factor.item() if expression == MULTIPLY else 1 / factor.item()
        return rewriter.add(SCALED_MATMUL, (*x.node.arguments[:2], alpha, None), y.shape, y.dtype)

    return rewritten(graph, rule) if any(op_of(node) == "matmul" for node in graph.nodes) else graph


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


def with_products_rewritten(graph: Graph) -> Graph:
    return with_shared_weights_transposed(with_biases_summed_apart(with_scales_in_products(graph)))
