"""Rotary embedding and the cache on the CPU."""

import numpy as np

from ..._lang import (
    LANES,
    Array,
    Strided,
    deinterleave,
    inline,
    interleave,
    lane_numbers,
    lanes,
    scratch,
    span,
)
from ..._runtime import kernel
from .formulas import Rotation, cosine_and_sine, default_frequency, rotated


@inline
def _rotate_row(x: Strided, table: Array, interleaved: bool, y: Array) -> None:
    pairs = table.shape[1]
    for j in lanes(pairs):
        if interleaved:
            low, high = (
                span(2 * j.start, 2 * (pairs - j.start)),
                span(2 * j.start + LANES, 2 * (pairs - j.start) - LANES),
            )
            even, odd = deinterleave(x[low], x[high])
            y[low], y[high] = interleave(*rotated(even, odd, table[0, j], table[1, j]))
        else:
            y[j], y[j + pairs] = rotated(x[j], x[j + pairs], table[0, j], table[1, j])
    for j in lanes(2 * pairs, len(y)):
        y[j] = x[j]


@kernel
def _rotate(
    lo: int, hi: int, x: Strided, positions: Array, theta: float, given: Array, rotation: Rotation, y: Array
) -> None:
    """An item is a token, whose heads share its angles."""
    frequencies, table = scratch(rotation.pairs, np.float64), scratch((2, rotation.pairs), y)
    for j in lanes(rotation.pairs):
        frequencies[j] = (
            given[j] if given.size else default_frequency(lane_numbers(j) + j.start, rotation.pairs, theta)
        )
    for item in range(lo, hi):
        n, t = divmod(item, x.shape[2])
        position = rotation.sign * positions[min(n, len(positions) - 1), t]
        for j in lanes(rotation.pairs):
            table[0, j], table[1, j] = cosine_and_sine(position, frequencies[j])
        for h in range(x.shape[1]):
            _rotate_row(x[n, h, t], table, rotation.interleaved, y[n, h, t])


@inline
def rotate(
    x: Array, positions: Array, theta: float, frequencies: Array, rotation: Rotation, y: Array
) -> None:
    samples, heads, tokens, features = x.shape
    _rotate.over(samples * tokens, (2 * heads + 8) * features, x, positions, theta, frequencies, rotation, y)


@kernel
def _write_tokens(lo: int, hi: int, cache: Strided, values: Strided, positions: Array) -> None:
    for item in range(lo, hi):
        n, h = divmod(item, cache.shape[1])
        for t in range(values.shape[2]):
            place = positions[min(n, len(positions) - 1), t]
            for j in lanes(cache.shape[3]):
                cache[n, h, place, j] = values[n, h, t, j]


@inline
def write_tokens(cache: Array, values: Array, positions: Array) -> None:
    samples, heads, tokens, features = values.shape
    _write_tokens.over(samples * heads, tokens * (features + LANES), cache, values, positions)
