"""CTC on the CPU: a sample is an item, with vectors along its states."""

from typing import Any

import numpy as np

from ..._lang import Array, broadcast, exp, gather, inline, lane_sum, lanes, masked, scratch, select, wide
from ..._runtime import kernel
from .formulas import NO_LABEL, Lattice, last_column, log_total, merged


@inline
def _emitted(scores: Array, labels: Array, j: Any) -> Any:
    """The log-probabilities of the labels in some columns."""
    return select(labels[j] != NO_LABEL, wide(gather(scores, labels[j], labels[j] != NO_LABEL)), -np.inf)


@kernel
def _sum_paths(lo: int, hi: int, lattice: Lattice, paths: Array) -> None:
    for n in range(lo, hi):
        labels, rows, last = lattice.labels[n], paths[n], last_column(lattice.counts, n, paths)
        for j in lanes(paths.shape[3]):
            rows[0, 0, j] = rows[0, 1, j] = -np.inf
        rows[0, 0, 0] = 0.0
        for t in range(lattice.steps[n]):
            scores, before, after = lattice.log_probs[t, n], rows[t], rows[t + 1]
            after[1, 0] = -np.inf
            for j in lanes(last + 1):
                blank, label = merged(
                    before[0, j], before[1, j], before[1, j + 1], labels[j] != labels[j + 1]
                )
                after[0, j] = blank + wide(scores[lattice.blank])
                after[1, j + 1] = label + _emitted(scores, labels, j + 1)


@kernel
def _share_out(
    lo: int, hi: int, lattice: Lattice, paths: Array, weights: Array, zero_infinity: bool, dlog_probs: Array
) -> None:
    """`ahead` has what it takes to finish from each state, and `onward` the same with this step's class."""
    (steps, _, classes), width = dlog_probs.shape, paths.shape[3]
    ahead, onward, shares = scratch((2, width), paths), scratch((2, width), paths), scratch(width, paths)
    for n in range(lo, hi):
        labels, last = lattice.labels[n], last_column(lattice.counts, n, paths)
        total = log_total(paths, lattice.steps, lattice.counts, n)
        for j in lanes(width):
            ahead[0, j] = ahead[1, j] = onward[1, j] = -np.inf
        ahead[0, last] = ahead[1, last] = 0.0
        for t in range(steps - 1, -1, -1):
            scores, reached, row = lattice.log_probs[t, n], paths[n, t + 1], dlog_probs[t, n]
            for j in lanes(classes):
                row[j] = 0.0
            if t >= lattice.steps[n] or (zero_infinity and total == -np.inf):
                continue
            blanks = broadcast(0.0)
            for j in lanes(last + 1):
                blanks += masked(j, exp(reached[0, j] + ahead[0, j] - total), 0.0)
                shares[j] = exp(reached[1, j] + ahead[1, j] - total)
                onward[0, j] = ahead[0, j] + wide(scores[lattice.blank])
                onward[1, j] = ahead[1, j] + _emitted(scores, labels, j)
            row[lattice.blank] = -weights[n] * lane_sum(blanks)
            for s in range(1, last + 1):
                row[np.uint64(labels[s])] -= weights[n] * shares[s]
            for j in lanes(last + 1):
                ahead[0, j], ahead[1, j] = merged(
                    onward[0, j], onward[1, j + 1], onward[1, j], labels[j] != labels[j + 1]
                )


@inline
def sum_paths(lattice: Lattice, paths: Array) -> None:
    """Write the logarithm of the probability of reaching each state after each number of steps."""
    _sum_paths.over(len(paths), 32 * paths.shape[1] * paths.shape[3], lattice, paths)


@inline
def share_out(lattice: Lattice, paths: Array, weights: Array, zero_infinity: bool, dlog_probs: Array) -> None:
    cost = paths.shape[1] * (48 * paths.shape[3] + dlog_probs.shape[2])
    _share_out.over(len(paths), cost, lattice, paths, weights, zero_infinity, dlog_probs)
