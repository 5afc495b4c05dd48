"""Device functions that share out a loop among threads, and combine what the threads hold.

Indices are int64. Blocks are one-dimensional and made of whole warps. Every lane of the warp, or
every thread of the block, must reach a reduction; each gets the same bits, in a fixed order.
"""

from typing import Any

import numpy as np

from ..._lang.primitives import add, maximum, minimum
from ..._lang.tracing import Formula, Number
from .compiler import cuda
from .launching import WARP

ALL_LANES = 0xFFFFFFFF


@cuda.jit(device=True)
def lane_id() -> Any:
    """This thread's place in its warp."""
    return np.int64(cuda.laneid)


@cuda.jit(device=True)
def grid_range(n: int) -> range:
    """This thread's items, when the whole grid shares `n`."""
    return range(cuda.grid(1), np.int64(n), cuda.gridsize(1))


@cuda.jit(device=True)
def warp_range(n: int) -> range:
    """This warp's items, when the whole grid shares `n`."""
    return range(cuda.grid(1) // WARP, np.int64(n), cuda.gridsize(1) // WARP)


@cuda.jit(device=True)
def block_range(n: int) -> range:
    """This block's items, when the whole grid shares `n`."""
    return range(np.int64(cuda.blockIdx.x), np.int64(n), np.int64(cuda.gridDim.x))


@cuda.jit(device=True)
def lane_range(n: int) -> range:
    """This lane's items, when its warp shares `n`."""
    return range(np.int64(cuda.laneid), np.int64(n), WARP)


@cuda.jit(device=True)
def thread_range(n: int) -> range:
    """This thread's items, when its block shares `n`."""
    return range(np.int64(cuda.threadIdx.x), np.int64(n), np.int64(cuda.blockDim.x))


@cuda.jit(device=True)
def divide(a: int, b: int) -> tuple[Any, Any]:
    """`divmod` of numbers that are not negative: in 32 bits where they fit, which is several times faster."""
    if (a | b) >> 32:
        quotient = np.int64(np.uint64(a) // np.uint64(b))
    else:
        quotient = np.int64(np.uint32(a) // np.uint32(b))
    return quotient, a - quotient * b


@cuda.jit(device=True)
def unravel(item: int, height: int, width: int) -> tuple[int, int, int]:
    """The plane, row and column of `item`, counted in C order."""
    line, column = divide(item, width)
    plane, row = divide(line, height)
    return plane, row, column


def warp_reducer(combine: Formula) -> Any:
    """Make the device function that reduces one number per lane with the associative `combine`."""

    @cuda.jit(device=True)
    def warp_reduce(value: Number) -> Number:
        for step in range(5):
            other = cuda.shfl_xor_sync(ALL_LANES, value, 1 << step)
            # Both partners put the lower lane first, so they agree even on zeros' signs and NaNs.
            upper = cuda.laneid & (1 << step)
            value = combine(other if upper else value, value if upper else other)
        return value

    return warp_reduce


def block_reducer(combine: Formula, warp_reduce: Any = None) -> Any:
    """Make the device function that reduces one number per thread with the associative `combine`."""
    warp_reduce = warp_reduce or warp_reducer(combine)

    # numba-cuda links a device function once for each path of calls that reaches it, and the copies of
    # its shared memory then clash. Inlined, each call has its own. A device function that calls this one
    # inherits the memory, and must be inlined too if a kernel reaches it through two different callers.
    @cuda.jit(device=True, inline="always")
    def block_reduce(value: Number) -> Number:
        partials = cuda.shared.array(WARP, type(value))
        value = warp_reduce(value)
        if cuda.laneid == 0:
            partials[cuda.threadIdx.x // WARP] = value
        cuda.syncthreads()
        total = partials[0]
        for warp in range(1, cuda.blockDim.x // WARP):
            total = combine(total, partials[warp])
        cuda.syncthreads()  # the next call writes to the same memory
        return total

    return block_reduce


warp_sum = warp_reducer(add)
warp_max = warp_reducer(maximum)
warp_min = warp_reducer(minimum)
block_sum = block_reducer(add, warp_sum)
block_max = block_reducer(maximum, warp_max)
block_min = block_reducer(minimum, warp_min)
