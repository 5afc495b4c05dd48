"""Launches, transfers and collectives on a GPU. Importing this imports numba-cuda.

Families import these names from here, and never from the modules behind them.
"""

from .collectives import (
    ALL_LANES,
    block_max,
    block_min,
    block_range,
    block_sum,
    grid_range,
    lane_id,
    lane_range,
    thread_range,
    unravel,
    warp_max,
    warp_min,
    warp_range,
    warp_sum,
)
from .copying import assign, astype, download, duplicate, fill
from .runtime import (
    BLOCK,
    WARP,
    allocate,
    cuda,
    describe_device,
    export,
    launch,
    launch_blocks,
    launch_flat,
    launch_warps,
    to_device,
    upload,
    uses_cupy,
)
from .teams import THREAD, Team, team_for
