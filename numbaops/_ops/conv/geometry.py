"""Where a convolution's window lies, and the checks on its shapes and options."""

import math
from typing import Annotated, Any, NamedTuple

from ..._dispatch.front import Shape, ceil_div, fail, inline, length_of
from ..._dispatch.kinds import INTEGERS, PAIR, OptionKind
from .._shared.images import axis_names, in_form_of, last_sides, sides_of, volume_shape

_SAME = -(2**62)
"""What ``padding="same"`` arrives as."""


def _padding(name: str, value: Any) -> Shape:
    if not isinstance(value, str):
        return INTEGERS.convert(name, value)
    if value not in ("same", "valid"):
        fail(ValueError, "{} must be 'same', 'valid' or a number of pixels, not {!r}", name, value)
    return (_SAME if value == "same" else 0,)


Padding = Annotated[
    Any, OptionKind(_padding, listed="integers", accepts=f"{PAIR.accepts} | Literal['same', 'valid']")
]


class Axis(NamedTuple):
    """Tap ``t`` of output ``i`` lies on the input's ``i * stride + t * dilation - padding``."""

    taps: int
    stride: int
    padding: int
    dilation: int


class Window(NamedTuple):
    down: Axis
    across: Axis
    groups: int


POINT = Axis(1, 1, 0, 1)


class Geometry(NamedTuple):
    """A convolution of any rank, as one of volumes. The shapes are ``(N, C, D, H, W)``."""

    depth: Axis
    window: Window
    x: Shape
    weight: Shape
    y: Shape


class Sweep(NamedTuple):
    """One axis of the sum that the forward, and each phase of its transpose, comes down to::

    target[start + i * step] = Σ weight[first_tap + t * tap_step] * source[origin + i * stride + t * dilation]

    for ``i < length`` and ``t < taps``, where the source is zero beyond its ends.
    """

    length: int
    taps: int
    origin: int
    stride: int
    dilation: int
    first_tap: int
    tap_step: int
    start: int
    step: int


@inline
def phase_count(axis: Axis, transposed: bool, size: int) -> int:
    """How many `Sweep`s fill a target of `size`."""
    return min(axis.stride, size) if transposed else 1


@inline
def sweep_of(axis: Axis, transposed: bool, phase: int, size: int) -> Sweep:
    """The forward along `axis`, or the part of its transpose that fills ``target[phase::stride]``.

    Only every `period`-th tap reaches such positions, and those taps read the source at stride 1.
    """
    taps, stride, padding, dilation = axis
    if not transposed:
        return Sweep(size, taps, -padding, stride, dilation, 0, 1, 0, 1)
    common = math.gcd(stride, dilation)
    period, last = stride // common, taps - 1
    while last >= 0 and (phase + padding - last * dilation) % stride:
        last -= 1
    origin, count = (phase + padding - last * dilation) // stride, ceil_div(size - phase, stride)
    return Sweep(count, last // period + 1, origin, 1, dilation // common, last, -period, phase, stride)


@inline
def _check_axis(axis: Axis, x: Shape, owner: str, window: Shape) -> None:
    if axis.taps < 1:
        fail(ValueError, "the window is empty for {} {}", owner, window)
    for name, value, least in (
        ("stride", axis.stride, 1),
        ("dilation", axis.dilation, 1),
        ("padding", axis.padding, 0),
    ):
        if not least <= value < 2**31:
            message = "{} is {}, but must be from {} to 2^31 - 1 (x has shape {}, {} {})"
            fail(ValueError, message, name, value, least, x, owner, window)


@inline
def _shapes(rank: int, x: Shape, weight: Shape, groups: int, transposed: bool) -> tuple[Shape, Shape]:
    """The checked shapes of `x` and `weight`, with five axes each."""
    volume = volume_shape(x, rank)
    if len(weight) != rank + 2:
        channels = "in, out / groups" if transposed else "out, in / groups"
        fail(ValueError, "weight must have shape ({}, {}), not {}", channels, axis_names(rank), weight)
    first, second = length_of(weight, 0), length_of(weight, 1)
    if groups < 1 or first % groups or volume[1] % groups:
        message = "groups is {}, but must be positive and divide the channels of x {} and weight {}"
        fail(ValueError, message, groups, x, weight)
    if first != volume[1] if transposed else second != volume[1] // groups:
        fail(ValueError, "the channels of x {} do not match weight {} with groups={}", x, weight, groups)
    return volume, (first, second) + last_sides(weight, rank, 1)


@inline
def axes_of(
    rank: int, taps: Shape, stride: Shape, padding: Shape, dilation: Shape
) -> tuple[Axis, Axis, Axis]:
    steps, gaps = sides_of("stride", stride, rank, 1), sides_of("dilation", dilation, rank, 1)
    margins = sides_of("padding", padding, rank, 0)
    return (
        Axis(taps[0], steps[0], margins[0], gaps[0]),
        Axis(taps[1], steps[1], margins[1], gaps[1]),
        Axis(taps[2], steps[2], margins[2], gaps[2]),
    )


@inline
def slide(given: Axis, size: int, x: Shape, name: str, window: Shape) -> tuple[Axis, int]:
    """The checked axis, and the number of places that it takes in `size`. The rest is for errors."""
    reach, same = given.dilation * (given.taps - 1), given.padding == _SAME
    axis = Axis(given.taps, given.stride, 0 if same else given.padding, given.dilation)
    _check_axis(axis, x, name, window)
    if same and axis.stride != 1:
        fail(ValueError, "padding='same' needs a stride of 1, not {}", axis.stride)
    padded = size + (reach if same else 2 * axis.padding)
    if padded <= reach:
        message = "the window of {} {} spans {}, but x {} has only {} there with its padding"
        fail(ValueError, message, name, window, reach + 1, x, padded)
    before = reach // 2 if same else axis.padding
    return Axis(axis.taps, axis.stride, before, axis.dilation), (padded - reach - 1) // axis.stride + 1


@inline(memoize=True)
def sliding(
    rank: int, x: Shape, weight: Shape, stride: Shape, padding: Shape, dilation: Shape, groups: int
) -> tuple[Geometry, Shape]:
    """The geometry of a convolution, and the shape of its result."""
    volume, filters = _shapes(rank, x, weight, groups, False)
    axes = axes_of(rank, filters[2:], stride, padding, dilation)
    depth, slices = slide(axes[0], volume[2], x, "weight", weight)
    down, height = slide(axes[1], volume[3], x, "weight", weight)
    across, width = slide(axes[2], volume[4], x, "weight", weight)
    y = volume[0], filters[0], slices, height, width
    return Geometry(depth, Window(down, across, groups), volume, filters, y), in_form_of(x, rank, y)


@inline
def _stamped_length(
    k: int, rank: int, axis: Axis, x: Shape, weight: Shape, output_padding: Shape, output_size: Shape | None
) -> int:
    """The size of a transposed convolution's result along the `k`-th of three axes."""
    _check_axis(axis, x, "weight", weight)
    length, extra = last_sides(x, rank, 1)[k], sides_of("output_padding", output_padding, rank, 0)[k]
    if not 0 <= extra < max(axis.stride, axis.dilation):
        message = "output_padding is {}, but must be from 0 to below the stride or dilation"
        fail(ValueError, message, output_padding)
    default = (length - 1) * axis.stride - 2 * axis.padding + axis.dilation * (axis.taps - 1) + 1
    size = default + extra
    if output_size is not None:
        size = sides_of("output_size", output_size, rank, 1)[k]
        if not default - axis.stride < size < default + axis.stride:
            message = "output_size is {}, but {} is not within stride - 1 of the default {} for x {}"
            fail(ValueError, message, output_size, size, default, x)
    if size < 1 or length < 1:
        fail(ValueError, "x {} and weight {} with padding {} leave no pixels", x, weight, axis.padding)
    return size


@inline(memoize=True)
def stamping(
    rank: int,
    x: Shape,
    weight: Shape,
    stride: Shape,
    padding: Shape,
    output_padding: Shape,
    groups: int,
    dilation: Shape,
    output_size: Shape | None,
) -> tuple[Geometry, Shape]:
    """`sliding` for a transposed convolution. The window is that of the convolution that it transposes."""
    volume, filters = _shapes(rank, x, weight, groups, True)
    depth, down, across = axes_of(rank, filters[2:], stride, padding, dilation)
    y = (
        volume[0],
        filters[1] * groups,
        _stamped_length(0, rank, depth, x, weight, output_padding, output_size),
        _stamped_length(1, rank, down, x, weight, output_padding, output_size),
        _stamped_length(2, rank, across, x, weight, output_padding, output_size),
    )
    return Geometry(depth, Window(down, across, groups), volume, filters, y), in_form_of(x, rank, y)
