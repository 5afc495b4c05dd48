"""A banded matrix, for one axis of an image, with a few weights for each row."""

from typing import NamedTuple

import numpy as np

from ...._lang import Array, compiled, inline
from ...._runtime import ceil_div


class Taps(NamedTuple):
    """Target ``t`` is a weighted sum of the sources in ``range(bounds[0, t], bounds[1, t])``.

    Each output of the op has a weight for each of its first few inputs. The last serves all the others, so a
    mean needs only one. If `transposed`, those outputs are the sources.
    """

    bounds: Array
    """Neither bound ever falls from one target to the next."""
    first_inputs: Array
    weights: Array
    transposed: bool
    width: int
    """The most sources of any target."""


@inline
def tap_weight(taps: Taps, target: int, source: int) -> float:
    output, position = (source, target) if taps.transposed else (target, source)
    return taps.weights[min(position - taps.first_inputs[output], len(taps.weights) - 1), output]


@inline
def blank_table(outputs: int, weights: int) -> tuple[Array, Array]:
    """Room for each output's range of inputs, and for so many `weights`."""
    return np.empty((2, outputs), np.int64), np.empty((weights, outputs), np.float64)


@compiled
def _find_readers(bounds: Array, readers: Array) -> None:
    start = stop = 0
    for i in range(readers.shape[1]):
        while start < bounds.shape[1] and bounds[1, start] <= i:
            start += 1
        while stop < bounds.shape[1] and bounds[0, stop] <= i:
            stop += 1
        readers[0, i], readers[1, i] = start, stop


@compiled
def _widest(bounds: Array) -> int:
    width = 0
    for t in range(bounds.shape[1]):
        width = max(width, bounds[1, t] - bounds[0, t])
    return width


@inline
def finished_taps(table: tuple[Array, Array], inputs: int, transposed: bool) -> Taps:
    """The taps of a filled `blank_table`, or of its transpose."""
    bounds, weights = table
    if transposed:
        bounds = np.empty((2, inputs), np.int64)
        _find_readers(table[0], bounds)
    return Taps(bounds, table[0][0], weights, transposed, _widest(bounds))


@compiled
def _fill_means(size: int, bounds: Array, weights: Array) -> None:
    windows = bounds.shape[1]
    for o in range(windows):
        bounds[0, o], bounds[1, o] = o * size // windows, ceil_div((o + 1) * size, windows)
        weights[0, o] = 1 / (bounds[1, o] - bounds[0, o])


@inline(memoize=True)
def even_means(size: int, windows: int, transposed: bool) -> Taps:
    """The means of so many `windows`, which cover an axis evenly. With one for each pixel, the identity."""
    table = blank_table(windows, 1)
    _fill_means(size, table[0], table[1])
    return finished_taps(table, size, transposed)
