"""Host memory for results, with large blocks reused.

The C allocator returns a large block to the system when it is freed, and the next result then
pays a page fault for every page: more than most kernels cost. So we keep the blocks of recent
results. They also start on a page, which saves a split cache line on every vector access, and keeps
their stores clear of the loads from NumPy's own large arrays (see `hinders_streaming`).

A block has one owner at a time. It is lent through a *lease*, a new array of bytes that is the ``base``
of the result and of all its views. (The block is a `memoryview`, since NumPy would skip over the lease
to a base that is an array.) When the lease dies, the callback of a weak reference appends the block to
a queue of idle ones, and the thread that pops it from there is its next owner. Both steps are atomic,
with or without the GIL. The callback is a C function: Python would swallow a Ctrl-C in any other.
"""

import functools
import math
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import asarray, ndarray

from .._compiler.errors import fail
from .._compiler.host import PAGE, RETAINED_BYTES
from .._compiler.scratch import release_scratch
from .._compiler.system import CACHE_LINE

SMALL_BYTES = 1 << 16
_BLOCKS_PER_SIZE = 48


class _Loan(weakref.ref):
    """A weak reference to a lease, which remembers the block."""

    __slots__ = ("block",)
    block: memoryview


class _Blocks:
    """The kept blocks of one size."""

    def __init__(self) -> None:
        self.idle: deque[_Loan] = deque()
        self.on_return = self.idle.append
        self.loans: dict[int, _Loan] = {}
        """By the block's ``id``, oldest first: the last loan of each block, idle or not. A loan that is
        dropped from here has no callback any more, so its block is freed with its lease."""

    def forget(self, count: int) -> None:
        """Stop keeping `count` blocks: first idle ones, then the oldest of those in use."""
        for _ in range(count):
            try:
                keys = [id(self.idle.popleft().block)]
            except IndexError:
                keys = list(self.loans)[:1]
            for key in keys:
                self.loans.pop(key, None)


_pool: dict[int, _Blocks] = {}
"""By size. The size that last needed a new block comes last."""


@functools.lru_cache(maxsize=1024)
def _block_size(nbytes: int) -> int:
    """`nbytes` rounded up to a multiple of an eighth of a power of two."""
    step = 1 << (nbytes.bit_length() - 4)
    return -(-nbytes // step) * step


def aligned_empty(shape: tuple[int, ...], dtype: Any, alignment: int = CACHE_LINE) -> Any:
    """`numpy.empty`, at an address that is a multiple of `alignment`."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + alignment, np.uint8)
    return memory[-memory.ctypes.data % alignment :][:size].view(dtype).reshape(shape)


def allocate(shape: tuple[int, ...], dtype: Any) -> Any:
    """`numpy.empty`, for a `numpy.dtype`."""
    nbytes = math.prod(shape) * dtype.itemsize
    try:
        if nbytes < SMALL_BYTES:
            return np.empty(shape, dtype)  # NumPy refuses even an empty array whose other axes are too long
        size = _block_size(nbytes)
        try:
            blocks = _pool[size]
            block = blocks.idle.pop().block  # the last one returned is the likeliest to be in cache
        except LookupError:
            block = aligned_empty((size,), np.dtype(np.uint8), PAGE).data
            if size > RETAINED_BYTES // 2:
                return ndarray(shape, dtype, asarray(block))
            blocks = _make_room(size)
        lease = asarray(block)
        loan = blocks.loans[id(block)] = _Loan(lease, blocks.on_return)
        loan.block = block
        return ndarray(shape, dtype, lease)
    except (MemoryError, ValueError):
        fail(MemoryError, "cannot allocate a {} array of shape {}", dtype, shape)


def _make_room(size: int) -> _Blocks:
    """Forget blocks until one more of `size` bytes is within the limits. Gives those of that size."""
    blocks = _pool[size] = _pool.pop(size, _Blocks())
    blocks.forget(len(blocks.loans) + 1 - _BLOCKS_PER_SIZE)
    sizes = _pool.copy()
    excess = size + sum(each * len(kept.loans) for each, kept in sizes.items()) - RETAINED_BYTES
    for each, kept in sizes.items():
        count = min(len(kept.loans), -(-excess // each))
        if count > 0:
            kept.forget(count)
            excess -= count * each
    return blocks


OTHER_POOLS: list[Callable[[], None]] = []
"""Each releases one, such as a GPU's."""


def release_memory() -> None:
    """Give back the memory that is kept for future results. Arrays in use are not affected."""
    _pool.clear()
    release_scratch()
    for release in OTHER_POOLS:
        release()
