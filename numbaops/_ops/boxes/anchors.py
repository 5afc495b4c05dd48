"""The anchors of one cell of a feature map, and of all its cells."""

import math
from typing import Any

import numpy as np

from ..._algorithms.items import each
from ..._dispatch.front import (
    Array,
    Floats,
    Like,
    Out,
    Pair,
    Reals,
    compiled_as,
    fail,
    inline,
    op,
    placed,
    result,
)
from ..._runtime import gpu
from ..._runtime.device_array import DeviceArray
from .._shared.boxes import check_boxes, check_size
from . import items

__all__ = ["base_anchors", "grid_anchors"]


@inline
def _check_positive(name: str, values: tuple[float, ...]) -> None:
    for value in values:
        if not 0 < value < math.inf:
            fail(ValueError, "{} must be positive and finite, not {}", name, value)


def _beside(like: Array, values: tuple[float, ...]) -> Array:
    """`values` as a float32 array on the device of `like`."""
    array = np.array(values, np.float32)
    return gpu().constant(array, like) if type(like) is DeviceArray else array


@compiled_as(_beside)
def _compiled_beside(like: Any, values: Any) -> Any:
    return lambda like, values: np.array(values, np.float32)


@op
def base_anchors(
    base_size: float = 16,
    ratios: Reals = (0.5, 1, 2),
    scales: Reals = (8, 16, 32),
    like: Like = None,
    *,
    out: Out = None,
) -> Array:
    """A float32 anchor for each ratio and scale, centred on ``base_size / 2``. Ratios vary slowest.

    ::

        height = base_size scale √ratio,  width = base_size scale / √ratio

    `like` chooses the device.

    Examples
    --------
    >>> base_anchors(4, ratios=(1, 4), scales=2)
    array([[-2., -2.,  6.,  6.],
           [ 0., -6.,  4., 10.]], dtype=float32)
    """
    _check_positive("base_size", (base_size,))
    _check_positive("ratios", ratios)
    _check_positive("scales", scales)
    anchors = result(out, (len(ratios) * len(scales), 4), placed(like), np.float32)
    shapes = _beside(anchors, ratios), _beside(anchors, scales), base_size, anchors
    each(items.base_anchor, anchors.shape[0], 64, shapes)
    return anchors


@op
def grid_anchors(base: Floats, stride: Pair, grid_size: Pair, *, out: Out = None) -> Array:
    """The `base` anchors at every cell of a feature map, ordered by row, column and anchor.

    ::

        anchors[row, column, a] = base[a] + (column, row, column, row) * stride

    Examples
    --------
    >>> grid_anchors([[0, 0, 4, 4]], 8, (1, 2))
    array([[ 0.,  0.,  4.,  4.],
           [ 8.,  0., 12.,  4.]])
    """
    check_boxes("base", base)
    check_size("stride", stride)
    check_size("grid_size", grid_size)
    anchors = result(out, (grid_size[0] * grid_size[1] * base.shape[0], 4), base)
    cells = grid_size[0] * grid_size[1] if anchors.size else 0
    each(items.cell_anchors, cells, 16 * base.shape[0], (base, stride, grid_size[1], anchors))
    return anchors
