"""Who works on one line of an ``(outer, length, inner)`` array: a thread, a warp or a block.

A kernel is written once, in a cached factory that takes the `Team`, and unpacks what it needs.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._lang.tracing import Number
from . import collectives
from .compiler import cuda
from .launching import WARP, launch_blocks, launch_flat, launch_warps, parts_to_fill


class Team(NamedTuple):
    items: Any
    """``for line in items(n)``: the lines of this team."""
    share: Any
    """``for k in share(n)``: this thread's part of a line. One thread's part of ``share(1)`` is not empty."""
    sum: Any
    max: Any
    launch: Callable[..., Any]


@cuda.jit(device=True)
def _whole(n: int) -> range:
    return range(np.int64(n))


@cuda.jit(device=True)
def _own(value: Number) -> Number:
    return value


THREAD = Team(collectives.grid_range, _whole, _own, _own, launch_flat)
WARP_TEAM = Team(
    collectives.warp_range, collectives.lane_range, collectives.warp_sum, collectives.warp_max, launch_warps
)
BLOCK_TEAM = Team(
    collectives.block_range,
    collectives.thread_range,
    collectives.block_sum,
    collectives.block_max,
    launch_blocks,
)


def team_for(length: int, inner: int = 1, outer: int | None = None) -> Team:
    """The team whose loads coalesce: neighbouring threads take neighbouring lines, or share one.

    Given `outer`, lines that are long and few are shared in any case, and neighbouring teams share sectors.
    """
    are_few = outer is not None and length >= 4 * WARP and parts_to_fill(outer * inner // (2 * WARP)) > 1
    if length <= 8 or (inner >= 16 and not are_few):
        return THREAD
    return WARP_TEAM if length <= 2048 else BLOCK_TEAM
