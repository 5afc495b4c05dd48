"""The states of an alignment, on both devices.

A row of states is ``(2, width)``. Column s has the blank after s labels, and the last of those labels.
"""

import math
from typing import NamedTuple

from ..._lang import Array, Number, formula, inline, larger, like, logaddexp, select

NO_LABEL = -(2**62)


class Lattice(NamedTuple):
    log_probs: Array
    labels: Array
    """``(N, width)``: the label of each column, or `NO_LABEL`, as in the first and the last."""
    steps: Array
    counts: Array
    blank: int


@inline
def overruns(_: int, counts: Array, size: int) -> bool:
    total = 0
    for n in range(counts.size):
        total += counts[n]
    return total > size


@inline
def list_labels(n: int, targets: Array, stride: int, counts: Array, labels: Array) -> None:
    """A negative `stride` means that the targets are joined."""
    start = n * max(stride, 0)
    for earlier in range(n if stride < 0 else 0):
        start += counts[earlier]
    for s in range(labels.shape[1]):
        is_label = 0 < s <= min(counts[n], labels.shape[1] - 2)
        labels[n, s] = max(targets[start + s - 1], NO_LABEL + 1) if is_label else NO_LABEL


@inline
def last_column(counts: Array, n: int, paths: Array) -> int:
    return min(counts[n], paths.shape[3] - 2)


@formula
def merged(blank: Number, beyond: Number, label: Number, differ: Number) -> tuple[Number, Number]:
    """The logarithms of what flows into a blank and into the `label` on one side of it, in either direction.

    `beyond` is the label on the blank's other side. A path may skip the blank if the two `differ`.
    """
    both = logaddexp(blank, beyond)
    return both, logaddexp(label, select(differ, both, blank))


@inline
def log_total(paths: Array, steps: Array, counts: Array, n: int) -> float:
    column = last_column(counts, n, paths)
    return logaddexp(paths[n, steps[n], 0, column], paths[n, steps[n], 1, column])


@inline
def read_loss(n: int, paths: Array, steps: Array, counts: Array, zero_infinity: bool, losses: Array) -> None:
    total = log_total(paths, steps, counts, n)
    losses[n] = 0.0 if zero_infinity and total == -math.inf else 0.0 - total


@formula
def scaled(x: Number, count: Number, per_label: Number, scale: Number) -> Number:
    return x * scale / select(per_label, larger(like(count, x), 1.0), 1.0)
