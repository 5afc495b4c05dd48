"""With ``freeze``: packing weights, and keeping images channels-last from one convolution to the next.

A packed routine takes and gives ``(N, H, W, C)`` arrays, between two transposes. Those are views, and a
loop keeps its inputs' order in memory. So only the first and the last of a chain move any element.
"""

import math
from typing import Any

import numpy as np

from .._algorithms.elementwise.epilogue import NO_EPILOGUE
from .._compiler.halves import is_half
from .._dispatch.records import function_named
from .._lang import LANES
from .._ops.conv import packed, packed_depthwise, packed_winograd
from .._ops.conv.geometry import POINT, Axis, Window, sliding
from .._ops.pooling.windows import pooling
from .calls import routine_for
from .graph import JOIN, MAP, Graph, Node, Routine, Variable
from .rewriting import Rewriter, known, op_of, rewritten

PACKED_LINEAR = Routine("packed linear", packed.convolve, takes_epilogue=True)
PACKED_CONV = Routine("packed conv", packed.convolve, takes_epilogue=True)
WINOGRAD_CONV = Routine("Winograd conv", packed_winograd.convolve, takes_epilogue=True)
DEPTHWISE_CONV = Routine("depthwise conv", packed_depthwise.convolve, takes_epilogue=True)
MAX_POOL = Routine("channels-last max_pool", packed_depthwise.max_pool, takes_epilogue=True)

_TO_LAST, _TO_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
_ONE_TAP = Window(POINT, POINT, 1)
_LEAST_OUTPUTS = 4  # of a group: with fewer, vectors along them are so empty that the op's own path is faster


def with_weights_packed(graph: Graph) -> Graph:
    channels_last: set[Variable] = set()

    def rule(rewriter: Rewriter, node: Node) -> Variable | None:
        name, follows = op_of(node), not channels_last.isdisjoint(node.inputs)
        found = None
        rank = len(node.results[0].shape)  # an input without a batch axis keeps the op's own path
        if name == "linear" or (name, rank) in (("conv1d", 3), ("conv2d", 4)):
            found = _with_packed_weight(rewriter, node, follows)
        elif (name, rank) == ("max_pool2d", 4) and follows:
            found = _max_pool(rewriter, *node.arguments[:-2])
        elif (name, rank) == ("adaptive_avg_pool2d", 4) and follows and set(node.arguments[1]) == {1}:
            (y,), arguments = node.results, (node.arguments[0], (2, 3), True, None)
            return rewriter.add(routine_for(function_named("mean")), arguments, y.shape, y.dtype)
        if (found is not None and name != "linear") or (follows and node.op in (MAP, JOIN)):
            channels_last.update(node.results)
        return found

    return rewritten(graph, rule)


def _with_packed_weight(rewriter: Rewriter, node: Node, is_channels_last: bool) -> Variable | None:
    """Kernels that skip the padding need finite weights, since those alone turn its zeros into zeros."""
    (y,), (x, given, bias, *options, _) = node.results, node.arguments
    weight, groups = known(given), options[-1] if options else 1
    if (
        weight is None
        or not x.size
        or x.dtype != y.dtype
        or is_half(y.dtype)
        or not np.isfinite(weight).all()
    ):
        return None
    if bias is not None and bias.dtype != y.dtype:  # half precision, which only the op itself converts
        if (values := known(bias)) is None:
            return None
        bias = rewriter.constant(values.astype(y.dtype))
    weight = weight.astype(y.dtype, copy=False)
    is_depthwise = groups == len(weight) >= _LEAST_OUTPUTS and weight.shape[1] == 1
    if not is_depthwise and len(weight) < _LEAST_OUTPUTS * groups:
        return None
    bias = rewriter.constant(np.zeros(len(weight), y.dtype)) if bias is None else bias
    if op_of(node) == "linear":
        x = rewriter.view(x, "reshape", (1, 1, math.prod(x.shape[:-1]), x.shape[-1]))
        panels, shape = (
            rewriter.constant(packed.pack_filters(weight[..., None, None], 1)),
            (*x.shape[:3], len(weight)),
        )
        return rewriter.view(
            _call(rewriter, PACKED_LINEAR, _ONE_TAP, shape, True, x, panels, bias), "reshape", y.shape
        )

    geometry = sliding(weight.ndim - 2, x.shape, weight.shape, *options)[0].window
    x, weight = rewriter.view(x, "reshape", _as_image(x.shape)), weight.reshape(_as_image(weight.shape))
    shape = tuple([_as_image(y.shape)[axis] for axis in _TO_LAST])
    pixels = rewriter.view(x, "transpose", _TO_LAST)
    arguments: tuple[Any, ...]
    if is_depthwise:
        routine, arguments = DEPTHWISE_CONV, (pixels, rewriter.constant(packed_depthwise.pack(weight)))
    elif packed_winograd.suits(geometry, weight.shape, shape):
        largest, *forms = packed_winograd.pack(weight)
        routine, arguments = WINOGRAD_CONV, (pixels, largest, *map(rewriter.constant, forms))
    else:
        stays = not is_channels_last and x.shape[1] < LANES  # so few channels are slow to transpose
        panels = rewriter.constant(packed.pack_filters(weight, groups))
        routine, arguments = PACKED_CONV, (not stays, x if stays else pixels, panels)
    images = rewriter.view(
        _call(rewriter, routine, geometry, shape, *arguments, bias), "transpose", _TO_FIRST
    )
    return rewriter.view(images, "reshape", y.shape)


def _max_pool(rewriter: Rewriter, x: Variable, *options: Any) -> Variable:
    plan, shape = pooling(2, x.shape, *options)
    down, across = (Axis(axis.kernel, axis.stride, axis.padding, axis.dilation) for axis in plan.planes[:2])
    geometry, shape = Window(down, across, shape[1]), tuple([shape[axis] for axis in _TO_LAST])
    pixels, lowest = (
        rewriter.view(x, "transpose", _TO_LAST),
        rewriter.constant(np.full(shape[3], -np.inf, x.dtype)),
    )
    return rewriter.view(_call(rewriter, MAX_POOL, geometry, shape, pixels, lowest), "transpose", _TO_FIRST)


def _call(rewriter: Rewriter, routine: Routine, geometry: Window, shape: Any, *arguments: Any) -> Variable:
    """The last argument, the bias, also stands in for the epilogue's other input."""
    bias = arguments[-1]
    return rewriter.add(routine, (geometry, shape, *arguments, NO_EPILOGUE, bias), shape, bias.dtype)


def _as_image(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape if len(shape) == 4 else (*shape[:2], 1, shape[2])
