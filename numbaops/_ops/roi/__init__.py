"""Pooling a feature map ``(N, C, H, W)`` over RoIs ``(K, 5)``: ``(batch index, x0, y0, x1, y1)``."""

from typing import Literal

from ..._dispatch.front import Array, Floats, Out, Pair, Saved, backward_of, fail, forward_of, inline, op
from .._shared.images import Size
from .pooling import backward, forward
from .taps import ROUNDED, SAMPLES, WINDOWS, Binning

__all__ = [
    "ps_roi_align",
    "ps_roi_align_backward",
    "ps_roi_align_forward",
    "ps_roi_pool",
    "ps_roi_pool_backward",
    "ps_roi_pool_forward",
    "roi_align",
    "roi_align_backward",
    "roi_align_forward",
    "roi_pool",
    "roi_pool_backward",
    "roi_pool_forward",
]

Mode = Literal["avg", "max"]

LEAST_SIDE, LEAST_SENSITIVE_SIDE = 1.0, 0.1


@inline
def _binning(cut: int, largest: bool, scale: float, least: float, ratio: int, aligned: bool) -> Binning:
    """Make a `Binning` of plain types. In compiled code, the options may arrive as literal types."""
    return Binning(int(cut), bool(largest), float(scale), float(least), max(ratio, 0), bool(aligned))


@inline
def _groups(group_size: int | None, output_size: Size) -> int:
    if group_size is None:
        if output_size[0] != output_size[1]:
            fail(ValueError, "output_size is {}, which is not square, so give a group_size", output_size)
        return output_size[0]
    return group_size


@op(saves=True)
def roi_pool(
    x: Floats, rois: Floats, output_size: Pair, spatial_scale: float = 1.0, *, out: Out = None
) -> tuple[Array, Saved]:
    """The largest pixel in each bin of each RoI, as in Fast R-CNN: ``(K, C, height, width)``.

    The scaled ends of a RoI are rounded to pixels ``a`` and ``b``. Along each axis::

        bin i = [a + ⌊i d⌋, a + ⌈(i + 1) d⌉),  d = max(b - a + 1, 1) / bins

    Bins are cut to the map, and an empty one gives 0. As in torchvision, ``d`` has the data's dtype.

    Examples
    --------
    >>> roi_pool(np.arange(16.0).reshape(1, 1, 4, 4), [[0, 0, 0, 3, 3]], 2)
    array([[[[ 5.,  7.],
             [13., 15.]]]])
    """
    binning = _binning(ROUNDED, True, spatial_scale, LEAST_SIDE, 0, False)
    return forward(x, rois, output_size, 1, binning, out)


@backward_of(roi_pool, "x")
def roi_pool_backward(
    grad: Floats,
    x: Floats,
    rois: Floats,
    output_size: Pair,
    spatial_scale: float = 1.0,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `roi_pool`: each bin's `grad` is added to its first largest pixel."""
    binning = _binning(ROUNDED, True, spatial_scale, LEAST_SIDE, 0, False)
    return backward(grad, x, rois, output_size, 1, binning, saved, out)


@op(saves=True)
def roi_align(
    x: Floats,
    rois: Floats,
    output_size: Pair,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    mode: Mode = "avg",
    *,
    out: Out = None,
) -> tuple[Array, Saved]:
    """The mean of bilinear samples in each bin of each RoI, as in Mask R-CNN: ``(K, C, height, width)``.

    With scaled ends ``a`` and ``b``, sample ``s`` of bin ``i`` along each axis lies at::

        a + (i + (s + 1/2) / n) d,  d = max(b - a, 1) / bins

    ``n`` is `sampling_ratio` (at most 1024) if that is positive, else ``⌈d⌉``. With `aligned`, the ends
    move back by half a pixel and there is no least side. A sample outside ``[-1, length]`` counts as 0.

    ``mode="max"`` takes the largest of the samples inside that range, or 0 if there are none.

    Examples
    --------
    >>> roi_align(np.arange(16.0).reshape(1, 1, 4, 4), [[0, 0, 0, 4, 4]], 2, aligned=True)
    array([[[[ 2.5,  4.5],
             [10.5, 12.5]]]])
    """
    binning = _binning(SAMPLES, mode == "max", spatial_scale, LEAST_SIDE, sampling_ratio, aligned)
    return forward(x, rois, output_size, 1, binning, out)


@backward_of(roi_align, "x")
def roi_align_backward(
    grad: Floats,
    x: Floats,
    rois: Floats,
    output_size: Pair,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    mode: Mode = "avg",
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `roi_align`.

    The samples form a grid, so a RoI's means are ``y = R x Cᵀ``, where ``R[i, row]`` is the mean
    bilinear weight of a row in the samples of bin ``i``, and ``C`` likewise for columns. So::

        dx = Σ over the RoIs of Rᵀ grad C

    With ``mode="max"``, each bin's `grad` goes to the four pixels of its first largest sample.
    """
    binning = _binning(SAMPLES, mode == "max", spatial_scale, LEAST_SIDE, sampling_ratio, aligned)
    return backward(grad, x, rois, output_size, 1, binning, saved, out)


@op(saves=True)
def ps_roi_pool(
    x: Floats,
    rois: Floats,
    output_size: Pair,
    spatial_scale: float = 1.0,
    group_size: int | None = None,
    mode: Mode = "avg",
    *,
    out: Out = None,
) -> tuple[Array, Saved]:
    """Position-sensitive pooling, as in R-FCN: ``(K, C / g², height, width)``.

    With ``g = group_size``, by default the output's side, output ``(c, i, j)`` is the mean or the
    maximum of its bin in channel ``(c g + ⌊i g / height⌋) g + ⌊j g / width⌋``. Unlike torchvision's,
    the scaled ends ``a`` and ``b`` are not rounded::

        bin i = [⌊a + i d⌋, ⌈a + (i + 1) d⌉),  d = max(b - a, 0.1) / bins

    Bins are cut to the map, and an empty one gives 0.

    Examples
    --------
    >>> ps_roi_pool(np.arange(16.0).reshape(1, 4, 2, 2), [[0, 0, 0, 2, 2]], 2)
    array([[[[ 0.,  5.],
             [10., 15.]]]])
    """
    binning = _binning(WINDOWS, mode == "max", spatial_scale, LEAST_SENSITIVE_SIDE, 0, False)
    return forward(x, rois, output_size, _groups(group_size, output_size), binning, out)


@backward_of(ps_roi_pool, "x")
def ps_roi_pool_backward(
    grad: Floats,
    x: Floats,
    rois: Floats,
    output_size: Pair,
    spatial_scale: float = 1.0,
    group_size: int | None = None,
    mode: Mode = "avg",
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `ps_roi_pool`: a bin's `grad` is split evenly, or goes to its first largest pixel."""
    binning = _binning(WINDOWS, mode == "max", spatial_scale, LEAST_SENSITIVE_SIDE, 0, False)
    return backward(grad, x, rois, output_size, _groups(group_size, output_size), binning, saved, out)


@op(saves=True)
def ps_roi_align(
    x: Floats,
    rois: Floats,
    output_size: Pair,
    spatial_scale: float = 1.0,
    group_size: int | None = None,
    sampling_ratio: int = -1,
    aligned: bool = False,
    mode: Mode = "avg",
    *,
    out: Out = None,
) -> tuple[Array, Saved]:
    """The samples of `roi_align`, from the channels of `ps_roi_pool`: ``(K, C / g², height, width)``.

    The least side of a RoI is 0.1. ``aligned=True`` gives torchvision's op, which has no least side.

    Examples
    --------
    >>> ps_roi_align(np.arange(16.0).reshape(1, 4, 2, 2), [[0, 0, 0, 2, 2]], 2, aligned=True)
    array([[[[ 0.,  5.],
             [10., 15.]]]])
    """
    binning = _binning(SAMPLES, mode == "max", spatial_scale, LEAST_SENSITIVE_SIDE, sampling_ratio, aligned)
    return forward(x, rois, output_size, _groups(group_size, output_size), binning, out)


@backward_of(ps_roi_align, "x")
def ps_roi_align_backward(
    grad: Floats,
    x: Floats,
    rois: Floats,
    output_size: Pair,
    spatial_scale: float = 1.0,
    group_size: int | None = None,
    sampling_ratio: int = -1,
    aligned: bool = False,
    mode: Mode = "avg",
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `ps_roi_align`: that of `roi_align`, with each bin adding to its own channel."""
    binning = _binning(SAMPLES, mode == "max", spatial_scale, LEAST_SENSITIVE_SIDE, sampling_ratio, aligned)
    return backward(grad, x, rois, output_size, _groups(group_size, output_size), binning, saved, out)


roi_pool_forward = forward_of(roi_pool)
roi_align_forward = forward_of(roi_align)
ps_roi_pool_forward = forward_of(ps_roi_pool)
ps_roi_align_forward = forward_of(ps_roi_align)
