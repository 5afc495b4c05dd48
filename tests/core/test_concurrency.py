"""Ops are safe from many threads and in a forked child. `test_threading_layers` adds Numba's own threads."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

import numbaops as nb
from numbaops._compiler.errors import Rejected, fail
from numbaops._compiler.host import usable_cores
from numbaops._compiler.native import compiled
from numbaops._compiler.signatures import Array
from numbaops._compiler.system import atomic_add, atomic_load, atomic_swap
from numbaops._runtime.kernels import kernel

from .scripts import run


@pytest.fixture
def three_threads():
    default = nb.get_num_threads()
    nb.set_num_threads(3)
    yield
    nb.set_num_threads(default)


@kernel
def _count_visits(lo: int, hi: int, visits: Array, failing: int) -> None:
    for i in range(lo, hi):
        if i == failing:
            raise ArithmeticError("planted")
        visits[i] += 1


@pytest.mark.parametrize("items", [0, 1, 2, 3, 47, 1000])
def test_the_pool_visits_every_item_once(three_threads, items):
    visits = np.zeros(items, np.int64)
    for _ in range(200):
        _count_visits.over(items, 1 << 20, visits, -1)
    assert (visits == 200).all()


def test_an_error_in_a_worker_reaches_the_caller_and_frees_the_pool(three_threads):
    for failing in 0, 50, 99:
        with pytest.raises(ArithmeticError, match="planted"):
            _count_visits.over(100, 1 << 20, np.zeros(100, np.int64), failing)


@kernel
def _reject(lo: int, hi: int, failing: int, arrived: Array) -> None:
    """Each item waits for the others, so each runs on a thread of its own, unless `arrived` is preset."""
    atomic_add(arrived, 0, hi - lo)
    for _ in range(10**10):
        if atomic_load(arrived, 0) >= 3:
            break
    if lo <= failing < hi:
        fail(IndexError, "item {} is bad", failing)


def test_a_workers_message_reaches_the_caller(three_threads):
    for failing in 0, 1, 2, 1:
        with pytest.raises(Rejected) as raised:
            _reject.over(3, 1 << 20, failing, np.zeros(1, np.int64))
        assert (raised.value.error, raised.value.message) == (IndexError, f"item {failing} is bad")


def test_each_of_many_threads_gets_its_own_message():
    """The GIL is released while a message is printed, and is then long in coming back."""
    count = 100
    barrier = threading.Barrier(count)
    call = numba.njit(lambda x, axis: nb.softmax(x, axis), nogil=True)
    x = np.ones((2, 2), np.float32)
    call(x, 0)

    def messages(axis):
        barrier.wait()
        found = set()
        for _ in range(30):
            try:
                call(x, axis)
            except ValueError as error:
                found.add(str(error))
        return found

    axes = range(2, 2 + count)
    with ThreadPoolExecutor(count) as pool:
        assert list(pool.map(messages, axes)) == [
            {f"softmax: axis {axis} is out of bounds for an array of dimension 2"} for axis in axes
        ]


@compiled
def _wait_for_python(flags: Array) -> int:
    atomic_swap(flags, 0, 1)
    for _ in range(2 * 10**10):
        if atomic_load(flags, 1):
            return 1
    return 0


def test_compiled_code_releases_the_gil():
    flags = np.zeros(2, np.int64)

    def answer():
        while not flags[0]:
            pass
        flags[1] = 1

    _wait_for_python(np.ones(2, np.int64))
    threading.Thread(target=answer, daemon=True).start()
    assert _wait_for_python(flags) == 1


def test_eight_python_threads_get_what_one_does(three_threads):
    inputs = np.random.default_rng(0).standard_normal((8, 200, 300), np.float32)

    def work(x):
        return nb.softmax(nb.matmul(nb.tanh(x), x.T))

    expected = [work(x) for x in inputs]
    with ThreadPoolExecutor(8) as pool:
        for _ in range(20):
            np.testing.assert_array_equal(list(pool.map(work, inputs)), expected)


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_child_forked_after_use_has_its_own_pool():
    script = """
        import multiprocessing
        x = np.linspace(-3, 3, 1 << 18, dtype=np.float32)
        expected = nb.tanh(x)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            in_children = np.array(pool.map(nb.tanh, [x] * 4))
        print((in_children == expected).all(), (nb.tanh(x) == expected).all())
    """
    assert run(script) == "True True"


@pytest.mark.parametrize(
    "n, error", [(0, ValueError), (10**6, ValueError), (1.5, TypeError), (True, TypeError)]
)
def test_a_bad_thread_count_is_rejected(n, error):
    before = nb.get_num_threads()
    with pytest.raises(error, match="set_num_threads: n "):
        nb.set_num_threads(n)
    assert nb.get_num_threads() == before


def test_a_containers_quota_limits_the_default_thread_count(tmp_path):
    unlimited = usable_cores(tmp_path)
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert usable_cores(tmp_path) == unlimited
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    assert usable_cores(tmp_path) == 1
