"""Pooling over regions of interest, from feature maps of stride 16."""

from typing import Any

import numpy as np

from .calls import asv_suite
from .lazy import tv
from .rows import Maker, Row, label, normal, op
from .scenes import boxes

STRIDE = 16


def rois(count: int, shape: tuple[int, ...], whole_bins: bool) -> Maker:
    """Make RoIs on a map of `shape`, less its last row and column, which torchvision's `ps_roi_pool` skips.

    With `whole_bins` the sides are multiples of 7 cells, where its rounding gives the same bins as ours.
    """

    def make(rng: np.random.Generator) -> np.ndarray:
        cells = np.array([shape[3], shape[2]]) - 1
        found = boxes(count, size=(cells[1] * STRIDE, cells[0] * STRIDE))(rng)
        if whole_bins:
            sides = 7 * np.maximum(np.rint((found[:, 2:] - found[:, :2]) / (7 * STRIDE)), 1)
            corners = np.minimum(found[:, :2] // STRIDE, cells - sides)
            found = np.hstack([corners, corners + sides]) * STRIDE
        return np.column_stack([rng.integers(0, shape[0], count), found]).astype(np.float32)

    return make


def roi_row(name: str, count: int, *shape: int, **ours: Any) -> Row:
    return Row(
        f"{name} of {count} to 7×7 on {label(*shape)}",
        "detection",
        [normal(*shape), rois(count, shape, whole_bins=name == "ps_roi_pool")],
        op(name, 7, 1 / STRIDE, **ours),
        torch=lambda x, rois: getattr(tv, name)(x, rois, 7, 1 / STRIDE),
        wrt=[0],
    )


ROWS = [
    roi_row("roi_align", 256, 2, 256, 50, 68),
    roi_row("roi_pool", 256, 2, 256, 50, 68),
    roi_row("ps_roi_pool", 300, 1, 1029, 38, 50),
    roi_row("ps_roi_align", 300, 1, 1029, 38, 50, aligned=True),
]
Suite = asv_suite(ROWS)
