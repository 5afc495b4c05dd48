"""Launches, transfers and collectives on a GPU. Importing this imports numba-cuda.

Other layers import these names from here, and never from the modules behind them.
"""

from ..memory import OTHER_POOLS
from . import blas
from .collectives import (
    ALL_LANES,
    block_max,
    block_min,
    block_range,
    block_sum,
    divide,
    grid_range,
    lane_id,
    lane_range,
    thread_range,
    unravel,
    warp_max,
    warp_min,
    warp_range,
    warp_reducer,
    warp_sum,
)
from .compiler import cuda
from .copying import assign, astype, download, duplicate, fill
from .driver import describe_device, gpu_count, gpu_holding
from .graphs import Graphs
from .launching import (
    BLOCK,
    WARP,
    Check,
    launch,
    launch_bands,
    launch_blocks,
    launch_flat,
    launch_warps,
    outcome,
    parts_to_fill,
    word_at,
)
from .places import allocator_for, place_at, place_of
from .plans import ALIGNMENT, NeedsAddresses, Plan, Recording, in_order, other_streams, recording
from .relays import Stages, new_relay, new_stages, signal, start_stage, wait, warp_turn
from .runs import RUN, by_element, load_runs, store_runs
from .teams import BLOCK_TEAM, THREAD, WARP_TEAM, Team, team_for
from .tensor_cores import FORMATS, QUAD, STEP, allows_tf32, finish_copies, format_for, start_copy
from .transfers import allocate, constant, export, exporter, release_memory, to_device, upload, wait_for

OTHER_POOLS.append(release_memory)
