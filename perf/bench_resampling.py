"""Resizing and sampling."""

from typing import Any

from .calls import asv_suite
from .lazy import F, jax
from .rows import Row, extra, normal, op, uniform


def jax_grid_sample(x: Any, grid: Any) -> Any:
    def sample_plane(plane: Any, points: Any) -> Any:
        positions = [((points[..., 1 - axis] + 1) * plane.shape[axis] - 1) / 2 for axis in range(2)]
        return jax.scipy.ndimage.map_coordinates(plane, positions, order=1)

    return jax.vmap(jax.vmap(sample_plane, (0, None)))(x, grid)


def grid_sample_row(group: str, batch: int, channels: int, side: int, **options: Any) -> Row:
    return Row(
        f"grid_sample ({batch},{channels},{side},{side})",
        group,
        [normal(batch, channels, side, side), uniform(batch, side, side, 2, low=-1.0)],
        op("grid_sample"),
        torch=lambda x, grid: F.grid_sample(x, grid, align_corners=False),
        jax=jax_grid_sample,
        **options,
    )


ROWS = [
    Row(
        "resize ×2 (8,64,56,56)",
        "vision",
        [normal(8, 64, 56, 56)],
        op("resize", 112),
        torch=lambda x: F.interpolate(x, (112, 112), mode="bilinear"),
        jax=lambda x: jax.image.resize(x, (8, 64, 112, 112), "bilinear"),
        bytes=40 * 8 * 64 * 56 * 56,
    ),
    grid_sample_row("vision", 8, 16, 64),
    # The peers' float32 positions round a few points into the next cell, where the slope is another.
    grid_sample_row("extra", 4, 3, 224, rtol=1e-2),
    extra(
        "affine_grid",
        normal(32, 2, 3),
        size=64,
        torch=lambda theta: F.affine_grid(theta, (32, 1, 64, 64), align_corners=False),
    ),
]
Suite = asv_suite(ROWS)
