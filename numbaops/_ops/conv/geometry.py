"""Where a convolution's window lies, and the checks on its shapes and options."""

import math
from typing import Annotated, Any, NamedTuple

from ..._dispatch.front import Shape, ceil_div, fail, inline
from ..._dispatch.kinds import INTEGERS, PAIR, OptionKind

Two = tuple[int, int]

_SAME = -(2**62)
"""What ``padding="same"`` arrives as. No integer option can be this large."""


def _length(name: str, value: Any) -> Two:
    if len(INTEGERS.convert(name, value)) != 1:
        fail(ValueError, "{} must be one integer, not {!r}", name, value)
    return PAIR.convert(name, value)


def _padding(numbers: Any) -> OptionKind:
    def convert(name: str, value: Any) -> Two:
        if not isinstance(value, str):
            return numbers(name, value)
        if value not in ("same", "valid"):
            fail(ValueError, "{} must be 'same', 'valid' or a number of pixels, not {!r}", name, value)
        return (_SAME, _SAME) if value == "same" else (0, 0)

    return OptionKind(convert, listed="pair", accepts=f"{PAIR.accepts} | Literal['same', 'valid']")


Length = Annotated[Any, OptionKind(_length, listed="pair", accepts=PAIR.accepts)]
"""An option of a 1-D convolution. It arrives twice, as a `Pair` does."""
Padding = Annotated[Any, _padding(PAIR.convert)]
LengthPadding = Annotated[Any, _padding(_length)]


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
def _check_axis(axis: Axis, x: Shape, weight: Shape) -> None:
    if axis.taps < 1:
        fail(ValueError, "weight has shape {}, so its window is empty", weight)
    for name, value, least in (
        ("stride", axis.stride, 1),
        ("dilation", axis.dilation, 1),
        ("padding", axis.padding, 0),
    ):
        if not least <= value < 2**31:
            message = "{} is {}, but must be from {} to 2^31 - 1 (x has shape {}, weight {})"
            fail(ValueError, message, name, value, least, x, weight)


@inline
def _check_ranks(x: Shape, weight: Shape, rank: int, x_axes: str, weight_axes: str) -> None:
    if len(x) != rank:
        fail(ValueError, "x must have shape {}, not {}", x_axes, x)
    if len(weight) != rank:
        fail(ValueError, "weight must have shape {}, not {}", weight_axes, weight)


@inline
def _check_channels(x: Shape, weight: Shape, groups: int, transposed: bool) -> None:
    if groups < 1 or weight[0] % groups or x[1] % groups:
        message = "groups is {}, but must be positive and divide the channels of x {} and weight {}"
        fail(ValueError, message, groups, x, weight)
    if weight[0] != x[1] if transposed else weight[1] != x[1] // groups:
        fail(ValueError, "the channels of x {} do not match weight {} with groups={}", x, weight, groups)


@inline
def _slide(index: int, x: Shape, weight: Shape, stride: Two, padding: Two, dilation: Two) -> tuple[Axis, int]:
    """The window along the axis `index`, -2 or -1, and the number of places that it takes."""
    reach, same = dilation[index] * (weight[index] - 1), padding[index] == _SAME
    axis = Axis(weight[index], stride[index], 0 if same else padding[index], dilation[index])
    _check_axis(axis, x, weight)
    if same and axis.stride != 1:
        fail(ValueError, "padding='same' needs a stride of 1, not {}", axis.stride)
    padded = x[index] + (reach if same else 2 * axis.padding)
    if padded <= reach:
        message = "the window of weight {} spans {}, but x {} has only {} there with its padding"
        fail(ValueError, message, weight, reach + 1, x, padded)
    before = reach // 2 if same else axis.padding
    return Axis(axis.taps, axis.stride, before, axis.dilation), (padded - reach - 1) // axis.stride + 1


@inline(memoize=True)
def window_1d(
    x: Shape, weight: Shape, stride: Two, padding: Two, dilation: Two, groups: int
) -> tuple[Window, Shape]:
    """The window of `conv1d`, as that of images one pixel high, and the shape of the result."""
    _check_ranks(x, weight, 3, "(N, C, L)", "(out, in / groups, k)")
    _check_channels(x, weight, groups, False)
    across, length = _slide(-1, x, weight, stride, padding, dilation)
    return Window(Axis(1, 1, 0, 1), across, groups), (x[0], weight[0], length)


@inline(memoize=True)
def window_2d(
    x: Shape, weight: Shape, stride: Two, padding: Two, dilation: Two, groups: int
) -> tuple[Window, Shape]:
    """The window of `conv2d`, and the shape of the result."""
    _check_ranks(x, weight, 4, "(N, C, H, W)", "(out, in / groups, kh, kw)")
    _check_channels(x, weight, groups, False)
    down, height = _slide(-2, x, weight, stride, padding, dilation)
    across, width = _slide(-1, x, weight, stride, padding, dilation)
    return Window(down, across, groups), (x[0], weight[0], height, width)


@inline
def _transposed_length(
    index: int, axis: Axis, x: Shape, weight: Shape, extra: Two, output_size: Two | None
) -> int:
    """The size of a transposed convolution's result along the axis `index`, -2 or -1."""
    _check_axis(axis, x, weight)
    if not 0 <= extra[index] < max(axis.stride, axis.dilation):
        fail(ValueError, "output_padding is {}, but must be from 0 to below the stride or dilation", extra)
    default = (x[index] - 1) * axis.stride - 2 * axis.padding + axis.dilation * (axis.taps - 1) + 1
    size = default + extra[index]
    if output_size is not None:
        size = output_size[index]
        if abs(size - default) >= axis.stride:
            message = "output_size is {}, but {} is not within stride - 1 of the default {} for x {}"
            fail(ValueError, message, output_size, size, default, x)
    if size < 1 or x[index] < 1:
        fail(ValueError, "x {} and weight {} with padding {} leave no pixels", x, weight, axis.padding)
    return size


@inline(memoize=True)
def transposed_window(
    x: Shape,
    weight: Shape,
    stride: Two,
    padding: Two,
    output_padding: Two,
    groups: int,
    dilation: Two,
    output_size: Two | None,
) -> tuple[Window, Shape]:
    """The window of the convolution that `conv_transpose2d` transposes, and the shape of the result."""
    _check_ranks(x, weight, 4, "(N, C, H, W)", "(in, out / groups, kh, kw)")
    _check_channels(x, weight, groups, True)
    down = Axis(weight[2], stride[0], padding[0], dilation[0])
    across = Axis(weight[3], stride[1], padding[1], dilation[1])
    height = _transposed_length(-2, down, x, weight, output_padding, output_size)
    width = _transposed_length(-1, across, x, weight, output_padding, output_size)
    return Window(down, across, groups), (x[0], weight[1] * groups, height, width)
