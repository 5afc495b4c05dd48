"""`cpu_patches` on a GPU. Each thread gathers one element of the target."""

from ..._lang import Array, like
from ..._runtime.cuda import cuda, grid_range, launch_flat, unravel
from .geometry import Axis, Window


@cuda.jit
def _unfold(images: Array, patches: Array, window: Window) -> None:
    (down, across, _), (_, channels, _, _, rows, columns) = window, patches.shape
    for item in grid_range(patches.size):
        tap, i, j = unravel(item, rows, columns)
        plane, u, v = unravel(tap, down.taps, across.taps)
        row = i * down.stride + u * down.dilation - down.padding
        column = j * across.stride + v * across.dilation - across.padding
        n, c = plane // channels, plane % channels
        is_inside = 0 <= row < images.shape[2] and 0 <= column < images.shape[3]
        patches[n, c, u, v, i, j] = (
            like(images[n, c, row, column], images) if is_inside else like(0.0, images)
        )


@cuda.jit(device=True)
def _place(axis: Axis, tap: int, pixel: int, places: int) -> int:
    """The place at which this `tap` lies on the `pixel`, or a negative number."""
    distance = pixel + axis.padding - tap * axis.dilation
    return distance // axis.stride if distance % axis.stride == 0 and distance < places * axis.stride else -1


@cuda.jit
def _fold(patches: Array, images: Array, window: Window) -> None:
    (down, across, _), (_, channels, height, width) = window, images.shape
    for item in grid_range(images.size):
        plane, row, column = unravel(item, height, width)
        n, c = plane // channels, plane % channels
        for u in range(down.taps):
            i = _place(down, u, row, patches.shape[4])
            for v in range(across.taps if i >= 0 else 0):
                j = _place(across, v, column, patches.shape[5])
                if j >= 0:
                    images[n, c, row, column] += patches[n, c, u, v, i, j]


def unfold(window: Window, images: Array, patches: Array) -> None:
    launch_flat(_unfold, patches.size, images, patches, window)


def fold(window: Window, patches: Array, images: Array) -> None:
    launch_flat(_fold, images.size, patches, images, window)
