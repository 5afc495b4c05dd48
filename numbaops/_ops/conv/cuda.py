"""Convolution on a GPU: matrix products in shared-memory tiles, whose operands are gathered in place."""

import functools
from typing import Any, NamedTuple

from ..._algorithms.gemm.cuda_words import as_words
from ..._algorithms.reduce import sum_axis
from ..._lang import Array, finish, like, scalar_sum
from ..._runtime import ceil_div, wide_empty
from ..._runtime.cuda import (
    BLOCK,
    block_range,
    cuda,
    format_for,
    lane_id,
    lane_range,
    launch_blocks,
    launch_warps,
    parts_to_fill,
    thread_range,
    unravel,
    warp_range,
    warp_sum,
)
from . import cuda_tensor_cores
from .cuda_patches import fold, unfold  # noqa: F401
from .cuda_phases import Phases, count_of, phases_of, sweeps_in
from .geometry import Sweep, Window, sweep_of

DEPTH = 16  # of a tile in shared memory
BLOCKS = 1024  # a weight gradient is cut into parts until it has about this many, to fill the GPU
LEAST_PIXELS = 256  # per part, unless multiprocessors would be idle
LEAST_CHANNELS = 32  # inputs times outputs of a group, for the tensor cores


class Tile(NamedTuple):
    """A block's results, and how many of their rows and columns each of its threads holds."""

    rows: int
    columns: int
    own_rows: int
    own_columns: int


SQUARE = Tile(64, 64, 4, 4)
SMALL, TINY = Tile(32, 32, 2, 2), Tile(16, 16, 1, 1)  # where the others would be too few
FLAT = Tile(4, BLOCK, 4, 1)  # for groups with few output channels


class Job(NamedTuple):
    """For each group, a product of `rows` by `depth` and `depth` by `columns`, in `parts` of the depth."""

    down: Sweep
    across: Sweep
    groups: int
    rows: int
    columns: int
    depth: int
    parts: int


@cuda.jit(device=True)
def _patch(job: Job, x: Array, group: int, tap: int, pixel: int) -> Any:
    """An element of the im2col matrix, which is never stored."""
    down, across = job.down, job.across
    c, u, v = unravel(tap, down.taps, across.taps)
    n, i, j = unravel(pixel, down.length, across.length)
    row = down.origin + i * down.stride + u * down.dilation
    column = across.origin + j * across.stride + v * across.dilation
    if 0 <= row < x.shape[2] and 0 <= column < x.shape[3]:
        return like(x[n, group * (x.shape[1] // job.groups) + c, row, column], x)
    return like(0, x)


@cuda.jit(device=True)
def _filter(job: Job, weight: Array, group: int, o: int, tap: int) -> Any:
    """`weight` is ``(groups, out, in, kh, kw)``."""
    down, across = job.down, job.across
    c, u, v = unravel(tap, down.taps, across.taps)
    row, column = down.first_tap + u * down.tap_step, across.first_tap + v * across.tap_step
    return like(weight[group, o, c, row, column], weight)


@cuda.jit(device=True)
def _store_pixel(
    job: Job, y: Array, bias: Array | None, part: int, channel: int, pixel: int, total: Any
) -> None:
    n, i, j = unravel(pixel, job.down.length, job.across.length)
    if bias is not None:
        total += like(bias[channel], total)
    y[n, channel, job.down.start + i * job.down.step, job.across.start + j * job.across.step] = total


@cuda.jit(device=True)
def _upstream(job: Job, grad: Array, group: int, o: int, pixel: int) -> Any:
    n, i, j = unravel(pixel, job.down.length, job.across.length)
    return like(grad[n, group * job.rows + o, i, j], grad)


@cuda.jit(device=True)
def _transposed_patch(job: Job, x: Array, group: int, pixel: int, tap: int) -> Any:
    return _patch(job, x, group, tap, pixel)


@cuda.jit(device=True)
def _store_part(job: Job, partial: Array, bias: None, part: int, channel: int, tap: int, total: Any) -> None:
    partial[part, channel, tap] = total


@cuda.jit(device=True)
def _in_phase(job: Job, phases: Phases, phase: int, filters: Array, y: Array) -> Job:
    if phases is None:
        return job
    down, across = sweeps_in((job.down, job.across), phases, phase)
    pixels, depth = len(y) * down.length * across.length, filters.shape[2] * down.taps * across.taps
    return Job(down, across, job.groups, job.rows, pixels, depth, 1)


@functools.cache
def _product_kernel(tile: Tile, for_weights: bool) -> Any:
    """Filters times patches, or `for_weights` the upstream gradient times the transposed patches."""
    rows, columns, own_rows, own_columns = tile
    thread_rows, thread_columns, padded_rows, padded_columns = (
        rows // own_rows,
        columns // own_columns,
        rows + 1,
        columns + 1,
    )
    read_a, read_b, store = (
        (_upstream, _transposed_patch, _store_part) if for_weights else (_filter, _patch, _store_pixel)
    )

    @cuda.jit
    def convolution_product(
        items: int, first: Job, phases: Phases, a: Array, b: Array, c: Array, bias: Array | None
    ) -> None:
        zero = like(0, c)
        # The spare column puts the threads that write along the depth on different banks.
        a_tile = cuda.shared.array((DEPTH, padded_rows), type(zero))
        b_tile = cuda.shared.array((DEPTH, padded_columns), type(zero))
        sums = cuda.local.array((own_rows, own_columns), type(zero))
        own_row, own_column = cuda.threadIdx.x // thread_columns, cuda.threadIdx.x % thread_columns
        tiles_down, tiles_across = (first.rows + rows - 1) // rows, (first.columns + columns - 1) // columns
        for item in block_range(items):
            batch, across, down = unravel(item, tiles_across, tiles_down)
            phase, part, group = unravel(batch, first.parts, first.groups)
            job, top, left = _in_phase(first, phases, phase, a, c), down * rows, across * columns
            for i in range(own_rows):
                for j in range(own_columns):
                    sums[i, j] = zero
            stop = (part + 1) * job.depth // job.parts
            for front in range(part * job.depth // job.parts, stop, DEPTH):
                for index in thread_range(rows * DEPTH):
                    i, p = index // DEPTH, index % DEPTH
                    inside = top + i < job.rows and front + p < stop
                    a_tile[p, i] = read_a(job, a, group, top + i, front + p) if inside else zero
                for index in thread_range(columns * DEPTH):  # neighbouring threads read neighbouring pixels
                    p = index % DEPTH if for_weights else index // columns
                    j = index // DEPTH if for_weights else index % columns
                    inside = left + j < job.columns and front + p < stop
                    b_tile[p, j] = read_b(job, b, group, front + p, left + j) if inside else zero
                cuda.syncthreads()
                for p in range(DEPTH):
                    for i in range(own_rows):
                        factor = a_tile[p, own_row + i * thread_rows]
                        for j in range(own_columns):
                            sums[i, j] += factor * b_tile[p, own_column + j * thread_columns]
                cuda.syncthreads()
            for i in range(own_rows):
                for j in range(own_columns):
                    row, column = top + own_row + i * thread_rows, left + own_column + j * thread_columns
                    if row < job.rows and column < job.columns:
                        store(job, c, bias, part, group * job.rows + row, column, sums[i, j])

    return convolution_product


def _tile_count(job: Job, tile: Tile) -> int:
    return job.parts * job.groups * ceil_div(job.rows, tile.rows) * ceil_div(job.columns, tile.columns)


@cuda.jit
def _weight_dots(job: Job, grad: Array, x: Array, partial: Array) -> None:
    """A warp for each weight and part, where a group has too few weights to fill a tile."""
    for item in warp_range(partial.size):
        part, channel, tap = unravel(item, job.groups * job.rows, job.columns)
        group, first, total = channel // job.rows, part * job.depth // job.parts, scalar_sum(x)
        for p in lane_range((part + 1) * job.depth // job.parts - first):
            total += _upstream(job, grad, group, channel % job.rows, first + p) * _patch(
                job, x, group, tap, first + p
            )
        value = warp_sum(finish(total))
        if lane_id() == 0:
            partial[part, channel, tap] = value


def _by_groups(x: Array, groups: int) -> Array:
    """Images as ``(groups, N, C / groups, H, W)``."""
    return x.reshape((len(x), groups, x.shape[1] // groups, *x.shape[2:])).transpose((1, 0, 2, 3, 4))


def convolve(window: Window, transposed: bool, x: Array, weight: Array, bias: Array | None, y: Array) -> None:
    filters = weight.reshape((window.groups, weight.shape[0] // window.groups, *weight.shape[1:]))
    if transposed:
        filters = filters.transpose((0, 2, 1, 3, 4))
    groups, outputs, inputs = filters.shape[:3]
    if not y.size:
        return
    (down, across), phases = phases_of(window, transposed, y)
    if inputs * outputs >= LEAST_CHANNELS and (name := format_for(x, weight)):
        taps = as_words(name, filters.transpose((0, 1, 3, 4, 2)))
        images = as_words(name, _by_groups(x, groups).transpose((0, 1, 3, 4, 2)))
        return cuda_tensor_cores.convolve(
            name, (down, across), phases, taps, images, bias, _by_groups(y, groups)[None]
        )
    pixels, depth = y.shape[0] * down.length * across.length, inputs * down.taps * across.taps
    job = Job(down, across, groups, outputs, pixels, depth, 1)
    tile = SQUARE if parts_to_fill(count_of(phases) * _tile_count(job, SQUARE)) == 1 else SMALL
    tile = tile if parts_to_fill(2 * count_of(phases) * _tile_count(job, tile)) == 1 else TINY
    _multiply(FLAT if outputs <= 2 * FLAT.rows else tile, False, job, phases, filters, x, y, bias)


def _multiply(tile: Tile, for_weights: bool, job: Job, phases: Phases, *arrays: Any) -> None:
    items = count_of(phases) * _tile_count(job, tile)
    launch_blocks(_product_kernel(tile, for_weights), items, items, job, phases, *arrays)


def _gradient_on_tensor_cores(name: str, job: Job, x: Array, grad: Array, partial: Array) -> None:
    """The upstream gradient is the filter, whose taps lie a stride apart, and the batch is the channels."""
    taps, images = (as_words(name, _by_groups(z, job.groups).transpose((0, 2, 3, 4, 1))) for z in (grad, x))
    down, across = (
        sweep._replace(length=sweep.taps, taps=sweep.length, stride=sweep.dilation, dilation=sweep.stride)
        for sweep in (job.down, job.across)
    )
    y = partial.reshape((job.parts, job.groups, job.rows, *partial.shape[2:])).transpose((0, 1, 3, 2, 4, 5))
    cuda_tensor_cores.convolve(name, (down, across), None, taps, images, None, y)


def weight_gradient(window: Window, x: Array, grad: Array, dweight: Array) -> None:
    if dweight.size == 0:
        return
    batch, channels, height, width = grad.shape
    down, across = sweep_of(window.down, False, 0, height), sweep_of(window.across, False, 0, width)
    taps, pixels = dweight.size // channels, batch * height * width
    job = Job(down, across, window.groups, channels // window.groups, taps, pixels, 1)
    by_dots = job.rows * taps <= 160
    blocks = ceil_div(dweight.size, 8) if by_dots else _tile_count(job, SQUARE)
    if name := job.rows * dweight.shape[1] >= LEAST_CHANNELS and format_for(x, grad):
        blocks = cuda_tensor_cores.tile_count(job.groups, job.rows, taps)
    needed = min(parts_to_fill(blocks), 4 * pixels // LEAST_PIXELS)
    job = job._replace(parts=max(1, needed, min(BLOCKS // blocks, pixels // LEAST_PIXELS)))
    shape = job.parts, channels, taps
    partial = wide_empty(shape, x) if job.parts > 1 else dweight.reshape(shape)
    if name:
        _gradient_on_tensor_cores(name, job, x, grad, partial.reshape((job.parts, *dweight.shape)))
    elif by_dots:
        launch_warps(_weight_dots, partial.size, job, grad, x, partial)
    else:
        _multiply(SQUARE, True, job, None, grad, x, partial, None)
    if job.parts > 1:
        sum_axis(partial.reshape((1, job.parts, -1)), dweight.reshape((1, -1)))
