"""Time rows with one long-lived process per library, since idle thread pools slow one another."""

import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from .calls import Call, available_libraries, leaves, package_of, prepare
from .lazy import nb, torch
from .rows import PROGRAM_GROUPS, Row, all_rows

PAUSE_SECONDS = 0.025  # lets the previous library's threads stop spinning
ROUND_SECONDS = 0.04
PROGRAM_ROUND_SECONDS = 0.3  # several calls of a whole network
SAMPLES = 2**14

_call: Call | None = None  # in a worker: the call of the current row


class Summary(NamedTuple):
    """Enough of a result to compare it across processes."""

    shape: tuple[int, ...]
    norm: float
    sample: np.ndarray


def configure(threads: int) -> None:
    """Hold every library to these threads, in the processes that this one starts."""
    for name in ("OMP", "MKL", "OPENBLAS", "NUMBA"):
        os.environ[f"{name}_NUM_THREADS"] = str(threads)
    # These would hold NumPy's BLAS to the kernels of another processor.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    # OpenBLAS's idle threads spin for 0.1 s, through the next library's turn. This makes it about 5 ms.
    os.environ["OPENBLAS_THREAD_TIMEOUT"] = "24"
    os.environ["JAX_PLATFORMS"] = "cpu"
    if hasattr(os, "sched_setaffinity"):  # XLA sizes its pool by affinity alone
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])


def run(rows: Sequence[Row], rounds: int, threads: int) -> Iterator[dict[str, Any]]:
    """Yield a record per row, with each library's median time in seconds. With no rounds, only check."""
    configure(threads)
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        workers = {
            library: stack.enter_context(ProcessPoolExecutor(1, spawn, _start, (library, threads)))
            for library in available_libraries()
        }
        for number, row in enumerate(rows, 1):
            print(f"[{number}/{len(rows)}] {row.name}", file=sys.stderr, flush=True)
            present = {library: worker for library, worker in workers.items() if getattr(row, library)}
            loading = {
                library: worker.submit(_load, row.name, library) for library, worker in present.items()
            }
            check_agreement(row, {library: future.result() for library, future in loading.items()})
            if rounds:
                yield _measure(row, present, rounds)


def check_agreement(row: Row, results: dict[str, list[Summary]]) -> None:
    """Raise AssertionError unless every library computed what the first one did."""
    libraries = list(results)
    for other in libraries[1:]:
        where = f"{row.name}: {libraries[0]} and {other} disagree"
        pair = results[libraries[0]], results[other]
        shapes = [[summary.shape for summary in side] for side in pair]
        if shapes[0] != shapes[1]:
            raise AssertionError(f"{where} on shapes: {shapes[0]} and {shapes[1]}")
        if row.rtol is None:
            continue
        for position, (a, b) in enumerate(zip(*pair)):
            error, size = np.linalg.norm(a.sample - b.sample), np.linalg.norm(b.sample)
            if not (error <= row.rtol * size and abs(a.norm - b.norm) <= row.rtol * b.norm):
                raise AssertionError(
                    f"{where} on result {position}: norms {a.norm:.6g} and {b.norm:.6g}; "
                    f"a sample of norm {size:.3g} differs by {error:.3g}"
                )


def _measure(row: Row, workers: dict[str, ProcessPoolExecutor], rounds: int) -> dict[str, Any]:
    duration = PROGRAM_ROUND_SECONDS if row.group in PROGRAM_GROUPS else ROUND_SECONDS
    times: dict[str, list[float]] = {library: [] for library in workers}
    limits = []
    for _ in range(rounds):
        for library, worker in workers.items():
            time.sleep(PAUSE_SECONDS)
            times[library].append(worker.submit(_time_round, duration).result())
            if library == "numbaops" and (row.bytes or row.flops):  # at once: the machine's speed drifts
                limits.append(worker.submit(_limit_seconds, row.bytes, row.flops).result())
    limit = statistics.median(limits) if limits else None
    seconds = {library: statistics.median(values) for library, values in times.items()}
    return {"name": row.name, "group": row.group, "mode": row.mode, "seconds": seconds, "limit": limit}


def _start(library: str, threads: int) -> None:
    if package_of(library) in ("numbaops", "torch"):
        (nb if library == "numbaops" else torch).set_num_threads(threads)


def _load(name: str, library: str) -> list[Summary]:
    global _call
    _call = prepare(all_rows()[name], library)
    summaries = [summarize(leaf) for leaf in leaves(_call())]
    _call()
    return summaries


def summarize(result: Any) -> Summary:
    array = np.asarray(result.detach() if hasattr(result, "detach") else result)
    flat = array.ravel()
    sample = flat[np.random.default_rng(0).integers(0, flat.size, SAMPLES)] if flat.size > SAMPLES else flat
    norm = np.sqrt(np.square(flat, dtype=np.float64).sum())
    return Summary(array.shape, float(norm), sample.astype(np.float64))


def _time_round(duration: float) -> float:
    call, clock = _call, time.perf_counter
    assert call is not None
    times: list[float] = []
    end = clock() + duration
    while clock() < end or not times:
        batch = range(100 if times and times[-1] < 1e-5 else 1)  # the clock costs a tenth of a short call
        start = clock()
        for _ in batch:
            call()
        times.append((clock() - start) / len(batch))
    # The first call wakes the threads and refills the caches.
    return statistics.median(times[1:] or times)


def _limit_seconds(nbytes: int | None, flops: int | None) -> float:
    from . import limits

    return max(limits.copy_seconds(nbytes) if nbytes else 0.0, flops / limits.peak_flops() if flops else 0.0)
