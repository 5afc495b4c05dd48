"""Running sums on a GPU, in one launch. Where lines are few, their chunks pass totals on in a relay."""

import functools
import itertools
from typing import Any

from ..._lang import Array, Number, formula, like, select
from ..._runtime import Shape, ceil_div, empty
from ..._runtime.cuda import (
    ALL_LANES,
    RUN,
    THREAD,
    WARP,
    cuda,
    divide,
    lane_id,
    lane_range,
    launch_warps,
    load_runs,
    new_relay,
    parts_to_fill,
    signal,
    store_runs,
    team_for,
    wait,
    warp_range,
    warp_turn,
)
from ..reduce import State
from .compensated import carried, renormalized

AMPLE = 16  # warps for each multiprocessor, without which lines are cut into chunks
THREAD_CHUNK, WARP_CHUNK = 64, 2048
"""A chunk is summed, and then read again from the cache once the sum before it is known."""

Run = tuple[Number, ...]


@cuda.jit(device=True)
def _place(reverse: bool, step: int, length: int) -> int:
    return length - 1 - step if reverse else step


@cuda.jit(device=True)
def _plus(total: State, high: Number, low: Number) -> State:
    """The sum of two compensated totals."""
    return carried(total[0], total[1] + low, high)


@cuda.jit(device=True)
def _plus_node(total: State, relay: Array, nodes: Array, part: int, line: int) -> State:
    wait(relay, part * nodes.shape[2] + line, 1)
    return _plus(total, nodes[0, part, line], nodes[1, part, line])


@cuda.jit(device=True)
def _sum_before(relay: Array, nodes: Array, part: int, line: int, high: Number, low: Number) -> State:
    """Pass on the total of one part of a line, and give the sum of the earlier parts.

    `nodes` is ``(2, parts, lines)``, with a signal for each total. It holds a Fenwick tree, so the order of
    the sum is fixed, and a chain of waits is no longer than the logarithm of the parts.
    """
    before, left = (like(0, nodes), like(0, nodes)), part
    while left > part & (part + 1):
        before, left = _plus_node(before, relay, nodes, left - 1, line), left & (left - 1)
    nodes[0, part, line], nodes[1, part, line] = _plus(before, high, low)
    signal(relay, part * nodes.shape[2] + line)
    while left:
        before, left = _plus_node(before, relay, nodes, left - 1, line), left & (left - 1)
    return renormalized(before[0], before[1])


@cuda.jit
def _accumulate_by_threads(reverse: bool, chunk: int, x: Array, relay: Array, nodes: Array, y: Array) -> None:
    (_, length, inner), (_, chunks, lines) = x.shape, nodes.shape
    bundles = (lines + WARP - 1) // WARP
    for item in warp_range(chunks * bundles):
        part, bundle = divide(warp_turn(relay, item), bundles)
        line = bundle * WARP + lane_id()
        if line < lines:
            (o, i), first, stop = divide(line, inner), part * chunk, min(part * chunk + chunk, length)
            high = low = like(0, x)
            if chunks > 1:
                for step in range(first, stop):
                    high, low = carried(high, low, x[o, _place(reverse, step, length), i])
                high, low = _sum_before(relay, nodes, part, line, high, low)
            for step in range(first, stop):
                high, low = carried(high, low, x[o, _place(reverse, step, length), i])
                high, low = renormalized(high, low)
                y[o, _place(reverse, step, length), i] = high


def _in_order(run: list[Number], reverse: Number) -> list[Number]:
    return [select(reverse, back, front) for front, back in zip(run, run[::-1])]


@formula
def _running(run: Run, count: Number, reverse: Number) -> Run:
    """The running sums of the first `count` elements, in the order of the scan."""
    return tuple(
        itertools.accumulate(_in_order([select(count > k, x, 0.0) for k, x in enumerate(run)], reverse))
    )


@formula
def _from_start(sums: Run, high: Number, low: Number, reverse: Number) -> Run:
    return tuple(_in_order([high + (low + total) for total in sums], reverse))


@functools.cache
def _warp_kernel(width: int) -> Any:
    """A step is a run of `width` adjacent elements."""

    @cuda.jit(device=True)
    def read(reverse: bool, x: Array, lines: Shape, line: int, step: int) -> tuple[int, int, Run]:
        """Where a step lies, how many elements it has, and their running sums."""
        (_, length, inner), steps = lines, (lines[1] + width - 1) // width
        (o, i), k = divide(line, inner), _place(reverse, min(step, steps - 1), steps) * width
        at, count = (o * length + k) * inner + i, min(width, length - k)
        run, count = load_runs((x,), at, count, width)[0], count if step < steps else 0
        return at, count, _running(run, count, reverse)

    @cuda.jit
    def accumulate_by_warps(
        reverse: bool, chunk: int, lines: Shape, x: Array, relay: Array, nodes: Array, y: Array
    ) -> None:
        for item in warp_range(nodes.size // 2):
            part, line = divide(warp_turn(relay, item), nodes.shape[2])
            first, high, low = part * chunk, like(0, x), like(0, x)
            if nodes.shape[1] > 1:
                for step in lane_range(chunk):
                    high, low = carried(high, low, read(reverse, x, lines, line, first + step)[2][-1])
                for level in range(5):
                    other = cuda.shfl_xor_sync(ALL_LANES, high, 1 << level)
                    high, low = _plus((high, low), other, cuda.shfl_xor_sync(ALL_LANES, low, 1 << level))
                if lane_id() == 0:
                    high, low = _sum_before(relay, nodes, part, line, high, low)
                high, low = cuda.shfl_sync(ALL_LANES, high, 0), cuda.shfl_sync(ALL_LANES, low, 0)
            for step in lane_range(chunk):
                at, count, sums = read(reverse, x, lines, line, first + step)
                total = sums[-1]
                for level in range(5):
                    earlier = cuda.shfl_up_sync(ALL_LANES, total, 1 << level)
                    if lane_id() >= 1 << level:
                        total += earlier
                earlier = cuda.shfl_up_sync(ALL_LANES, total, 1)
                store_runs(
                    (y,), at, count, (_from_start(sums, high, low + earlier if lane_id() else low, reverse),)
                )
                high, low = carried(high, low, cuda.shfl_sync(ALL_LANES, total, WARP - 1))
                high, low = renormalized(high, low)

    return accumulate_by_warps


def accumulate(reverse: bool, x: Array, y: Array) -> None:
    """Along the middle axis of three. `y` may be `x`."""
    if not x.size:
        return
    (outer, length, inner), by_threads = x.shape, team_for(*x.shape[1:]) is THREAD
    warps, chunk = (
        (ceil_div(outer * inner, WARP), THREAD_CHUNK) if by_threads else (outer * inner, WARP_CHUNK)
    )
    chunk = chunk if length >= 2 * chunk and parts_to_fill(warps // AMPLE) > 1 else length
    chunks = ceil_div(length, chunk)
    relay, items = new_relay(chunks * outer * inner * (chunks > 1), x), chunks * warps
    arrays = relay, empty((2, chunks, outer * inner), x)
    if by_threads:
        return launch_warps(_accumulate_by_threads, items, reverse, chunk, x, *arrays, y)
    width = RUN if inner == 1 else 1
    steps = ceil_div(chunk, width * WARP) * WARP
    launch_warps(_warp_kernel(width), items, reverse, steps, x.shape, x.ravel(), *arrays, y.ravel())
