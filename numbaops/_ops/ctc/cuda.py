"""CTC on a GPU: a block for each sample, with threads along its states."""

import math

import numpy as np

from ..._lang import Array, exp, wide
from ..._runtime import empty, fill
from ..._runtime.cuda import block_range, cuda, grid_range, launch_blocks, launch_flat, thread_range
from .formulas import NO_LABEL, Lattice, last_column, log_total, merged


@cuda.jit(device=True)
def _emitted(scores: Array, label: int) -> float:
    return -math.inf if label == NO_LABEL else wide(scores[label])


@cuda.jit
def _sum_paths(lattice: Lattice, paths: Array) -> None:
    for n in block_range(len(paths)):
        labels, rows = lattice.labels[n], paths[n]
        for s in thread_range(paths.shape[3]):
            rows[0, 0, s], rows[0, 1, s] = -math.inf if s else 0.0, -math.inf
        for t in range(lattice.steps[n]):
            cuda.syncthreads()
            for s in thread_range(last_column(lattice.counts, n, paths) + 1):
                blank, label = merged(
                    rows[t, 0, s], rows[t, 1, s], rows[t, 1, s + 1], labels[s] != labels[s + 1]
                )
                rows[t + 1, 0, s] = blank + _emitted(lattice.log_probs[t, n], lattice.blank)
                rows[t + 1, 1, s + 1] = label + _emitted(lattice.log_probs[t, n], labels[s + 1])
                if s == 0:
                    rows[t + 1, 1, 0] = -math.inf


@cuda.jit
def _sum_paths_back(lattice: Lattice, ahead: Array) -> None:
    """What it takes to finish from each state."""
    for n in block_range(len(ahead)):
        labels, rows, last = lattice.labels[n], ahead[n], last_column(lattice.counts, n, ahead)
        for s in thread_range(last + 1):
            rows[lattice.steps[n], 0, s] = rows[lattice.steps[n], 1, s] = 0.0 if s == last else -math.inf
        for t in range(lattice.steps[n], 1, -1):
            cuda.syncthreads()
            scores = lattice.log_probs[t - 1, n]
            for s in thread_range(last + 1):
                blank, label = (
                    rows[t, 0, s] + _emitted(scores, lattice.blank),
                    rows[t, 1, s] + _emitted(scores, labels[s]),
                )
                beyond = rows[t, 1, s + 1] + _emitted(scores, labels[s + 1]) if s < last else -math.inf
                rows[t - 1, 0, s], rows[t - 1, 1, s] = merged(
                    blank, beyond, label, labels[s] != labels[s + 1]
                )


@cuda.jit
def _share_out(
    lattice: Lattice, paths: Array, ahead: Array, weights: Array, zero_infinity: bool, dlog_probs: Array
) -> None:
    """A thread for each step of each sample, so that repeated labels add in order."""
    for item in grid_range(len(dlog_probs) * len(paths)):
        t, n = item // len(paths), item % len(paths)
        total, row = log_total(paths, lattice.steps, lattice.counts, n), dlog_probs[t, n]
        if t < lattice.steps[n] and not (zero_infinity and total == -math.inf):
            blanks = 0.0
            for s in range(last_column(lattice.counts, n, paths) + 1):
                blanks += exp(paths[n, t + 1, 0, s] + ahead[n, t + 1, 0, s] - total)
                if s:
                    row[lattice.labels[n, s]] -= weights[n] * exp(
                        paths[n, t + 1, 1, s] + ahead[n, t + 1, 1, s] - total
                    )
            row[lattice.blank] -= weights[n] * blanks


def sum_paths(lattice: Lattice, paths: Array) -> None:
    launch_blocks(_sum_paths, len(paths), lattice, paths)


def share_out(lattice: Lattice, paths: Array, weights: Array, zero_infinity: bool, dlog_probs: Array) -> None:
    ahead = empty(paths.shape, paths, np.float64)
    fill(dlog_probs, 0.0)
    launch_blocks(_sum_paths_back, len(paths), lattice, ahead)
    launch_flat(
        _share_out, len(dlog_probs) * len(paths), lattice, paths, ahead, weights, zero_infinity, dlog_probs
    )
