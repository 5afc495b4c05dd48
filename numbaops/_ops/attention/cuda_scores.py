"""The mask and the dropout of one score on a GPU, which is `at` a sample, head, query and key."""

from typing import Any

from ..._lang import BLOCKS, TILE, Array, Number, inline, like, philox
from .formulas import Rule, head_index, keep_factor


@inline
def mask_at(mask: Array | None, n: int, h: int, i: int, k: int) -> Any:
    if mask is None:
        return None
    return mask[head_index(mask, n, h)][min(i, mask.shape[2] - 1), min(k, mask.shape[3] - 1)]


@inline
def keep_at(rule: Rule, y: Array, keys: int, at: Any) -> Number:
    """What dropout multiplies a weight by. The first axes of `y` are ``(N, H, L)``."""
    if not rule.threshold:
        return like(1, y)
    element = ((at[0] * y.shape[1] + at[1]) * y.shape[2] + at[2]) * keys + at[3]
    words = philox(rule.source, element // TILE * BLOCKS + element % BLOCKS)
    return keep_factor(words[element % TILE // BLOCKS], rule, like(0, y))
