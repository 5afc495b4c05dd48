"""Running sums and the gradient of an extreme, on a GPU. The reductions themselves are reducers."""

from ..._lang import Array, like, sign
from ..._runtime import Shape, ceil_div, empty
from ..._runtime.cuda import (
    ALL_LANES,
    THREAD,
    WARP,
    WARP_TEAM,
    cuda,
    grid_range,
    lane_id,
    launch_flat,
    team_for,
    unravel,
    warp_range,
)
from .formulas import carried, index_within, renormalized

AMPLE = 2048  # warps
LEAST_CHUNK = 2048  # and the most chunks of a line, so that their totals make one


@cuda.jit
def _accumulate_by_threads(reverse: bool, chunk: int, x: Array, totals: Array, y: Array) -> None:
    """One for each chunk. They write their `totals` if `y` is empty, and else read their running sums."""
    (_, length, inner), chunks = x.shape, totals.shape[1]
    for item in grid_range(totals.size):
        o, part, i = unravel(item, chunks, inner)
        high, low = totals[o, part - 1, i] if y.size and part else like(0, x), like(0, x)
        for step in range(part * chunk, min((part + 1) * chunk, length)):
            k = length - 1 - step if reverse else step
            high, low = carried(high, low, x[o, k, i])
            high, low = renormalized(high, low)
            if y.size:
                y[o, k, i] = high
        if not y.size:
            totals[o, part, i] = high


@cuda.jit
def _accumulate_by_warps(reverse: bool, chunk: int, x: Array, totals: Array, y: Array) -> None:
    (_, length, inner), chunks = x.shape, totals.shape[1]
    for item in warp_range(totals.size):
        o, part, i = unravel(item, chunks, inner)
        high, low = totals[o, part - 1, i] if y.size and part else like(0, x), like(0, x)
        for start in range(part * chunk, min((part + 1) * chunk, length), WARP):
            step = start + lane_id()
            k = length - 1 - step if reverse else step
            total = x[o, k, i] if step < length else like(0, x)
            for level in range(5):
                earlier = cuda.shfl_up_sync(ALL_LANES, total, 1 << level)
                if lane_id() >= 1 << level:
                    total += earlier
            if step < length and y.size:
                y[o, k, i] = high + (low + total)
            high, low = carried(high, low, cuda.shfl_sync(ALL_LANES, total, WARP - 1))
            high, low = renormalized(high, low)
        if lane_id() == 0 and not y.size:
            totals[o, part, i] = high


def accumulate(reverse: bool, x: Array, y: Array) -> None:
    outer, length, inner = x.shape
    team = THREAD if team_for(length, inner) is THREAD else WARP_TEAM
    kernel, ample = (
        (_accumulate_by_threads, AMPLE * WARP) if team is THREAD else (_accumulate_by_warps, AMPLE)
    )
    chunks = max(1, min(ample // max(outer * inner, 1), length // LEAST_CHUNK, LEAST_CHUNK))
    chunk = ceil_div(max(length, 1), chunks * WARP) * WARP
    totals = empty((outer, ceil_div(length, chunk), inner), x)
    if chunks > 1:
        team.launch(kernel, totals.size, reverse, chunk, x, totals, y[:0])
        accumulate(False, totals, totals)
    team.launch(kernel, totals.size, reverse, chunk, x, totals, y)


@cuda.jit
def _route(grad: Array, positions: Array, signs: Array | None, dx: Array) -> None:
    for i in grid_range(grad.size):
        place = positions[i]
        if 0 <= place < dx.size:  # an empty line has no extreme
            dx[place] = grad[i] if signs is None else grad[i] * sign(signs[place])


def route(grad: Array, positions: Array, signs: Array | None, dx: Array) -> None:
    signs = None if signs is None else signs.ravel()
    launch_flat(_route, grad.size, grad.ravel(), positions.ravel(), signs, dx.ravel())


@cuda.jit
def _localize(positions: Array, shape: Shape, kept: Shape, indices: Array) -> None:
    for i in grid_range(indices.size):
        indices[i] = index_within(positions[i], shape, kept)


def localize(positions: Array, shape: Shape, kept: Shape, indices: Array) -> None:
    launch_flat(_localize, indices.size, positions.ravel(), shape, kept, indices.ravel())


def reports_zero(x: Array) -> bool:
    """Looking would make the host wait, so on a GPU a zero goes on to give NaN."""
    return False


def may_be_scaled(scale: Array) -> bool:
    """Looking would make the host wait, so a GPU always applies the scale."""
    return True


def may_have_overflowed(x: Array) -> bool:
    """Looking would make the host wait, so a GPU always computes what would replace an overflow."""
    return True
