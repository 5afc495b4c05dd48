"""A bitonic sorting network on the CPU's vectors, for integers and for floats that are not NaN.

Every comparison puts the smaller key first. So keys past the end can be thought of as the largest, their
comparisons are skipped, and a length need not be a power of two. A *tile* is what fits in the registers.
"""

from ..._lang import (
    LANES,
    REGISTER_BYTES,
    Array,
    Number,
    compiled,
    formula,
    inline,
    larger,
    load_vectors,
    shuffle,
    smaller,
    span,
    store_vectors,
)
from ..._runtime.shapes import ceil_div

Vectors = tuple[Number, ...]

VECTORS = 8 if REGISTER_BYTES == 64 else 4
TILE = VECTORS * LANES


def _partners(vector: Number, flips: int) -> Number:
    return shuffle(vector, vector, [i ^ flips for i in range(LANES)])


def _exchanged(vectors: Vectors, flips: int) -> Vectors:
    """Order each key and the one at ``position ^ flips``."""
    across, within = divmod(flips, LANES)
    results = list(vectors)
    for a, vector in enumerate(vectors):
        if a <= a ^ across:
            other = _partners(vectors[a ^ across], within)
            low, high = smaller(vector, other), larger(vector, other)
            if across:
                results[a], results[a ^ across] = low, _partners(high, within)
            else:
                results[a] = shuffle(low, high, [i + LANES * (i > i ^ within) for i in range(LANES)])
    return tuple(results)


def _cleaned(vectors: Vectors, size: int) -> Vectors:
    """Sort each bitonic run of `size` keys."""
    while size := size // 2:
        vectors = _exchanged(vectors, size)
    return vectors


@formula
def _sorted(vectors: Vectors) -> Vectors:
    for level in range(1, (len(vectors) * LANES).bit_length()):
        vectors = _cleaned(_exchanged(vectors, (1 << level) - 1), 1 << level - 1)
    return vectors


@formula
def _cleaned_tile(vectors: Vectors) -> Vectors:
    return _cleaned(vectors, TILE)


@formula
def _mirrored(a: Number, b: Number) -> Vectors:
    return _exchanged((a, b), 2 * LANES - 1)


@inline
def _merge(keys: Array, start: int, middle: int, stop: int) -> None:
    """Merge two sorted runs of whole tiles. The first is a power of two long, and the second no longer."""
    for offset in range(0, stop - middle, LANES):
        i, j = span(middle - LANES - offset, LANES), span(middle + offset, LANES)
        keys[i], keys[j] = _mirrored(keys[i], keys[j])
    for first in range(start, stop, TILE):  # depth first, so that most passes stay in the caches
        size = first & -first if start < first != middle else middle - start
        while size > TILE:
            size //= 2
            for position in range(first, min(first + size, stop - size), LANES):
                i, j = span(position, LANES), span(position + size, LANES)
                a, b = keys[i], keys[j]
                keys[i], keys[j] = smaller(a, b), larger(a, b)
        tile = span(first, LANES)
        store_vectors(keys, tile, LANES, _cleaned_tile(load_vectors(keys, tile, LANES, VECTORS)))


@inline
def padded_length(length: int) -> int:
    """How many keys `sort_padded` needs, in order to sort `length`."""
    unit = LANES if length <= 2 * LANES else TILE
    return ceil_div(length, unit) * unit


@compiled
def sort_padded(keys: Array) -> None:
    """Sort `keys`, which the largest key fills up to a `padded_length`."""
    first = span(0, LANES)
    if keys.size == LANES:
        store_vectors(keys, first, LANES, _sorted(load_vectors(keys, first, LANES, 1)))
    elif keys.size == 2 * LANES:
        store_vectors(keys, first, LANES, _sorted(load_vectors(keys, first, LANES, 2)))
    for stop in range(TILE, keys.size + 1, TILE):
        tile = span(stop - TILE, LANES)
        store_vectors(keys, tile, LANES, _sorted(load_vectors(keys, tile, LANES, VECTORS)))
        run = TILE
        while run < stop and (stop & (2 * run - 1) == 0 or stop == keys.size):
            start = (stop - 1) & -2 * run
            if start + run < stop:
                _merge(keys, start, start + run, stop)
            run *= 2
