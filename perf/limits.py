"""What the machine can do at best: the speed of a parallel copy, and of FMAs on registers."""

import timeit

import numba
import numpy as np

from .fma import FLOPS_PER_ROUND, fma_rounds


@numba.njit(parallel=True)
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in numba.prange(source.size):
        target[i] = source[i]


@numba.njit(parallel=True)
def _fma(rounds: int, results: np.ndarray) -> None:
    for thread in numba.prange(results.size):
        results[thread] = fma_rounds(rounds, results[thread])


def copy_seconds(nbytes: int) -> float:
    """Return the best time of a parallel copy whose reads and writes add up to `nbytes`."""
    source = np.ones(nbytes // 8, np.float32)
    target = np.empty_like(source)
    return min(timeit.repeat(lambda: _copy(source, target), number=1, repeat=8))


def peak_flops() -> float:
    """Return the best rate of float32 operations on all threads, counting an FMA as two."""
    rounds, results = 500_000, np.full(numba.get_num_threads(), 0.5, np.float32)
    seconds = min(timeit.repeat(lambda: _fma(rounds, results), number=1, repeat=8))
    return rounds * results.size * FLOPS_PER_ROUND / seconds
