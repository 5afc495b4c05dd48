"""Ops and their backwards, written in simpler ops, to derive second derivatives from.

A float serves as the condition of `where`, and is true unless it is 0.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .mutable import read_all
from .shapes import broadcast_to, reshape, stop_gradient, transpose
from .tape import Ops, full, upload

Formula = Callable[..., Any]

ops = Ops(lambda op: lambda *args, **kwargs: read_all(op(*args, **kwargs)))
"""For formulas, which work on immutable values. Under `jit` an op of constants gives a user's array."""


def inverse(x: Any) -> Any:
    """``1 / x``, and a constant 0 at 0."""
    return ops.where(x, ops.reciprocal(ops.where(x, x, 1.0)), 0.0)


def _elementwise(slope: Formula) -> Formula:
    return lambda grad, x, **options: {"x": grad * slope(x, **options)}


def _reduction(slope: Formula) -> Formula:
    """``slope(x, axes, ...)`` is the derivative of a result by each of the elements that it reduces."""

    def backward(grad: Any, x: Any, axis: Any, keepdims: bool, **options: Any) -> dict[str, Any]:
        axes = normalize_axis_tuple(range(x.ndim) if axis is None or not x.ndim else axis, x.ndim)
        return {"x": reshape(grad, _kept(x.shape, axes)) * slope(x, axes, **options)}

    return backward


def _kept(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(1 if axis in axes else length for axis, length in enumerate(shape))


def _fixed_slope(name: str) -> Formula:
    """The slope of a reduction that is linear in pieces, read off its kernel."""
    return lambda x, axes, **options: getattr(ops, f"{name}_backward")(
        full(_kept(x.shape, axes), 1, x), stop_gradient(x), axes, True, **options
    )


def _var_slope(x: Any, axes: tuple[int, ...], ddof: float) -> Any:
    return 2 * (x - ops.mean(x, axes, True)) / max(math.prod(x.shape[axis] for axis in axes) - ddof, 0)


def _norm_slope(x: Any, axes: tuple[int, ...], ord: float) -> Any:
    if ord in (1, math.inf):
        return _fixed_slope("norm")(x, axes, ord=ord)
    ratio = x * inverse(ops.norm(x, axes, True, ord))
    if ord == 2:
        return ratio
    return ops.sign(ratio) * ops.power(ops.where(ratio, ops.abs(ratio), 1.0), ord - 1)


def _logsumexp_slope(x: Any, axes: tuple[int, ...]) -> Any:
    y = ops.logsumexp(x, axes, True)
    return ops.exp(x - ops.where(ops.reciprocal(y), y, 0.0))  # a masked line must not give -inf + inf


def _softmax_backward(grad: Any, x: Any, axis: int) -> dict[str, Any]:
    y = ops.softmax(x, axis)
    return {"x": y * (grad - ops.sum(grad * y, axis, True))}


def _gumbel_softmax_backward(grad: Any, logits: Any, hard: bool, **options: Any) -> dict[str, Any]:
    y = ops.gumbel_softmax(logits, **options)
    return {"logits": y * (grad - ops.sum(grad * y, options["axis"], True)) / options["tau"]}


BACKWARDS: dict[str, Formula] = {
    "gumbel_softmax": _gumbel_softmax_backward,
    "elu": _elementwise(
        lambda x, alpha: ops.where(ops.relu(x), 1.0, alpha * ops.exp(ops.clip(x, None, 0.0)))
    ),
    "softplus": _elementwise(lambda x, beta: ops.sigmoid(ops.multiply(x, beta))),
    "max": _reduction(_fixed_slope("max")),
    "min": _reduction(_fixed_slope("min")),
    "squared_norm": _reduction(lambda x, axes: 2 * x),
    "norm": _reduction(_norm_slope),
    "var": _reduction(_var_slope),
    "std": _reduction(
        lambda x, axes, ddof: _var_slope(x, axes, ddof) * inverse(2 * ops.std(x, axes, True, ddof))
    ),
    "logsumexp": _reduction(_logsumexp_slope),
    "softmax": _softmax_backward,
    "log_softmax": lambda grad, x, axis: {"x": grad - ops.softmax(x, axis) * ops.sum(grad, axis, True)},
}


def _gelu(x: Any, approximate: str) -> Any:
    if approximate == "tanh":
        return 0.5 * x * (1 + ops.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * ops.square(x))))
    return 0.5 * x * (1 + ops.erf(x / math.sqrt(2)))


def _clip(x: Any, min: Any, max: Any) -> Any:
    """`x` wins a tie, and then `min` does. Equal infinities have no difference, but are not beyond."""

    def beyond(a: Any, b: Any) -> Any:
        gap = stop_gradient(ops.subtract(a, b))
        return ops.clip_backward(ops.sign(gap), gap, 0.0)

    x = x if min is None else ops.where(beyond(min, x), min, x)
    return x if max is None else ops.where(beyond(x, max), max, x)


def _average(x: Any, axis: Any, weights: Any, keepdims: bool) -> Any:
    if weights is None:
        return ops.mean(x, axis, keepdims)
    if weights.shape != x.shape:  # they have the reduced axes alone, in the order given
        axes = normalize_axis_tuple(axis, x.ndim)
        others = tuple(set(range(x.ndim)) - set(axes))
        weights = reshape(transpose(weights, np.argsort(axes).tolist()), _kept(x.shape, others))
    return ops.sum(x * ops.divide(weights, ops.sum(weights, axis, True)), axis, keepdims)


def _squared_distances(a: Any, b: Any) -> Any:
    return ops.squared_norm(a, 1, True) + ops.squared_norm(b, 1) - 2 * ops.linear(a, b)


def _maxima(x: Any, axis: int, windows: np.ndarray) -> Any:
    """Along a negative `axis`, the `max` of the elements that each row of `windows` names."""
    lead, rest = x.shape[:axis], x.shape[x.ndim + axis + 1 :]
    positions = upload(windows.reshape(*[1] * len(lead), windows.size, *[1] * len(rest)), x)
    return ops.max(reshape(ops.take_along_axis(x, positions, axis), (*lead, *windows.shape, *rest)), axis)


def _max_pool(rank: int, x: Any, return_indices: bool, **options: Any) -> Any:
    _, indices = getattr(ops, f"max_pool{rank}d")(stop_gradient(x), **options, return_indices=True)
    flat = [reshape(a, (*a.shape[:-rank], math.prod(a.shape[-rank:]))) for a in (x, indices)]
    y = reshape(ops.take_along_axis(*flat, -1), indices.shape)
    return (y, indices) if return_indices else y


def _adaptive_max_pool2d(x: Any, output_size: Any) -> Any:
    for axis in -1, -2:
        n = x.shape[axis]
        m = np.broadcast_to(output_size, 2)[axis] or n
        starts, stops = np.arange(m) * n // m, -(-np.arange(1, m + 1) * n // m)
        x = _maxima(x, axis, np.minimum(starts[:, None] + np.arange(max(stops - starts)), stops[:, None] - 1))
    return x


def _standardized(x: Any, axes: Any, eps: float) -> Any:
    return (x - ops.mean(x, axes, True)) * ops.rsqrt(ops.add(ops.var(x, axes, True), eps))


def _affine(x: Any, weight: Any, bias: Any, shape: Any) -> Any:
    x = x if weight is None else x * reshape(weight, shape)
    return x if bias is None else x + reshape(bias, shape)


def _last_axes(*parameters: Any) -> tuple[int, ...]:
    return tuple(range(-max(1 if x is None else len(x.shape) for x in parameters), 0))


def _layer_norm(x: Any, weight: Any, bias: Any, eps: float) -> Any:
    axes = _last_axes(weight, bias)
    return _affine(_standardized(x, axes, eps), weight, bias, x.shape[axes[0] :])


def _rms_norm(x: Any, weight: Any, eps: float) -> Any:
    axes = _last_axes(weight)
    return _affine(x * ops.rsqrt(ops.mean(x * x, axes, True) + eps), weight, None, x.shape[axes[0] :])


def _per_channel(x: Any) -> tuple[int, ...]:
    return (-1,) + (1,) * (x.ndim - 2)


def _batch_norm(x: Any, weight: Any, bias: Any, mean: Any, var: Any, eps: float) -> Any:
    if mean is None:
        normal = _standardized(x, (0, *range(2, x.ndim)), eps)
    else:
        normal = (x - reshape(mean, _per_channel(x))) * reshape(ops.rsqrt(ops.add(var, eps)), _per_channel(x))
    return _affine(normal, weight, bias, _per_channel(x))


def _group_norm(x: Any, num_groups: int, weight: Any, bias: Any, eps: float) -> Any:
    groups = reshape(x, (x.shape[0], num_groups, math.prod(x.shape[1:]) // num_groups))
    return _affine(reshape(_standardized(groups, 2, eps), x.shape), weight, bias, _per_channel(x))


def _weight_norm(v: Any, g: Any, axis: int) -> Any:
    norms = ops.norm(v, tuple(other for other in range(v.ndim) if other != axis % v.ndim), True)
    return v * (reshape(g, norms.shape) * inverse(norms))


def _cosine_similarity(a: Any, b: Any, axis: int, eps: float) -> Any:
    shape = np.broadcast_shapes(a.shape, b.shape)
    u, v = (ops.normalize(broadcast_to(x, shape), axis, eps) for x in (a, b))
    return ops.sum(u * v, axis)


DEFINITIONS: dict[str, Formula] = {
    "gelu": _gelu,
    "clip@arrays": _clip,
    "average": _average,
    "squared_distances": _squared_distances,
    **{
        f"max_pool{rank}d{form}": functools.partial(_max_pool, rank)
        for rank in (1, 2, 3)
        for form in ("", "@indices")
    },
    "adaptive_max_pool2d": _adaptive_max_pool2d,
    "normalize": lambda x, axis, eps, ord: x * inverse(ops.clip(ops.norm(x, axis, True, ord), eps)),
    "weight_norm": _weight_norm,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "batch_norm": _batch_norm,
    "group_norm": _group_norm,
    "instance_norm": lambda x, **rest: _group_norm(x, max(x.shape[1], 1), **rest),
    "cosine_similarity": _cosine_similarity,
    "prelu": lambda x, weight: ops.where(
        ops.relu(x), x, x * reshape(weight, () if math.prod(weight.shape) == 1 else _per_channel(x))
    ),
}
