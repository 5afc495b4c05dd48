"""Inputs for the detection families: boxes and masks as a detector meets them."""

import numpy as np

from .rows import Maker

IMAGE = 600, 800


def boxes(*shape: int, size: tuple[int, int] = IMAGE) -> Maker:
    """Make boxes inside an image, with sides from 16 pixels to half of it."""

    def make(rng: np.random.Generator) -> np.ndarray:
        extent = np.array(size[::-1])
        sides = rng.uniform(16, extent / 2, (*shape, 2))
        corners = rng.uniform(0, extent - sides)
        return np.concatenate([corners, corners + sides], -1).astype(np.float32)

    return make


def distinct_scores(*shape: int) -> Maker:
    """Make scores with no ties, which libraries may break differently."""
    return lambda rng: (rng.permutation(np.prod(shape)).reshape(shape) / np.prod(shape)).astype(np.float32)


def ellipses(count: int, height: int, width: int) -> Maker:
    """Make masks that each hold the ellipse in a random box."""

    def make(rng: np.random.Generator) -> np.ndarray:
        x0, y0, x1, y1 = boxes(count, size=(height, width))(rng).T[:, :, None, None]
        y, x = np.ogrid[:height, :width]
        return ((2 * x - x0 - x1) / (x1 - x0)) ** 2 + ((2 * y - y0 - y1) / (y1 - y0)) ** 2 <= 1

    return make
