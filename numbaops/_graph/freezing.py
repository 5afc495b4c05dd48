"""With ``freeze``: doing once the work that depends only on frozen arrays."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dispatch.records import function_named
from .calls import routine_for
from .graph import ARRAY, FULL, MAP, VIEW, Graph, Held, Node, RunTime, Variable
from .layout import with_weights_packed
from .rewriting import ADD, MULTIPLY, SUBTRACT, Rewriter, known, op_of, rewritten
from .simplify import without_dead_nodes

Evaluate = Callable[[Graph], list[np.ndarray]]

_OUTPUT_AXIS = {"conv1d": -2, "conv2d": -3, "conv3d": -4, "linear": -1}
"""The ops whose first arguments are ``x, weight, bias``, and the axis of their results' channels."""


def frozen(graph: Graph, evaluate: Evaluate) -> Graph:
    """`evaluate` gives the outputs of a graph that has no inputs."""
    graph = with_constants_folded(graph, evaluate)
    return with_weights_packed(with_channels_folded(graph))


def with_constants_folded(graph: Graph, evaluate: Evaluate) -> Graph:
    """Views and filled arrays take no time or memory, and so stay as they are."""
    constant: set[Variable] = set()
    folded: list[Variable] = []
    stored: set[Variable] = set()
    for node in graph.nodes:
        is_opaque = getattr(node.op, "in_python", False)
        if is_opaque or node.results[0].on_gpu or not constant.issuperset(node.inputs):
            continue
        if node.op != ARRAY or node.arguments[0].is_frozen:
            constant.update(node.results)
            if node.op == ARRAY or not stored.isdisjoint(node.inputs):
                stored.update(node.results)
                folded += node.results * (node.op not in (ARRAY, FULL, VIEW))
    if not folded:
        return graph
    values = dict(zip(folded, evaluate(without_dead_nodes(Graph([], graph.nodes, folded)))))
    nodes = []
    for node in graph.nodes:
        is_folded = node.results[0] in values
        nodes += [Node(ARRAY, (Held(values[y], True),), [y]) for y in node.results] if is_folded else [node]
    return without_dead_nodes(dataclasses.replace(graph, nodes=nodes))


def with_channels_folded(graph: Graph) -> Graph:
    """Move each scale and shift of the channels, batch norm's included, into the weights before it."""
    return rewritten(rewritten(graph, _in_simpler_ops), _fold_into_weights)


def _in_simpler_ops(rewriter: Rewriter, node: Node) -> Variable | None:
    """A product by a frozen matrix becomes `linear`, and batch norm with frozen statistics, arithmetic."""
    (y,) = node.results
    if op_of(node) == "matmul" and len(node.arguments[1].shape) == 2 and known(node.arguments[1]) is not None:
        x, weight = node.arguments[0], rewriter.view(node.arguments[1], "transpose", (1, 0))
        return rewriter.add(routine_for(function_named("linear")), (x, weight, None, None), y.shape, y.dtype)
    if op_of(node) != "batch_norm":
        return None
    x, *given, eps, _ = node.arguments
    values: list[Any] = list(map(known, given))
    weight, bias, mean, var = values
    if mean is None or type(eps) is RunTime or [v is None for v in values] != [v is None for v in given]:
        return None
    with np.errstate(all="ignore"):
        scale = ((1 if weight is None else weight) / np.sqrt(np.add(var, eps, dtype=float))).astype(y.dtype)
    if not np.isfinite(scale).all():
        return None
    for expression, factor in (SUBTRACT, mean), (MULTIPLY, scale), (ADD, bias):
        if factor is not None:
            column = rewriter.constant(factor.reshape(-1, *[1] * (len(y.shape) - 2)))
            x = rewriter.add(MAP, ("batch_norm", expression, x, column), y.shape, y.dtype)
    return x


def _fold_into_weights(rewriter: Rewriter, node: Node) -> Variable | None:
    if node.op != MAP or node.arguments[1] not in (ADD, SUBTRACT, MULTIPLY):
        return None
    (y,), (_, expression, x, operand) = node.results, node.arguments
    if known(operand) is None and expression != SUBTRACT:
        x, operand = operand, x
    if op_of(x.node) not in _OUTPUT_AXIS or rewriter.uses[x] != 1 or x.shape != y.shape:
        return None
    source, given_weight, given_bias, *options = x.node.arguments
    weight, factor = known(given_weight), _per_channel(known(operand), y.shape, _OUTPUT_AXIS[op_of(x.node)])
    bias = np.zeros(given_weight.shape[0], y.dtype) if given_bias is None else known(given_bias)
    if weight is None or bias is None or factor is None:
        return None
    with np.errstate(all="ignore"):
        bias = expression.instructions[0][0](bias, factor)
        scaled = (weight.T * factor).T if expression == MULTIPLY else weight
    # A weight that overflowed or became 0 would turn infinities into NaN.
    is_faithful = scaled is weight or (np.isfinite(scaled).all() and ((scaled == 0) == (weight == 0)).all())
    if not (is_faithful and np.isfinite(bias).all()):
        return None
    folded = given_weight if scaled is weight else rewriter.constant(scaled), rewriter.constant(bias)
    return rewriter.add(x.node.op, (source, *folded, *options), y.shape, y.dtype)


def _per_channel(values: np.ndarray | None, shape: tuple[int, ...], axis: int) -> np.ndarray | None:
    """`values` as one for each channel, if they broadcast along all the other axes of `shape`."""
    if values is None:
        return None
    lengths = (1,) * (len(shape) - values.ndim) + values.shape
    return np.broadcast_to(values.ravel(), shape[axis]) if values.size == lengths[axis] else None
