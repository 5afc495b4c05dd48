"""What attention does to one score, and which keys a query sees, for both devices."""

import math
from typing import Any, NamedTuple

from numba import types

from ..._lang import Array, Number, Stream, formula, inline, select, tanh_and_slope


class Rule(NamedTuple):
    scale: float
    softcap: float
    """0 for none."""
    is_causal: bool
    window: int
    """0 for none."""
    threshold: Number
    """A weight is dropped if its random word is below this."""
    keep_scale: float
    source: Stream


class Inputs(NamedTuple):
    """Each array is ``(N, heads, length, features)``, with any strides. An N of 1 is shared."""

    query: Array
    key: Array
    value: Array


class Gradients(NamedTuple):
    """C-contiguous, with the whole N. One that is not wanted is empty."""

    query: Array
    """With a first axis more, over the parts that share the keys."""
    key: Array
    value: Array
    mask: Array
    """``(N, H, L or 1, S)``, cleared."""


@inline
def head_index(x: Array, n: int, h: int) -> tuple[int, int]:
    """Where `x` has the matrix of one sample and head. An axis of length 1 is shared."""
    return min(n, x.shape[0] - 1), min(h, x.shape[1] - 1)


@inline
def key_length(lengths: Array, head: int, heads: int, keys: int) -> int:
    """For one of all the samples' key `heads`. It is negative if there are no `lengths`."""
    return lengths[head // (heads // lengths.size)] if lengths.size else -1 - keys


@inline
def visible_keys(rule: Rule, i: int, queries: int, length: int) -> tuple[int, int]:
    """The range of keys that query `i` may see. `length` is from `key_length`."""
    keys = length if length >= 0 else -1 - length
    if not (rule.is_causal or rule.window):
        return 0, keys
    stop = i + 1 + (keys - queries if rule.is_causal and length >= 0 else 0)
    first = max(0, stop - rule.window) if rule.window else 0
    return first, max(first, min(stop, keys))


@formula
def capped(score: Number, cap: Number) -> tuple[Number, Number]:
    """``cap * tanh(score / cap)``, and its slope."""
    value, slope = tanh_and_slope(score / cap)
    return value * cap, slope


@formula
def admits(mask: Number) -> Number:
    return mask != -math.inf if mask.is_float else mask


@formula
def under_mask(score: Number, mask: Any) -> Number:
    """-inf wherever the mask removes the key, even if its score is NaN."""
    if mask is None:
        return score
    return select(admits(mask), score + mask if mask.is_float else score, -math.inf)


@formula
def keep_factor(word: Number, rule: Rule, zero: Number) -> Number:
    """What dropout multiplies a weight by, in the dtype of `zero`."""
    keep = (word >= rule.threshold.astype(types.uint32)) & (rule.threshold < 2**32)
    return select(keep, zero + rule.keep_scale, 0.0)


@formula
def score_gradient(weight: Number, dweight: Number, expected: Number) -> Number:
    """The backward of softmax. A key without weight gets 0, even if its value is NaN."""
    return select(weight == 0, 0.0, weight * (dweight - expected))
