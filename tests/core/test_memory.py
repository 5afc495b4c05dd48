"""Large blocks are reused, but never while something refers to them."""

import tracemalloc

import numpy as np
import pytest

import numbaops as nb
from numbaops._compiler.native import compiled
from numbaops._compiler.scratch import held_bytes, scratch
from numbaops._compiler.signatures import Array
from numbaops._compiler.system import address_of
from numbaops._runtime import memory

X = np.ones(1 << 16, np.float32)


def test_a_dropped_results_block_is_used_again():
    nb.release_memory()
    address = nb.negative(X).ctypes.data
    assert nb.negative(X).ctypes.data == address
    assert address % 64 == 0


def test_any_view_keeps_its_block():
    class Subclass(np.ndarray):
        pass

    kept = [
        nb.negative(X)[5:][::2],
        memoryview(nb.negative(X)),
        np.frombuffer(nb.negative(X), np.float32),
        nb.negative(X).T,
        nb.negative(X).view(Subclass),
        np.from_dlpack(nb.negative(X)),
        np.lib.stride_tricks.sliding_window_view(nb.negative(X), 3),
        np.frombuffer(nb.negative(X).base, np.float32, X.size),
    ]
    for _ in range(8):
        nb.square(X)
    assert all((np.asarray(view) == -1).all() for view in kept)


def test_results_outlive_the_pools_record_of_them():
    kept = [nb.negative(X) for _ in range(memory._BLOCKS_PER_SIZE + 10)]
    nb.release_memory()
    others = [nb.square(X) for _ in kept]
    assert all((y == -1).all() for y in kept) and all((y == 1).all() for y in others)


def test_long_lived_results_do_not_stop_the_reuse_of_others():
    nb.release_memory()
    kept = [nb.negative(X) for _ in range(memory._BLOCKS_PER_SIZE)]
    nb.negative(nb.negative(X))
    tracemalloc.start()
    for _ in range(4):
        nb.negative(nb.negative(X))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < kept[0].nbytes


@compiled
def _scratch_addresses(size: int, addresses: Array) -> None:
    for i in range(len(addresses)):
        first, second = scratch(size, np.uint8), scratch(size, np.uint8)
        first[:], second[:] = 1, 2
        if first[0] != 1 or first[size - 1] != 1:
            raise ArithmeticError("two scratch arrays overlap")
        addresses[i, 0], addresses[i, 1] = address_of(first), address_of(second)


@pytest.mark.parametrize("size", [1, 8192, 8193, 1 << 14, (1 << 14) + 1, 3 << 20])
def test_scratch_is_aligned_reused_and_released(size):
    nb.release_memory()
    addresses = np.zeros((2, 5, 2), np.int64)
    for call in addresses:
        _scratch_addresses(size, call)
    assert not (addresses % 64).any()
    if size > 8192:
        assert len(np.unique(addresses)) == 2
        assert 2 * size <= held_bytes() < 4 * size
    nb.release_memory()
    assert held_bytes() == 0


def test_scratch_that_cannot_be_allocated_is_a_memory_error():
    with pytest.raises(MemoryError, match="scratch"):
        _scratch_addresses(1 << 60, np.zeros((1, 2), np.int64))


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
