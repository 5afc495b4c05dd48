"""The one thread pool that every kernel runs on.

A job is a range of items. Each thread owns a contiguous share of it, so that repeated calls find
their data in the same core's cache, and takes that share in pieces, so that a thread that is late
or descheduled loses the rest to the others. Successive jobs take their pieces in opposite orders:
one usually reads what the last one touched, and the end of that is what the caches still hold.

A caller that finds the pool busy (another Python thread, a ``prange`` body, a kernel inside a
kernel) runs its job alone.

The pool is independent of Numba's threading layers, and its workers never touch the interpreter. They
keep the default floating-point mode, which is their creator's at the time (see `float_mode`).

Memory ordering: every atomic is sequentially consistent, and two of them order all plain accesses, on
weakly ordered processors too. A caller writes the job's fields after it has taken ``BUSY``, and before
it offers the job through a worker's ``STATE``; the worker reads them only after it has accepted that
offer. The worker's results are written before it sets ``STATE`` back, which the caller waits for before
it reads them or gives up ``BUSY``.
"""

import operator
import os

import numpy as np
from llvmlite import binding

from .._compiler.errors import attach_message, detach_message
from .._compiler.host import usable_cores
from .._compiler.inline import inline
from .._compiler.native import compiled
from .._compiler.signatures import Array
from .._compiler.system import (
    address_of,
    array_at,
    atomic_add,
    atomic_load,
    atomic_swap,
    atomic_swap_if,
    call_c,
    run_task,
    spin_hint,
    symbol_address,
    task_address,
    view_as,
)

MAX_THREADS = 256

SHARE_WORK = 1 << 15
"""The least work that is worth a thread: about 2 µs, in units of one element streamed."""

PIECE_WORK = 1 << 18
MAX_PIECES = 16
PATIENCE = 1000  # calls of `_pause` before an idle worker sleeps: some hundred microseconds

# The state is rows of 16 words, so that no two threads' rows share a cache line.
ROW = 16
THREADS, STARTED, BUSY = range(3)  # row 0: the pool
TASK, PACKED, ITEMS, SHARES, PIECES, ERROR, MESSAGE, REVERSED = range(8)  # row 1: the job
INDEX, STATE, ALARM, NEXT_PIECE = 0, 2, 3, 8  # row 2 + t: thread t, where the caller is thread 0
IDLE, OFFERED, RUNNING, ASLEEP = range(4)

_words = np.zeros((MAX_THREADS + 3) * ROW, np.int64)
_words = _words[-_words.ctypes.data % (8 * ROW) // 8 :]
binding.add_symbol("numbaops.pool", _words.ctypes.data)


def set_num_threads(n: int) -> None:
    """Set how many threads the CPU kernels use, in this whole process. Results do not depend on it.

    The default is ``NUMBAOPS_NUM_THREADS``, else ``NUMBA_NUM_THREADS``, else the number of cores
    that the process may use, within its container's CPU quota.
    """
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"set_num_threads: n must be an integer, not {n!r}")
    if not 1 <= operator.index(n) <= MAX_THREADS:
        raise ValueError(f"set_num_threads: n must be from 1 to {MAX_THREADS}, not {n}")
    _words[THREADS] = n


def get_num_threads() -> int:
    """How many threads the CPU kernels use. See `set_num_threads`."""
    return int(_words[THREADS])


def _default_threads() -> int:
    for variable in "NUMBAOPS_NUM_THREADS", "NUMBA_NUM_THREADS":
        setting = os.environ.get(variable, "").strip()
        if setting.isdecimal() and int(setting) > 0:
            return int(setting)
        if setting:
            raise ValueError(f"{variable} must be a positive integer, not {setting!r}")
    return usable_cores()


def _forget_workers() -> None:
    """A forked child has none of its parent's threads. It starts its own when it needs them."""
    _words[STARTED:] = 0


set_num_threads(min(_default_threads(), MAX_THREADS))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)


@inline
def _row(index: int) -> Array:
    words = array_at(symbol_address("numbaops.pool"), (MAX_THREADS + 2) * ROW, np.int64)
    return view_as(words, (MAX_THREADS + 2, ROW))[index]


@inline
def thread_count() -> int:
    """`get_num_threads` for compiled code. It may shape a job's items, but never a result."""
    return int(atomic_load(_row(0), THREADS))


@inline
def _pause(spins: int) -> None:
    """One turn of a wait loop."""
    for _ in range(8):
        spin_hint()
    if spins % 4 == 3:  # on a busy machine, the thread that we wait for may need this core
        call_c("numbaops.yield")


@inline
def _work(thread: int) -> None:
    """Run the pieces of this thread's share, then those that are left of the others'."""
    job = _row(1)
    shares, pieces = job[SHARES], job[PIECES]
    size, extra = job[ITEMS] // (shares * pieces), job[ITEMS] % (shares * pieces)
    for offset in range(shares):
        share = (thread + offset) % shares
        owner = _row(2 + share)
        while atomic_load(owner, NEXT_PIECE) < pieces:
            piece = atomic_add(owner, NEXT_PIECE, 1)
            if piece < pieces:
                piece = share * pieces + (pieces - 1 - piece if job[REVERSED] else piece)
                lo = piece * size + piece * extra // (shares * pieces)
                hi = (piece + 1) * size + (piece + 1) * extra // (shares * pieces)
                error = run_task(job[TASK], job[PACKED], lo, hi)
                if error and not atomic_swap_if(job, ERROR, 0, error):  # the first error is reported
                    job[MESSAGE] = detach_message()


@compiled
def _serve(thread: int) -> None:
    """A worker's main loop: spin until a job is offered, and sleep if none comes."""
    mine = _row(2 + thread)
    spins = 0
    while True:
        if atomic_load(mine, STATE) == OFFERED and atomic_swap_if(mine, STATE, OFFERED, RUNNING) == OFFERED:
            _work(thread)
            atomic_swap(mine, STATE, IDLE)
            spins = 0
        elif spins > PATIENCE and atomic_swap_if(mine, STATE, IDLE, ASLEEP) == IDLE:
            call_c("PyThread_acquire_lock", mine[ALARM], 1)
            spins = 0
        else:
            _pause(spins)
            spins += 1
        if thread >= MAX_THREADS:  # never: Numba needs a function to have a way out
            return


@inline
def _start_workers(wanted: int) -> int:
    """Start workers until there are `wanted`, or the system refuses. Gives how many can be used."""
    pool = _row(0)
    while pool[STARTED] < wanted:
        worker = _row(3 + pool[STARTED])
        worker[INDEX] = pool[STARTED] + 1  # the row is also the packed argument of `_serve`
        if not worker[ALARM]:
            worker[ALARM] = call_c("PyThread_allocate_lock")
            if not worker[ALARM]:
                return pool[STARTED]
            call_c("PyThread_acquire_lock", worker[ALARM], 1)
        started = call_c("PyThread_start_new_thread", task_address(_serve), address_of(worker))
        if np.int32(started) == -1:  # an unsigned long, which has 32 bits on Windows
            return pool[STARTED]
        pool[STARTED] += 1
    return wanted


@compiled
def distribute(task: int, packed: int, items: int, work: int) -> int:
    """Run `task` over ``range(items)`` on as many threads as `work` is worth. Gives its error, or 0."""
    pool, job = _row(0), _row(1)
    shares = min(min(thread_count(), items), work // SHARE_WORK)
    if shares < 2 or atomic_swap(pool, BUSY, 1):
        return run_task(task, packed, 0, items)
    shares = 1 + _start_workers(shares - 1)
    job[TASK], job[PACKED], job[ITEMS], job[SHARES], job[ERROR] = task, packed, items, shares, 0
    job[PIECES] = min(min(MAX_PIECES, items // shares), 1 + work // (shares * PIECE_WORK))
    job[REVERSED] ^= job[PIECES] > 1
    for thread in range(shares):
        _row(2 + thread)[NEXT_PIECE] = 0
    for thread in range(1, shares):
        if atomic_swap(_row(2 + thread), STATE, OFFERED) == ASLEEP:
            call_c("PyThread_release_lock", _row(2 + thread)[ALARM])
    _work(0)
    for thread in range(1, shares):  # withdraw the offer, or wait for the worker that took it
        worker = _row(2 + thread)
        atomic_swap_if(worker, STATE, OFFERED, IDLE)
        spins = 0
        while atomic_load(worker, STATE) == RUNNING:
            _pause(spins)
            spins += 1
    error = job[ERROR]
    if error:
        attach_message(job[MESSAGE])
    atomic_swap(pool, BUSY, 0)
    return error
