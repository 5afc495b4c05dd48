"""Where the windows of a pooling lie, and the taps that average them."""

from typing import NamedTuple

from ..._dispatch.front import Array, Shape, ceil_div, fail, inline
from ..._lang import compiled
from .._shared.images import Size, check_sides, image_shape
from .._shared.separable import Taps, blank_table, finished_taps


class PoolAxis(NamedTuple):
    size: int
    kernel: int
    stride: int
    padding: int
    windows: int


class Windows(NamedTuple):
    """A place in a window has the code ``row << shift | column``, saved as `digits` bytes."""

    down: PoolAxis
    across: PoolAxis
    shift: int
    digits: int


@inline
def _axis(size: int, kernel: int, stride: int, padding: int, ceil_mode: bool) -> PoolAxis:
    slack = size + 2 * padding - kernel
    steps = ceil_div(slack, stride) if ceil_mode else slack // stride
    return PoolAxis(size, kernel, stride, padding, min(steps + 1, ceil_div(size + padding, stride)))


@inline
def _bits_below(limit: int) -> int:
    bits = 0
    while 1 << bits < limit:
        bits += 1
    return bits


@inline(memoize=True)
def pooling_windows(
    shape: Shape, kernel_size: Size, stride: Size | None, padding: Size, ceil_mode: bool
) -> tuple[Windows, Shape]:
    """The checked windows, and the shape of the result."""
    batch, channels, height, width = image_shape(shape)
    step = kernel_size if stride is None else stride
    check_sides("kernel_size", kernel_size)
    check_sides("stride", step)
    if not (0 <= padding[0] <= kernel_size[0] // 2 and 0 <= padding[1] <= kernel_size[1] // 2):
        fail(ValueError, "padding is {}, but must be from 0 to half of kernel_size {}", padding, kernel_size)
    if kernel_size[0] > height + 2 * padding[0] or kernel_size[1] > width + 2 * padding[1]:
        fail(ValueError, "kernel_size {} exceeds x of shape {} with padding {}", kernel_size, shape, padding)
    shift = _bits_below(kernel_size[1])
    code_bits = _bits_below(kernel_size[0]) + shift
    if code_bits > 31:
        fail(ValueError, "kernel_size is {}, which is too large a window", kernel_size)
    down = _axis(height, kernel_size[0], step[0], padding[0], ceil_mode)
    across = _axis(width, kernel_size[1], step[1], padding[1], ceil_mode)
    windows = Windows(down, across, shift, max(1, ceil_div(code_bits, 8)))
    return windows, (batch, channels, down.windows, across.windows)


@compiled
def _fill_sliding(axis: PoolAxis, count_padding: bool, bounds: Array, weights: Array) -> None:
    for o in range(axis.windows):
        start = o * axis.stride - axis.padding
        stop = min(start + axis.kernel, axis.size + axis.padding)
        bounds[0, o], bounds[1, o] = max(start, 0), min(stop, axis.size)
        weights[0, o] = weights[1, o] = 1 / (stop - start if count_padding else bounds[1, o] - bounds[0, o])


@compiled
def _fill_adaptive(size: int, bounds: Array, weights: Array) -> None:
    windows = bounds.shape[1]
    for o in range(windows):
        bounds[0, o], bounds[1, o] = o * size // windows, ceil_div((o + 1) * size, windows)
        weights[0, o] = weights[1, o] = 1 / (bounds[1, o] - bounds[0, o])


@inline
def _sliding(axis: PoolAxis, count_padding: bool, transposed: bool) -> Taps:
    table = blank_table(axis.windows)
    _fill_sliding(axis, count_padding, table[0], table[1])
    return finished_taps(table, axis.size, transposed)


@inline
def _adaptive(size: int, windows: int, transposed: bool) -> Taps:
    table = blank_table(windows)
    _fill_adaptive(size, table[0], table[1])
    return finished_taps(table, size, transposed)


@inline(memoize=True)
def sliding_taps(windows: Windows, count_padding: bool, transposed: bool) -> tuple[Taps, Taps]:
    return _sliding(windows.down, count_padding, transposed), _sliding(
        windows.across, count_padding, transposed
    )


@inline(memoize=True)
def adaptive_taps(size: Size, output_size: Size, transposed: bool) -> tuple[Taps, Taps]:
    return _adaptive(size[0], output_size[0], transposed), _adaptive(size[1], output_size[1], transposed)
