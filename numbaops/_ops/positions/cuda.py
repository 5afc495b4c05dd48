"""Rotary embedding and the cache on a GPU."""

import numpy as np

from ..._lang import Array, like
from ..._runtime.cuda import cuda, grid_range, launch_flat, unravel
from .formulas import Rotation, cosine_and_sine, default_frequency, rotated

FLOAT64_REASONS = {"_rotate": "a float32 angle is off by 1e-3 at position 100,000"}
STACK_REASONS = {"_rotate": "libdevice's float64 sine reduces a huge angle there"}


@cuda.jit
def _rotate(x: Array, positions: Array, theta: float, given: Array, rotation: Rotation, y: Array) -> None:
    """A thread takes one pair of a token, or one feature that is not turned, in all the heads."""
    (samples, heads, tokens, features), pairs = x.shape, rotation.pairs
    for item in grid_range(samples * tokens * (features - pairs)):
        n, t, i = unravel(item, tokens, features - pairs)
        if i >= pairs:
            for h in range(heads):
                y[n, h, t, i + pairs] = x[n, h, t, i + pairs]
            continue
        frequency = given[i] if given.size else default_frequency(i, pairs, theta)
        cosine, sine = cosine_and_sine(rotation.sign * positions[min(n, len(positions) - 1), t], frequency)
        a, b = (2 * i, 2 * i + 1) if rotation.interleaved else (i, i + pairs)
        for h in range(heads):
            y[n, h, t, a], y[n, h, t, b] = rotated(
                x[n, h, t, a], x[n, h, t, b], like(cosine, y), like(sine, y)
            )


def rotate(
    x: Array, positions: Array, theta: float, frequencies: Array, rotation: Rotation, y: Array
) -> None:
    samples, _, tokens, features = x.shape
    count = samples * tokens * (features - rotation.pairs)
    launch_flat(_rotate, count, x, positions, np.float64(theta), frequencies, rotation, y)


@cuda.jit
def _write_tokens(cache: Array, values: Array, positions: Array) -> None:
    """A thread takes its tokens in order, so that the last of a position is kept."""
    samples, heads, tokens, features = values.shape
    for item in grid_range(samples * heads * features):
        n, h, d = unravel(item, heads, features)
        for t in range(tokens):
            cache[n, h, positions[min(n, len(positions) - 1), t], d] = values[n, h, t, d]


def write_tokens(cache: Array, values: Array, positions: Array) -> None:
    samples, heads, _, features = values.shape
    launch_flat(_write_tokens, samples * heads * features, cache, values, positions)
