"""Items of one launch that pass results on to later ones, so that a second pass finds its data in cache.

A *relay* is an array of counters. Warps or blocks draw their *turns* from the first, and wait only for
earlier turns. Those have started, so no wait lasts for ever, however few blocks the GPU holds at once.
"""

from typing import Any, NamedTuple

import numpy as np

from ..device_array import OnGpu
from .collectives import ALL_LANES, divide
from .compiler import cuda
from .copying import fill
from .launching import parts_to_fill
from .transfers import allocate


def new_relay(signals: int, like: OnGpu) -> Any:
    """For one launch. With no `signals`, turns are not drawn."""
    relay = allocate(signals + bool(signals), np.int32, like)
    fill(relay, 0)
    return relay


@cuda.jit(device=True)
def warp_turn(relay: Any, item: int) -> Any:
    """What a warp works on in the place of an `item` of `warp_range`."""
    if not relay.size:
        return item
    turn = np.int32(0)
    if cuda.laneid == 0:
        turn = cuda.atomic.add(relay, 0, 1)
    return np.int64(cuda.shfl_sync(ALL_LANES, turn, 0))


@cuda.jit(device=True)
def signal(relay: Any, number: int) -> None:
    """Count one for this signal. Whoever waits for that then sees what this thread wrote."""
    cuda.threadfence()
    cuda.atomic.add(relay, 1 + number, 1)


@cuda.jit(device=True)
def keep_waiting() -> None:
    """The fence spaces out the polls."""
    cuda.threadfence()


@cuda.jit(device=True)
def wait(relay: Any, number: int, count: int) -> None:
    while cuda.atomic.add(relay, 1 + number, 0) < count:
        keep_waiting()
    cuda.threadfence()


class Stages(NamedTuple):
    """Several `passes` over groups of `parts` blocks. A group's pass starts when its last one is done."""

    relay: Any
    passes: int
    groups: int
    parts: int
    lag: int
    """The items by which each pass follows the one before: enough that it seldom waits."""
    turns: int


def new_stages(passes: int, groups: int, parts: int, like: OnGpu) -> Stages:
    lag = min(groups * parts, parts + parts_to_fill(1))
    turns = passes * (groups * parts + (passes - 1) * lag)
    return Stages(new_relay(groups * (passes > 1), like), passes, groups, parts, lag, turns)


@cuda.jit(device=True)
def start_stage(stages: Stages, item: int) -> tuple[int, int, int]:
    """The stage, group and part for an `item` of ``block_range(stages.turns)``. A stage of -1 has no work."""
    if stages.passes == 1:
        return (np.int64(0),) + divide(item, stages.parts)
    drawn = cuda.shared.array(3, np.int64)
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        step, stage = divide(np.int64(cuda.atomic.add(stages.relay, 0, 1)), stages.passes)
        drawn[0], own = -1, step - stage * stages.lag
        drawn[1], drawn[2] = divide(max(own, 0), stages.parts)
        if own >= 0 and drawn[1] < stages.groups:
            drawn[0] = stage
            wait(stages.relay, drawn[1], stage * stages.parts)
    cuda.syncthreads()
    return drawn[0], drawn[1], drawn[2]
