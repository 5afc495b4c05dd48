"""Large blocks are reused, but never while something refers to them."""

import tracemalloc

import numpy as np

import numbaops as nb
from numbaops._runtime import memory

X = np.ones(1 << 16, np.float32)


def test_a_dropped_results_block_is_used_again():
    nb.release_memory()
    address = nb.negative(X).ctypes.data
    assert nb.negative(X).ctypes.data == address
    assert address % 64 == 0


def test_any_view_keeps_its_block():
    kept = [
        nb.negative(X)[5:],
        memoryview(nb.negative(X)),
        np.frombuffer(nb.negative(X), np.float32),
        nb.negative(X).T,
    ]
    for _ in range(8):
        nb.square(X)
    assert all((np.asarray(view) == -1).all() for view in kept)


def test_what_is_kept_stays_under_the_limit(monkeypatch):
    monkeypatch.setattr(memory, "RETAINED_BYTES", 1 << 21)
    nb.negative(X)
    nb.release_memory()
    tracemalloc.start()
    results = [nb.negative(np.ones(size, np.float32)) for size in range(1 << 16, 1 << 18, 1 << 12)]
    del results
    kept = tracemalloc.get_traced_memory()[0]
    nb.release_memory()
    released = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert released < 1 << 16 < kept < 1.1 * (1 << 21)
