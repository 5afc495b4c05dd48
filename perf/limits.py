"""What the machine can do at best: the speed of a parallel copy, and of FMAs on registers."""

import statistics
import timeit

import numpy as np

import numbaops as nb
from numbaops._compiler.signatures import Array
from numbaops._runtime.arrays import copy, zeros
from numbaops._runtime.kernels import kernel

from .fma import FLOPS_PER_ROUND, fma_rounds


@kernel
def _fma(lo: int, hi: int, rounds: int, results: Array) -> None:
    for i in range(lo, hi):
        results[i] = fma_rounds(rounds, results[i])


def copy_seconds(nbytes: int) -> float:
    """Return the time of a parallel copy whose reads and writes add up to `nbytes`."""
    source, target = (zeros((nbytes // 8,), np.float32([])) for _ in range(2))
    return statistics.median(timeit.repeat(lambda: copy(source, target), number=1, repeat=7))


def peak_flops() -> float:
    """Return the rate of float32 operations on all threads, counting an FMA as two."""
    rounds, results = 50_000, np.full(8 * nb.get_num_threads(), 0.5, np.float32)
    times = timeit.repeat(lambda: _fma.over(results.size, 16 * rounds, rounds, results), number=1, repeat=7)
    return rounds * results.size * FLOPS_PER_ROUND / statistics.median(times)
