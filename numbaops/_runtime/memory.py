"""Host memory for results, with large blocks reused.

The C allocator returns a large block to the system when it is freed, and the next result then
pays a page fault for every page: more than most kernels cost. So we keep the blocks of recent
results, and hand one out again once nothing else refers to it. They also start on a page, which saves
a split cache line on every vector access, and keeps their stores clear of the loads from NumPy's
own large arrays (see `hinders_streaming`).
"""

import contextlib
import math
import os
import sys
from collections import defaultdict, deque
from typing import Any

import numpy as np

from .._compiler.errors import fail
from .._compiler.host import PAGE

SMALL_BYTES = 1 << 16
RETAINED_BYTES = int(float(os.environ.get("NUMBAOPS_RETAINED_MB", 512)) * 2**20)
_BLOCKS_PER_SIZE = 48

_blocks: defaultdict[int, deque[tuple[Any, int]]] = defaultdict(lambda: deque(maxlen=_BLOCKS_PER_SIZE))
"""By size: arrays of bytes, each with the offset of its first aligned byte. Some are in use."""


# Kernels take their scratch from malloc. glibc keeps freed memory, and so spares it the page faults,
# up to the size of the largest block that it has seen freed (32 MB at most). This touches no page.
np.empty(31 << 20, np.uint8)


def _unused(blocks: Any, references: int) -> Any:
    # Every view of a block refers to it. So does `block` here, which claims it against other threads.
    for block, offset in tuple(blocks):
        if sys.getrefcount(block) == references:
            return block, offset
    return None


_UNUSED_REFERENCES = next(count for count in range(8) if _unused([(np.empty(1), 0)], count))


def allocate(shape: tuple[int, ...], dtype: Any) -> Any:
    """`numpy.empty`, for a `numpy.dtype`."""
    nbytes = math.prod(shape) * dtype.itemsize
    try:
        if nbytes < SMALL_BYTES:
            return np.empty(shape, dtype)  # NumPy refuses even an empty array whose other axes are too long
        step = 1 << (nbytes.bit_length() - 4)  # sizes come in eighths of a power of two
        size = -(-nbytes // step) * step
        return np.ndarray(shape, dtype, *_unused(_blocks[size], _UNUSED_REFERENCES) or _new_block(size))
    except (MemoryError, ValueError):
        fail(MemoryError, "cannot allocate a {} array of shape {}", dtype, shape)


def _new_block(size: int) -> tuple[Any, int]:
    block = np.empty(size + PAGE, np.uint8)
    entry = block, -block.ctypes.data % PAGE
    blocks = _blocks.pop(size, None) or deque(maxlen=_BLOCKS_PER_SIZE)
    if size <= RETAINED_BYTES // 2:
        blocks.append(entry)
        _blocks[size] = blocks  # now last, so that other sizes are forgotten first
        _forget_down_to(RETAINED_BYTES)
    return entry


def _forget_down_to(limit: int) -> None:
    """Forgetting a block is always safe: it then lives as long as its users, like any array."""
    sizes = list(_blocks.items())
    excess = sum(size * len(blocks) for size, blocks in sizes) - limit
    for size, blocks in sizes:
        with contextlib.suppress(IndexError):  # none of this size are left
            while excess > 0:
                blocks.popleft()
                excess -= size


def release_memory() -> None:
    """Give back the memory that is kept for future results. Arrays in use are not affected."""
    _blocks.clear()
