"""Checking attention's shapes, and seeing every array as ``(N, heads, rows, columns)``."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from ..._dispatch.front import (
    Array,
    Shape,
    broadcast_shape,
    broadcasts_to,
    compiled_as,
    fail,
    inline,
    padded,
    product,
)
from ..._runtime import duplicate


class Geometry(NamedTuple):
    batch: Shape
    """The axes before the heads, broadcast together."""
    result: Shape
    scores: Shape
    samples: int
    heads: int
    key_heads: int


@inline(memoize=True)
def checked_geometry(query: Shape, key: Shape, value: Shape, enable_gqa: bool) -> Geometry:
    if min(len(query), len(key), len(value)) < 2:
        fail(ValueError, "query, key and value need shapes (..., L, D), not {}, {} and {}", query, key, value)
    q, k, v = padded(query, (1, 1, 1)), padded(key, (1, 1, 1)), padded(value, (1, 1, 1))
    if q[-1] != k[-1] or q[-1] == 0:
        fail(
            ValueError,
            "query and key have shapes {} and {}, but need the same positive last axis",
            query,
            key,
        )
    if k[-3:-1] != v[-3:-1]:
        fail(
            ValueError, "key and value have shapes {} and {}, which differ in heads or in length", key, value
        )
    heads, key_heads = q[-3], k[-3]
    if heads != key_heads and key_heads != 1:
        if key_heads == 0 or heads % key_heads:
            fail(ValueError, "query has {} heads, which is not a multiple of key's {}", heads, key_heads)
        if not enable_gqa:
            fail(ValueError, "query has {} heads and key has {}: pass enable_gqa=True", heads, key_heads)
    batch = broadcast_shape(q[:-3], k[:-3], "the batches of query and key")
    whole = broadcast_shape(batch, v[:-3], "the batches of (query, key) and value")
    rows = whole + padded(query, key, value)[-3:-1]
    return Geometry(whole, rows + v[-1:], rows + k[-2:-1], product(whole, 0, len(whole)), heads, key_heads)


@inline
def check_mask(mask: Array | None, scores: Shape) -> None:
    if mask is not None and not broadcasts_to(mask.shape, scores):
        fail(
            ValueError,
            "attn_mask has shape {}, which does not broadcast to the scores' {}",
            mask.shape,
            scores,
        )


@inline
def check_lengths_shape(lengths: Array, at: Geometry) -> None:
    """Three axes may be samples of one head each."""
    of_rows = len(at.result) == 3 and lengths.shape == (at.heads,) and at.heads == at.key_heads
    if not (lengths.shape == at.batch or (lengths.ndim <= 1 and lengths.size == 1) or of_rows):
        fail(ValueError, "key_lengths has shape {}, but the batch has shape {}", lengths.shape, at.batch)


def by_heads(x: Any, batch: Shape) -> Any:
    """`x` with four axes. It is a view, unless several axes of `batch` cannot be merged in it."""
    if x is None:
        return None
    x = x[(None,) * (4 - x.ndim)] if x.ndim < 4 else x
    if len(batch) <= 1:
        return x
    whole, merged = batch + x.shape[-3:], (math.prod(batch),) + x.shape[-3:]
    if type(x) is np.ndarray:
        return np.broadcast_to(x, whole).reshape(merged)
    try:
        return x.broadcast_to(whole).reshape(merged)
    except ValueError:
        return duplicate(x.broadcast_to(whole)).reshape(merged)


@compiled_as(by_heads)
def _by_heads(x: Any, batch: Any) -> Any:
    def merged(x: Any, batch: Shape) -> Any:
        copied = np.ascontiguousarray(np.broadcast_to(x, batch + x.shape[-3:]))
        return copied.reshape((product(batch, 0, len(batch)),) + x.shape[-3:])

    if x == types.none or (x.ndim == 4 and len(batch) <= 1):
        return lambda x, batch: x
    return (lambda x, batch: by_heads(np.expand_dims(x, 0), batch)) if x.ndim < 4 else merged
