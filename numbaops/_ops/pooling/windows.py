"""Where the windows of a pooling lie, and the taps that average them."""

from typing import Annotated, Any, NamedTuple

from ..._dispatch.front import Array, Shape, ceil_div, fail, inline
from ..._dispatch.kinds import INTEGERS, OptionKind
from ..._lang import compiled
from .._shared.images import MAX_SIDE, Sides, check_sides, in_form_of, sides_of, volume_shape
from .._shared.separable import Taps, blank_table, finished_taps

_KEPT = -(2**62)
"""What None in an adaptive size arrives as."""


def _output_size(name: str, value: Any) -> Shape:
    listed = [_KEPT if x is None else x for x in value] if isinstance(value, tuple | list) else value
    return INTEGERS.convert(name, listed)


OutputSize = Annotated[Any, OptionKind(_output_size, listed="integers", accepts="int | Sequence[int | None]")]


class PoolAxis(NamedTuple):
    size: int
    kernel: int
    stride: int
    padding: int
    dilation: int
    windows: int


class Windows(NamedTuple):
    """A place in a window has the code ``row << shift | column``, saved as `digits` bytes."""

    down: PoolAxis
    across: PoolAxis
    shift: int
    digits: int


class Stages(NamedTuple):
    """The shapes, as images, of the source and the target of a pooling's two stages.

    It pools each slice, and then for a volume the image whose rows are those slices.
    """

    x: Shape
    pooled_slices: Shape
    slices_as_rows: Shape
    y: Shape


class Pooling(NamedTuple):
    planes: Windows
    depth: Windows
    stages: Stages


@inline
def _stages(volume: Shape, sides: Sides) -> Stages:
    planes, area = volume[0] * volume[1], sides[1] * sides[2]
    pooled = (planes, volume[2], sides[1], sides[2])
    return Stages((planes,) + volume[2:], pooled, (planes, 1, volume[2], area), (planes, 1, sides[0], area))


@inline
def _axis(size: int, kernel: int, stride: int, padding: int, dilation: int, ceil_mode: bool) -> PoolAxis:
    slack = size + 2 * padding - dilation * (kernel - 1) - 1
    steps = ceil_div(slack, stride) if ceil_mode else slack // stride
    axis = PoolAxis(size, kernel, stride, padding, dilation, min(steps + 1, ceil_div(size + padding, stride)))
    for window in range(min(axis.windows, ceil_div(padding, stride)) if dilation > size else 0):
        if (window * stride - padding) % dilation >= size:
            fail(ValueError, "dilation is {}, so a window steps over a side of {} pixels", dilation, size)
    return axis


@inline
def taps_inside(axis: PoolAxis, start: int) -> tuple[int, int]:
    """The range of the taps that lie on the image, for a window from `start`."""
    first, stop = max(-start, 0), axis.size - start
    if axis.dilation > 1:
        first, stop = ceil_div(first, axis.dilation), ceil_div(stop, axis.dilation)
    return first, min(stop, axis.kernel)


@inline
def _bits_below(limit: int) -> int:
    bits = 0
    while 1 << bits < limit:
        bits += 1
    return bits


@inline
def _checked_volume(shape: Shape, rank: int) -> Shape:
    volume = volume_shape(shape, rank)
    if min(volume[2:]) < 1 or max(volume[2:]) > MAX_SIDE or (rank == 3 and volume[3] * volume[4] > MAX_SIDE):
        fail(
            ValueError,
            "x has shape {}, but a side, or a slice, must have from 1 to {} pixels",
            shape,
            MAX_SIDE,
        )
    return volume


@inline
def _windows(down: PoolAxis, across: PoolAxis, kernel_size: Shape) -> Windows:
    shift = _bits_below(across.kernel)
    code_bits = _bits_below(down.kernel) + shift
    if code_bits > 31:
        fail(ValueError, "kernel_size is {}, which is too large a window", kernel_size)
    return Windows(down, across, shift, max(1, ceil_div(code_bits, 8)))


@inline(memoize=True)
def pooling(
    rank: int,
    shape: Shape,
    kernel_size: Shape,
    stride: Shape | None,
    padding: Shape,
    ceil_mode: bool,
    dilation: Shape,
) -> tuple[Pooling, Shape]:
    """The checked windows, and the shape of the result."""
    volume, step = _checked_volume(shape, rank), kernel_size if stride is None else stride
    kernels, steps = sides_of("kernel_size", kernel_size, rank, 1), sides_of("stride", step, rank, 1)
    margins, gaps = sides_of("padding", padding, rank, 0), sides_of("dilation", dilation, rank, 1)
    check_sides("dilation", gaps, dilation)
    check_sides("kernel_size", kernels, kernel_size)
    check_sides("stride", steps, step)
    for k in range(3):
        reach = gaps[k] * (kernels[k] - 1) + 1
        if not 0 <= margins[k] <= min(reach, MAX_SIDE) // 2:
            fail(
                ValueError,
                "padding is {}, but must be from 0 to half of kernel_size {}",
                padding,
                kernel_size,
            )
        if reach > volume[2 + k] + 2 * margins[k]:
            fail(
                ValueError,
                "kernel_size {} exceeds x of shape {} with padding {}",
                kernel_size,
                shape,
                padding,
            )
    depth = _axis(volume[2], kernels[0], steps[0], margins[0], gaps[0], ceil_mode)
    down = _axis(volume[3], kernels[1], steps[1], margins[1], gaps[1], ceil_mode)
    across = _axis(volume[4], kernels[2], steps[2], margins[2], gaps[2], ceil_mode)
    sides, each = (
        (depth.windows, down.windows, across.windows),
        _axis(down.windows * across.windows, 1, 1, 0, 1, False),
    )
    plan = Pooling(
        _windows(down, across, kernel_size), _windows(depth, each, kernel_size), _stages(volume, sides)
    )
    return plan, in_form_of(shape, rank, volume[:2] + sides)


@inline(memoize=True)
def adaptive_pooling(rank: int, shape: Shape, output_size: Shape) -> tuple[Stages, Shape]:
    volume, given = _checked_volume(shape, rank), sides_of("output_size", output_size, rank, 1)
    sides = (
        volume[2] if given[0] == _KEPT else given[0],
        volume[3] if given[1] == _KEPT else given[1],
        volume[4] if given[2] == _KEPT else given[2],
    )
    check_sides("output_size", sides, output_size)
    return _stages(volume, sides), in_form_of(shape, rank, volume[:2] + sides)


@compiled
def _fill_sliding(axis: PoolAxis, count_padding: bool, divisor: int, bounds: Array, weights: Array) -> None:
    for o in range(axis.windows):
        start = o * axis.stride - axis.padding
        stop = min(start + axis.kernel, axis.size + axis.padding)
        bounds[0, o], bounds[1, o] = max(start, 0), min(stop, axis.size)
        weights[0, o] = 1 / (divisor or (stop - start if count_padding else bounds[1, o] - bounds[0, o]))


@inline
def _sliding(axis: PoolAxis, count_padding: bool, divisor: int, transposed: bool) -> Taps:
    table = blank_table(axis.windows, 1)
    _fill_sliding(axis, count_padding, divisor, table[0], table[1])
    return finished_taps(table, axis.size, transposed)


@inline(memoize=True)
def sliding_taps(
    plan: Pooling, count_padding: bool, divisor: int, transposed: bool
) -> tuple[Taps, Taps, Taps]:
    """A `divisor` of 0 means each window's count."""
    return (
        _sliding(plan.depth.down, count_padding, int(divisor != 0), transposed),
        _sliding(plan.planes.down, count_padding, int(divisor != 0), transposed),
        _sliding(plan.planes.across, count_padding, divisor, transposed),
    )


@inline
def volume_shapes(stages: Stages, transposed: bool) -> tuple[Shape, Shape]:
    """The `shapes` for `map_volumes`."""
    pooled = (stages.x[0], stages.y[2]) + stages.pooled_slices[2:]
    return (pooled, stages.x) if transposed else (stages.x, pooled)
