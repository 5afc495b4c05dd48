"""The checks and steps that all four RoI ops share."""

import math

import numpy as np

from ..._algorithms.items import first_where
from ..._dispatch.front import (
    Array,
    Shape,
    backends,
    ceil_div,
    check_rank,
    check_saved,
    check_shape,
    empty,
    fail,
    host,
    inline,
    result,
)
from ..._lang import LANES, Number, floor, formula
from .._shared.boxes import check_finite
from .._shared.images import Size
from .taps import LARGEST_PIXEL, LARGEST_SAMPLE, SAMPLES, WEIGHTED_SUM, Binning, RoiLayout, RoiTaps

MOST_SAMPLES = 1024
MOST_PIXELS = 1 << 28  # the number of a bin's pixel or sample then fits in int32

device = backends(__name__)


@inline(memoize=True)
def _layout(shape: Shape, output_size: Size, groups: int, binning: Binning) -> RoiLayout:
    _, channels, height, width = shape
    rows, columns = output_size
    if rows < 1 or columns < 1:
        fail(ValueError, "output_size is {}, but must be positive", output_size)
    if not 1 <= groups < 1 << 15:
        fail(ValueError, "group_size is {}, but must lie between 1 and 32767", groups)
    if channels % (groups * groups):
        fail(
            ValueError,
            "x has {} channels, which is no multiple of group_size² = {}",
            channels,
            groups * groups,
        )
    if height * width > MOST_PIXELS:
        fail(ValueError, "x has shape {}, but a map may have at most {} pixels", shape, MOST_PIXELS)
    if not 0 < binning.scale < math.inf:
        fail(ValueError, "spatial_scale is {}, but must be positive and finite", binning.scale)
    if binning.sampling_ratio > MOST_SAMPLES:
        fail(ValueError, "sampling_ratio is {}, but must be at most {}", binning.sampling_ratio, MOST_SAMPLES)
    largest = LARGEST_SAMPLE if binning.cut == SAMPLES else LARGEST_PIXEL
    return RoiLayout(height, width, rows, columns, groups, largest if binning.largest else WEIGHTED_SUM)


@formula
def _is_index(value: Number, length: Number) -> Number:
    return (value >= 0) & (value < length) & (value == floor(value))


@inline
def _has_no_image(k: int, rois: Array, images: int) -> bool:
    return not _is_index(rois[k, 0], images)


@inline
def _checked(
    x: Array, rois: Array, output_size: Size, groups: int, binning: Binning
) -> tuple[RoiLayout, Shape]:
    """The layout of valid arguments, and the shape of their result."""
    check_rank("x", x, 4, "(N, C, H, W)")
    if rois.ndim != 2 or rois.shape[-1] != 5:
        fail(ValueError, "rois must have shape (K, 5), not {}", rois.shape)
    layout = _layout(x.shape, output_size, groups, binning)
    check_finite("rois", rois)
    k = first_where(_has_no_image, rois.shape[0], (rois, x.shape[0]))
    if k < rois.shape[0]:
        index = host(rois[k : k + 1])[0, 0]
        fail(IndexError, "rois[{}] has the batch index {}, but x holds {} images", k, index, x.shape[0])
    return layout, (rois.shape[0], x.shape[1] // (groups * groups), layout.rows, layout.columns)


@inline
def _tabulated(rois: Array, binning: Binning, layout: RoiLayout) -> RoiTaps:
    lines, bins = 2 * rois.shape[0], max(layout.rows, layout.columns)
    # A sample makes at most two taps. Adaptive ones are over half a pixel apart, or one to a bin.
    adaptive = 2 * (max(layout.height, layout.width) + bins + 2)
    room = 2 * binning.sampling_ratio * bins if binning.sampling_ratio > 0 else adaptive
    starts, pixels = empty((lines, bins + 1), rois, np.int64), empty((lines, room), rois, np.int32)
    taps = RoiTaps(starts, pixels, empty((lines, room), rois))
    device(rois).tabulate(rois, binning, layout, taps)
    return taps


@inline
def _winners_shape(shape: Shape, layout: RoiLayout) -> Shape:
    """The shape of the saved argmax indices, in blocks of channels. It is empty for average pooling."""
    bins = 0 if layout.pooling == WEIGHTED_SUM else layout.rows * layout.columns
    return ceil_div(shape[1], LANES), shape[0], bins, LANES


@inline
def _as_planes(x: Array, layout: RoiLayout) -> Array:
    positions = layout.groups * layout.groups
    return x.reshape((x.shape[0], x.shape[1] // positions, positions, layout.height * layout.width))


@inline
def _as_bins(y: Array) -> Array:
    return y.reshape((y.shape[0], y.shape[1], y.shape[2] * y.shape[3]))


@inline
def _pool(x: Array, rois: Array, layout: RoiLayout, taps: RoiTaps, y: Array, winners: Array) -> None:
    if y.size:
        device(x).pool(_as_planes(x, layout), rois, layout, taps, _as_bins(y), winners)


@inline
def forward(
    x: Array, rois: Array, size: Size, groups: int, binning: Binning, out: Array
) -> tuple[Array, Array]:
    layout, shape = _checked(x, rois, size, groups, binning)
    y, winners = result(out, shape, x), empty(_winners_shape(shape, layout), x, np.int32)
    _pool(x, rois, layout, _tabulated(rois, binning, layout), y, winners)
    return y, winners


@inline
def backward(
    grad: Array, x: Array, rois: Array, size: Size, groups: int, binning: Binning, saved: Array, out: Array
) -> Array:
    layout, shape = _checked(x, rois, size, groups, binning)
    check_shape("grad", grad, shape)
    dx, taps = result(out, x.shape, x), _tabulated(rois, binning, layout)
    if saved is None:
        winners = empty(_winners_shape(shape, layout), x, np.int32)
        if binning.largest:
            _pool(x, rois, layout, taps, empty(shape, x), winners)
    else:
        check_saved(saved, _winners_shape(shape, layout), x, np.int32)
        winners = saved
    device(x).unpool(_as_bins(grad), rois, layout, taps, winners, _as_planes(dx, layout))
    return dx
