"""Threads that switch at every chance never get one another's memory."""

import itertools
import random
import sys
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import numbaops as nb

SIZE = 1 << 14  # the smallest result that is pooled


@pytest.fixture(autouse=True)
def tiny_switch_interval():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def wrong_results(thread, calls, keep):
    """Add numbers that no other call uses, keep views of the last results, and count those that change."""
    x, kept, wrong = np.zeros(SIZE, np.float32), deque(), 0
    for call in range(calls):
        value = float(thread * calls + call)
        kept.append((nb.add(x, np.full(SIZE, value, np.float32))[:: SIZE // 4], value))
        while len(kept) > (keep if call + 1 < calls else 0):
            view, value = kept.popleft()
            wrong += bool((view != value).any())
    return wrong


def test_threads_that_keep_many_results_keep_their_values():
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(wrong_results, range(4), [1500] * 4, [60] * 4)) == 0


@pytest.mark.parametrize("seed", range(3))
def test_the_same_holds_with_switches_between_any_two_instructions_of_the_pool(seed):
    """Python switches threads at only some instructions, and a free-threaded build at any.

    A trace function makes every one of the memory pool's instructions a place to hand over at random.
    """
    switches, pause = itertools.count(), threading.Event()

    def work(thread):
        rng = random.Random(4 * seed + thread)

        def trace(frame, event, _):
            if not frame.f_code.co_filename.endswith("memory.py"):
                return None
            frame.f_trace_opcodes = True
            if rng.random() < 0.02:
                next(switches)
                pause.wait(1e-5)
            return trace

        previous = sys.gettrace()
        sys.settrace(trace)
        try:
            return wrong_results(thread, 300, keep=(0, 60, 60, 60)[thread])
        finally:
            sys.settrace(previous)

    nb.release_memory()
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(work, range(4))) == 0
    assert next(switches) > 100


def test_releasing_memory_meanwhile_corrupts_nothing():
    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(wrong_results, thread, 500, 5) for thread in range(3)]
        while not all(job.done() for job in jobs):
            nb.release_memory()
        assert [job.result() for job in jobs] == [0, 0, 0]
