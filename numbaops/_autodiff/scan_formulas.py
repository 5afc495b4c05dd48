"""Products, scans, sorting and segments in simpler ops, to derive second derivatives from.

Products are written as multiplications alone, so their derivatives of every order are right at zeros.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .formulas import Formula, _kept, ops
from .primitives import along, astype, concatenate, reshape, select, transpose
from .pullbacks import tree_vjp
from .shapes import stop_gradient
from .tape import full

_LOWEST = -3e38  # stands in for -inf, whose differences are NaN


def _part(x: Any, axis: int, start: int | None, stop: int | None) -> Any:
    return select(x, along(axis, slice(start, stop)))


def _scanned(x: Any, axis: int, join: Callable[[Any, Any, int], Any]) -> Any:
    """A scan in doubling steps. ``join(earlier, later, gap)`` combines elements that lie `gap` apart."""
    gap = 1
    while x.ndim and gap < x.shape[axis := axis % x.ndim]:
        joined = join(_part(x, axis, None, -gap), _part(x, axis, gap, None), gap)
        x, gap = concatenate([_part(x, axis, None, gap), joined], axis), 2 * gap
    return x


def _prod(x: Any, axis: Any, keepdims: bool) -> Any:
    axes = normalize_axis_tuple(range(x.ndim) if axis is None or not x.ndim else axis, x.ndim)
    others = tuple(other for other in range(x.ndim) if other not in axes)
    rest = tuple(x.shape[other] for other in others)
    factors = reshape(transpose(x, axes + others), (math.prod(x.shape[k] for k in axes), *rest))
    while (half := factors.shape[0] // 2) > 0:
        pairs = ops.multiply(_part(factors, 0, None, half), _part(factors, 0, half, 2 * half))
        factors = concatenate([pairs, _part(factors, 0, 2 * half, None)], 0)
    return reshape(
        factors if factors.shape[0] else full(rest, 1, x), _kept(x.shape, axes) if keepdims else rest
    )


def _products_at_one_place(x: Any, ids: Any, axis: int) -> Any:
    """For each id along `axis`, the product of its elements in the place of one, and 0 at the others."""
    if not x.size:
        return x
    order = ops.argsort(ids, axis)
    keys = ops.take_along_axis(ids, order, axis)

    def differs(gap: int) -> Any:
        return astype(
            ops.sign(ops.subtract(_part(keys, axis, gap, None), _part(keys, axis, None, -gap))), x.dtype
        )

    running = _scanned(
        ops.take_along_axis(x, order, axis),
        axis,
        lambda earlier, later, gap: ops.multiply(ops.where(differs(gap), 1.0, earlier), later),
    )
    ends = [ops.where(differs(1), _part(running, axis, None, -1), 0.0), _part(running, axis, -1, None)]
    return ops.take_along_axis(concatenate(ends, axis), ops.argsort(order, axis), axis)


def _along_rows(segment_ids: Any, x: Any) -> Any:
    return reshape(segment_ids, x.shape[:1] + (1,) * (x.ndim - 1))


def _segment_reduce_backward(
    grad: Any, x: Any, segment_ids: Any, num_segments: int, reduce: str
) -> dict[str, Any]:
    ids = _along_rows(segment_ids, x)
    upstream = ops.take_along_axis(grad, ids, 0)
    if reduce == "prod":
        return {"x": tree_vjp(lambda x: _products_at_one_place(x, ids, 0), x)[1](upstream)}
    ones = full(grad.shape, 1, x)
    slope = ops.segment_reduce_backward(ones, stop_gradient(x), segment_ids, num_segments, reduce)
    return {"x": ops.multiply(upstream, slope)}


def _segment_softmax_backward(grad: Any, x: Any, segment_ids: Any, num_segments: int) -> dict[str, Any]:
    y = ops.segment_softmax(x, segment_ids, num_segments)
    expected = ops.segment_reduce(grad * y, segment_ids, num_segments)
    return {"x": y * (grad - ops.take_along_axis(expected, _along_rows(segment_ids, x), 0))}


def _corner(x: Any, shape: tuple[int, ...]) -> Any:
    return select(x, tuple(slice(length) for length in shape))


def _scatter_product(x: Any, indices: Any, source: Any, axis: int, include_self: bool) -> Any:
    products = _products_at_one_place(_corner(source, indices.shape), indices, axis)
    y = ops.scatter_reduce(full(x.shape, 1, x) if include_self else x, indices, products, axis, "sum", False)
    return ops.multiply(x, y) if include_self else y


def _scatter_reduce_backward(
    grad: Any, x: Any, indices: Any, source: Any, axis: int, reduce: str, include_self: bool
) -> dict[str, Any]:
    axis %= x.ndim
    if reduce == "prod":
        inputs = {"x": x, "source": source}
        options = {"indices": indices, "axis": axis, "include_self": include_self}
        return tree_vjp(lambda traced: _scatter_product(**traced, **options), inputs)[1](grad)
    own_slope, slope = ops.scatter_reduce_backward(
        full(x.shape, 1, x), stop_gradient(x), indices, stop_gradient(source), axis, reduce, include_self
    )
    reached = tuple(x.shape[k] if k == axis else length for k, length in enumerate(indices.shape))
    upstream = ops.take_along_axis(_corner(grad, reached), indices, axis)
    for k, length in enumerate(source.shape):  # zeros for the part of `source` that has no indices
        if missing := length - upstream.shape[k]:
            margin = full((*upstream.shape[:k], missing, *upstream.shape[k + 1 :]), 0, x)
            upstream = concatenate([upstream, margin], k)
    return {"x": ops.multiply(grad, own_slope), "source": ops.multiply(upstream, slope)}


def _with_index_arrays(formula: Formula, name: str) -> Formula:
    """`formula`, for callers who may give the argument `name` as a list."""

    def converted(**arguments: Any) -> Any:
        ids = arguments[name]
        return formula(**arguments | {name: ids if hasattr(ids, "shape") else np.asarray(ids, np.int64)})

    return converted


BACKWARDS: dict[str, Formula] = {
    "segment_reduce": _with_index_arrays(_segment_reduce_backward, "segment_ids"),
    "segment_softmax": _with_index_arrays(_segment_softmax_backward, "segment_ids"),
    "scatter_reduce": _with_index_arrays(_scatter_reduce_backward, "indices"),
}

DEFINITIONS: dict[str, Formula] = {
    "prod": _prod,
    "cumprod": lambda x, axis: _scanned(x, axis, lambda a, b, _: ops.multiply(a, b)),
    "logcumsumexp": lambda x, axis: _scanned(ops.clip(x, _LOWEST), axis, lambda a, b, _: ops.logaddexp(a, b)),
    "sort": lambda x, axis: ops.take_along_axis(x, ops.argsort(stop_gradient(x), axis), axis),
}
