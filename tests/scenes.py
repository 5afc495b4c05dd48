"""Boxes for the detection families' tests, and their peer."""

import numpy as np
import pytest

from .cases import uniform


def vision():
    return pytest.importorskip("torchvision.ops")


def scattered(count, extent=64.0, longest=24.0, seed=0):
    """Boxes in a square image."""
    corners = uniform(count, 2, high=extent - longest, seed=seed)
    return np.hstack([corners, corners + uniform(count, 2, low=1.0, high=longest, seed=seed)])


def bad_boxes(name, boxes):
    """Entries for `Case.bad`: `boxes` with a column missing, and with coordinates that are not finite."""
    last = np.arange(boxes.size).reshape(boxes.shape) == boxes.size - 1
    return [
        ({name: boxes[..., :-1]}, ValueError, f"{name} .*shape"),
        *(
            ({name: np.where(last, value, boxes)}, ValueError, f"{name}.* finite")
            for value in (np.nan, np.inf)
        ),
    ]
