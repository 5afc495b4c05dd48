"""Fused attention. The scores exist one tile at a time, so memory is linear in the length."""

import math
from typing import Any

import numpy as np
from numba import types

from ..._algorithms.elementwise import map_elements
from ..._algorithms.indices import check_indices
from ..._dispatch.front import (
    Array,
    Indices,
    MaskOrFloats,
    Out,
    Saved,
    Seed,
    Shape,
    StridedFloats,
    backends,
    backward_of,
    check_fraction,
    check_saved,
    check_shape,
    compiled_as,
    empty,
    fail,
    fill,
    forward_of,
    gradient,
    inline,
    op,
    padded,
    product,
    result,
    round_into,
    saved_parts,
    several,
    wide_empty,
    widened,
)
from ..._lang import identity, stream
from .formulas import Gradients, Inputs, Rule
from .geometry import Geometry, by_heads, check_lengths_shape, check_mask, checked_geometry

__all__ = [
    "scaled_dot_product_attention",
    "scaled_dot_product_attention_backward",
    "scaled_dot_product_attention_forward",
]

device = backends(__name__)


@inline
def _rule(
    features: int,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    window: int | None,
    softcap: float | None,
    seed: int | None,
    offset: int,
) -> Rule:
    check_fraction("dropout_p", dropout_p)
    if seed is None and dropout_p > 0:
        fail(ValueError, "dropout_p is {}, which needs a seed", dropout_p)
    if scale is not None and not abs(scale) < math.inf:
        fail(ValueError, "scale is {}, but must be finite", scale)
    if window is not None and window < 1:
        fail(ValueError, "window is {}, but must be at least 1", window)
    if softcap is not None and not 1e-30 < softcap < 1e30:
        fail(ValueError, "softcap is {}, but must lie between 1e-30 and 1e30", softcap)
    return Rule(
        1 / math.sqrt(features) if scale is None else scale,
        0.0 if softcap is None else softcap,
        is_causal,
        0 if window is None else min(window, 2**62),
        math.ceil(dropout_p * 2.0**32),
        1 / (1 - dropout_p) if dropout_p < 1 else 0.0,
        stream(0, offset) if seed is None else stream(seed, offset),
    )


@inline
def _lengths(key_lengths: Array | None, at: Geometry, like: Array) -> Array:
    """Checked and flat, or empty if they are absent."""
    if key_lengths is None:
        return empty((0,), like, np.int64)
    check_lengths_shape(key_lengths, at)
    check_indices("key_lengths", key_lengths, 0, at.scores[-1] + 1)
    return key_lengths.reshape(key_lengths.size)


@inline
def _inputs(at: Geometry, query: Array, key: Array, value: Array) -> Inputs:
    return Inputs(by_heads(query, at.batch), by_heads(key, at.batch), by_heads(value, at.batch))


@inline
def _rows(at: Geometry) -> Shape:
    return at.samples, at.heads, at.result[-2]


@inline
def _attend(at: Geometry, inputs: Inputs, mask: Array | None, lengths: Array, rule: Rule, y: Array) -> Array:
    """Fill `y`. Gives each query's largest score, and the inverse of its sum of exponentials."""
    stats = wide_empty(_rows(at) + (2,), y)
    if stats.size:
        device(y).forward(
            inputs, by_heads(mask, at.batch), lengths, rule, y.reshape(_rows(at) + at.result[-1:]), stats
        )
    return stats


@op(halves=True)
def scaled_dot_product_attention(
    query: StridedFloats,
    key: StridedFloats,
    value: StridedFloats,
    attn_mask: MaskOrFloats | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    key_lengths: Indices | None = None,
    window: int | None = None,
    softcap: float | None = None,
    seed: Seed | None = None,
    offset: Seed = 0,
    out: Out = None,
) -> Array:
    """Average `value` by how well each `query` matches each `key`, in memory that is linear in the length.

    ::

        s = scale * query @ keyᵀ,  p = softmax(softcap * tanh(s / softcap) + attn_mask)
        y = dropout(p, dropout_p, seed, offset) @ value

    `query` is ``(..., H, L, D)``, `key` is ``(..., G, S, D)`` and `value` is ``(..., G, S, E)``, with any
    strides. With `enable_gqa`, each run of H / G query heads shares one key head. `scale` is ``1 / √D`` by
    default. A key counts only if all of these allow it:

    - `attn_mask` broadcasts to ``(..., H, L, S)``. Booleans or integers are true for the keys to keep.
      Floats are added, and remove a key where they are ``-inf``.
    - Sample ``n`` has only its first ``key_lengths[n]`` keys.
    - With `is_causal`, a query sees no key after its own. Query ``i``'s own is key ``i``; with
      `key_lengths` too, the queries are the last L of the sample's keys, which is how to read a cache.
    - `window` keeps that many keys, which end at the query's own.

    A removed key has no effect, even if it or its value is NaN. A query with no keys gives zeros. On the
    CPU, a query's bits depend only on the keys that it sees, and on their positions.

    Examples
    --------
    >>> q, k, v = np.zeros((2, 1)), np.zeros((3, 1)), [[1.0], [2.0], [6.0]]
    >>> scaled_dot_product_attention(q, k, v, is_causal=True).ravel()
    array([1. , 1.5])
    >>> scaled_dot_product_attention(q, k, v, is_causal=True, key_lengths=[3]).ravel()
    array([1.5, 3. ])
    """
    at = checked_geometry(query.shape, key.shape, value.shape, enable_gqa)
    check_mask(attn_mask, at.scores)
    rule = _rule(padded(query.shape, (1,))[-1], dropout_p, is_causal, scale, window, softcap, seed, offset)
    lengths, y = _lengths(key_lengths, at, query), result(out, at.result, query)
    _attend(at, _inputs(at, query, key, value), attn_mask, lengths, rule, y)
    return y


def _saving(
    query: StridedFloats,
    key: StridedFloats,
    value: StridedFloats,
    attn_mask: MaskOrFloats | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    key_lengths: Indices | None = None,
    window: int | None = None,
    softcap: float | None = None,
    seed: Seed | None = None,
    offset: Seed = 0,
    out: Out = None,
) -> tuple[Array, Saved]:
    at = checked_geometry(query.shape, key.shape, value.shape, enable_gqa)
    check_mask(attn_mask, at.scores)
    rule = _rule(padded(query.shape, (1,))[-1], dropout_p, is_causal, scale, window, softcap, seed, offset)
    lengths, y = _lengths(key_lengths, at, query), result(out, at.result, query)
    unrounded = widened(y)
    stats = _attend(at, _inputs(at, query, key, value), attn_mask, lengths, rule, unrounded)
    round_into(unrounded, y)
    return y, (unrounded, stats)


scaled_dot_product_attention_forward = forward_of(scaled_dot_product_attention, _saving, halves=True)


@inline
def _forward_results(
    at: Geometry, inputs: Inputs, mask: Array | None, lengths: Array, rule: Rule, saved: Saved, like: Array
) -> tuple[Array, Array]:
    if saved is None:
        y = wide_empty(at.result, like)
        return y, _attend(at, inputs, mask, lengths, rule, y)
    kept, stats = saved_parts(saved, 2)
    check_saved(kept, at.result, like)
    check_saved(stats, _rows(at) + (2,), like)
    return kept, stats


def _if_floating(mask: Any) -> Any:
    return None if mask is None or mask.dtype == np.bool_ else mask


@compiled_as(_if_floating)
def _compiled_if_floating(mask: Any) -> Any:
    return (lambda mask: None) if mask == types.none or mask.dtype == types.boolean else lambda mask: mask


@inline
def _room(total: Array | None, shape: Shape, like: Array) -> Array:
    """Where the kernel writes a gradient of this `shape`: in `total`, unless that is a sum of it."""
    if total is None:
        return wide_empty((0,) + shape[1:], like)
    return total.reshape(shape) if total.size == product(shape, 0, len(shape)) else empty(shape, total)


@inline
def _deliver(room: Array, shape: Shape, total: Array | None, given: Array | None) -> None:
    """Sum `room`, seen in `shape`, to the `widened` form of the gradient `given`."""
    if total is not None:
        if room.size != total.size:
            map_elements(identity, shape, (room.reshape(shape),), (), (total,))
        round_into(total, given)


@inline
def _mask_rows(mask: Array | None) -> int:
    return 1 if mask is None else padded(mask.shape, (1, 1))[-2]


@backward_of(scaled_dot_product_attention, "query", "key", "value", "attn_mask", skips=True, halves=True)
def scaled_dot_product_attention_backward(
    grad: StridedFloats,
    query: StridedFloats,
    key: StridedFloats,
    value: StridedFloats,
    attn_mask: MaskOrFloats | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    key_lengths: Indices | None = None,
    window: int | None = None,
    softcap: float | None = None,
    seed: Seed | None = None,
    offset: Seed = 0,
    saved: Saved = None,
    out: Out = None,
) -> tuple[Array, Array, Array, Array]:
    """The gradients of `scaled_dot_product_attention`. A mask of booleans gets None.

    Each tile of ``p`` is computed again. With ``m`` the factors of dropout, softmax's backward needs
    ``sum(dp * p)`` over all the keys, and that equals ``sum(grad * y)`` over the features::

        dvalue = (p * m)ᵀ @ grad,  dp = m * (grad @ valueᵀ)
        dmask = p * (dp - sum(grad * y)),  ds = dmask * (1 - tanh²(s / softcap))
        dquery = scale * ds @ key,  dkey = scale * dsᵀ @ query

    The gradient of a mask is found for each sample and head before it is summed.
    """
    at = checked_geometry(query.shape, key.shape, value.shape, enable_gqa)
    check_mask(attn_mask, at.scores)
    check_shape("grad", grad, at.result)
    features, keys = padded(query.shape, (1,))[-1], at.scores[-1]
    rule = _rule(features, dropout_p, is_causal, scale, window, softcap, seed, offset)
    lengths, inputs, outs = _lengths(key_lengths, at, query), _inputs(at, query, key, value), several(out, 4)
    dquery, dkey, dvalue = gradient(outs[0], query), gradient(outs[1], key), gradient(outs[2], value)
    dmask = gradient(outs[3], _if_floating(attn_mask))
    y, stats = _forward_results(at, inputs, attn_mask, lengths, rule, saved, grad)

    parts = device(grad).key_parts(at.samples * at.key_heads, keys)
    per_query, per_key = (at.heads, at.result[-2], features), (at.key_heads, keys, features)
    per_value, per_mask = (at.key_heads, keys, at.result[-1]), (at.heads, _mask_rows(attn_mask), keys)
    totals = widened(dquery), widened(dkey), widened(dvalue), widened(dmask)
    rooms = Gradients(
        _room(totals[0], (parts, at.samples) + per_query, grad),
        _room(totals[1], (at.samples,) + per_key, grad),
        _room(totals[2], (at.samples,) + per_value, grad),
        _room(totals[3], (at.samples,) + per_mask, grad),
    )
    fill(rooms.mask, 0)
    outputs = by_heads(grad, at.batch), y.reshape(_rows(at) + at.result[-1:]), stats
    device(grad).backward(inputs, by_heads(attn_mask, at.batch), lengths, rule, outputs, parts, rooms)
    _deliver(rooms.query, (parts,) + at.batch + per_query, totals[0], dquery)
    _deliver(rooms.key, at.batch + per_key, totals[1], dkey)
    _deliver(rooms.value, at.batch + per_value, totals[2], dvalue)
    _deliver(rooms.mask, at.batch + per_mask, totals[3], dmask)
    return dquery, dkey, dvalue, dmask
