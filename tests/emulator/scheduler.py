"""Runs a grid: block after block, with a greenlet per thread where threads wait for each other."""

import contextlib
import ctypes
import math

from greenlet import getcurrent, greenlet

from . import machine
from .errors import KernelError
from .machine import MASK, OFFER, RESULT, SITE, WARP, state
from .tensor_cores import check_none_pending

_words = memoryview(state)
_VOTES = {
    "syncthreads_count": sum,
    "syncthreads_or": any,
    "syncthreads_and": all,
    "any_sync": any,
    "all_sync": all,
    "ballot_sync": lambda votes: sum(vote << lane for lane, vote in enumerate(votes)),
}


def run(program, grid, block, args, reverse):
    state[machine.BLOCK_DIM : machine.GRID_DIM + 3] = block + grid
    state[machine.REVERSE] = reverse
    try:
        if program.cooperative:
            _run_greenlets(program.entry, math.prod(grid), math.prod(block), args, -1 if reverse else 1)
        else:
            state[machine.REMAINING] = math.prod(grid + block)
            state[machine.BLOCK] = -1
            program.entry(args)
        if not check_none_pending():
            raise KernelError("a copy into shared memory was never finished")
    except (IndexError, KernelError) as error:
        # Not an IndexError, which a test could mistake for an op's own check of its arguments.
        where = f"block {state[machine.BLOCK]}, thread {state[machine.THREAD]}"
        raise KernelError(f"{program.name}: {error} ({where})") from None


def _run_greenlets(entry, blocks, threads, args, direction):
    # With `switch` itself as the callback, a pause runs no Python code.
    pause = machine.Pause(getcurrent().switch)
    state[machine.PAUSE] = ctypes.cast(pause, ctypes.c_void_p).value
    for index in range(blocks)[::direction]:
        state[machine.BLOCK] = index
        state[machine.EPOCH] += 1
        block = _Block(entry, args, threads, direction)
        try:
            block.run()
        except BaseException:
            block.abort()
            raise


class _Block:
    """Each warp runs as far as it can before the next one starts, which exposes missing barriers."""

    def __init__(self, entry, args, size, direction):
        self.threads = [greenlet(entry) for _ in range(size)]
        self.args, self.size, self.direction = args, size, direction

    def run(self):
        size, started = self.size, False
        while True:
            for first in range(0, size, WARP)[:: self.direction]:
                lanes = range(first, min(first + WARP, size))
                (self._resume if started else self._start)(lanes)
                while group := self._ready_group(lanes):
                    self._exchange(first, group)
                    self._resume(group)
            started = True
            sites = set(_words[SITE : SITE + size])
            if sites == {0}:
                return
            if len(sites) > 1:
                raise KernelError("divergent barrier: some threads have returned or wait elsewhere")
            if vote := _VOTES.get(machine.sites[sites.pop()]):
                state[RESULT : RESULT + size] = vote(_words[OFFER : OFFER + size])

    def abort(self):
        """Unwind the paused threads; an exception cannot be thrown through the callback."""
        culprit = state[machine.THREAD]
        state[machine.ABORT] = 1
        for thread in filter(None, self.threads):
            with contextlib.suppress(InterruptedError):
                thread.switch()
        state[machine.ABORT], state[machine.THREAD] = 0, culprit

    def _start(self, lanes):
        for t in lanes[:: self.direction]:
            _words[machine.THREAD], _words[SITE + t] = t, 0
            self.threads[t].switch(self.args)

    def _resume(self, lanes):
        threads = self.threads
        for t in lanes[:: self.direction]:
            _words[SITE + t] = 0  # and so it stays if the thread returns
            threads[t].switch()

    def _ready_group(self, lanes):
        """Threads of this warp that have all reached the same warp collective, if there are any."""
        sites = _words[SITE + lanes.start : SITE + lanes.stop].tolist()
        masks = _words[MASK + lanes.start : MASK + lanes.stop].tolist()
        waits = list(zip(sites, masks))
        pending = [wait for wait in set(waits) if wait[0] and "syncthreads" not in machine.sites[wait[0]]]
        for wait in pending:
            if wait[1] == 2**WARP - 1 and waits.count(wait) == len(lanes):
                return lanes
            group = [t for t, other in zip(lanes, waits) if other == wait]
            if group == [t for t in lanes if wait[1] >> t % WARP & 1]:
                return group
        if pending:
            name = machine.sites[pending[0][0]]
            raise KernelError(f"divergent {name}: its mask does not match the lanes that reach it")
        return None

    def _exchange(self, first, group):
        offers, results = _words[OFFER + first :][:WARP], _words[RESULT + first :][:WARP]
        name = machine.sites[_words[SITE + group[0]]]
        vote = _VOTES.get(name)
        if len(group) == WARP:
            results[:] = offers
        else:
            absent = int(name == "all_sync") if vote else -1  # whose bits are a NaN
            for lane in range(WARP):
                results[lane] = offers[lane] if first + lane in group else absent
        if vote:
            state[RESULT + first :][:WARP] = vote(results)
