"""Launching kernels, and the one kind of wait that a graph can do without: for the outcome of a check."""

import ctypes
from collections.abc import Collection
from typing import Any

import numpy as np

from ..._compiler.system import array_at
from ..device_array import DeviceArray, OnGpu
from .commands import Command, Launch
from .compiler import cuda
from .driver import Gpu, call
from .places import place_of
from .plans import in_order, other_streams, recording
from .transfers import download_contiguous

WARP = 32
BLOCK = 256
"""Threads per block in `launch_blocks`, and the most in `launch_flat` and `launch_warps`."""

MULTIPROCESSORS = 132
"""Of an H100. Work is cut up by this and not by the GPU at hand, so that all sum in the same order."""

MAX_BLOCKS = 8192
"""Several waves on the largest GPUs. Kernels stride over the work that lies beyond."""


def submit(command: Command, reaches: Collection[DeviceArray] = ()) -> None:
    """Queue `command` on the stream of its first array."""
    if recorded := recording():
        return recorded.add(command, reaches)
    arrays = [*command.arrays.values(), *reaches]
    place = place_of(next((x for x in arrays if x.size), arrays[0]))
    in_order(place, other_streams(place, arrays), command.queue, place.gpu, place.stream, 0)


def launch(kernel: Any, grid: Any, block: Any, *args: Any, reaches: tuple[Any, ...] = ()) -> Launch | None:
    """Queue `kernel`, and give its command. Does nothing if the grid is empty.

    Python floats take the dtype of the first floating array; `numpy.float64` scalars keep theirs.
    `reaches` lists the arrays that the kernel finds by address.
    """
    if 0 in (grid := _three(grid)):
        return None
    submit(command := Launch(kernel, grid, _three(block), args), reaches)
    return command


def launch_flat(kernel: Any, n: int, *args: Any) -> None:
    """Launch a kernel that loops over ``grid_range(n)``: one thread per item. Few get small blocks."""
    threads = min(max(n // MULTIPROCESSORS // WARP, 1) * WARP, BLOCK)
    launch(kernel, min(-(-n // threads), MAX_BLOCKS), threads, *args)


def launch_warps(kernel: Any, n: int, *args: Any) -> None:
    """Launch a kernel that loops over ``warp_range(n)``: one warp per item."""
    launch_flat(kernel, int(n) * WARP, *args)


def launch_blocks(
    kernel: Any, n: int, *args: Any, threads: int = BLOCK, reaches: tuple[Any, ...] = ()
) -> Launch | None:
    """Launch a kernel that loops over ``block_range(n)``: one block per item."""
    return launch(kernel, min(n, MAX_BLOCKS), threads, *args, reaches=reaches)


def launch_bands(kernel: Any, lines: int, most: int, *args: Any) -> None:
    """Launch ``kernel(band, *args)``, with a block for each band of up to `most` lines."""
    band = max(1, min(most, lines // MULTIPROCESSORS))
    launch_blocks(kernel, -(-lines // band), band, *args)


def parts_to_fill(blocks: int) -> int:
    """Into how many parts to cut each of so many `blocks`, for every multiprocessor to have one."""
    return -(-MULTIPROCESSORS // max(blocks, 1))


def _three(extent: Any) -> tuple[int, ...]:
    extent = extent if isinstance(extent, tuple) else (extent,)
    return tuple(map(int, extent)) + (1,) * (3 - len(extent))


@cuda.jit
def _report(found: Any, expected: int, guard: int, mark: int) -> None:
    if found[0] != expected:
        array_at(guard, 1, np.int64)[0] = mark


def word_at(address: int, stream: int) -> int:
    """Wait for `stream`, and read an int64."""
    word = ctypes.c_int64()
    call("cuMemcpyDtoHAsync", ctypes.addressof(word), address, 8, stream)
    call("cuStreamSynchronize", stream)
    return word.value


class Check(Launch):
    """Compares a word with what the recording assumed: under a guard on the GPU, and otherwise by a wait."""

    def __init__(self, found: DeviceArray, expected: int) -> None:
        super().__init__(_report, (1, 1, 1), (1, 1, 1), (found, int(expected), 0, 0))
        (self._found,), self.mark = self.arrays, 1
        """What it sets the guard to."""

    def queue(self, gpu: Gpu, stream: int, guard: int) -> bool:
        if not guard:
            return word_at(self.words[self._found], stream) == self.words[-3]
        self.words[-2], self.words[-1] = guard, self.mark
        return super().queue(gpu, stream, guard)


def outcome(found: OnGpu, if_valid: int) -> int:
    """The one int64 in `found`, which is `if_valid` unless the input is bad."""
    if recorded := recording():
        recorded.add(Check(found, if_valid), ())
        return if_valid
    return int(download_contiguous(found)[0])
