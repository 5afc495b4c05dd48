"""Copying images to ``(N, C, kh, kw, rows, columns)`` patches on the CPU, and adding those back.

The patches may have any strides but along their rows, which are contiguous.
"""

from ..._lang import (
    LANES,
    Array,
    Strided,
    address_of,
    array_at,
    deinterleave,
    inline,
    interleave,
    lane_numbers,
    lanes,
    select,
    span,
    strided_at,
)
from ..._runtime import kernel
from .band import places_inside
from .geometry import Axis, Window


@inline
def _reached(axis: Axis, tap: int, places: int, size: int) -> tuple[int, int, int]:
    """The first place at which a `tap` lies on the image, how many do, and the pixel that it then reads."""
    origin = tap * axis.dilation - axis.padding
    first, count = places_inside((origin, axis.stride, places), size)
    return first, count, origin + first * axis.stride


@inline
def _read(pixels: Array, stride: int, row: Array) -> None:
    """``row[:] = pixels[::stride]``."""
    apart = strided_at(address_of(pixels), row.shape, (stride * row.itemsize,), row)
    for j in lanes(row.size):
        if stride == 2:
            low, left = 2 * j.start, pixels.size - 2 * j.start
            row[j] = deinterleave(pixels[span(low, left)], pixels[span(low + LANES, left - LANES)])[0]
        else:
            row[j] = apart[j]


@inline
def _add(row: Array, stride: int, pixels: Array) -> None:
    """``pixels[::stride] += row``."""
    if stride == 2:
        for j in lanes(2 * row.size - 1):
            values = row[span(j.start // 2, row.size - j.start // 2)]
            pixels[j] = select(lane_numbers(j) & 1 == 0, pixels[j] + interleave(values, values)[0], pixels[j])
    else:
        apart = strided_at(address_of(pixels), row.shape, (stride * row.itemsize,), row)
        for j in lanes(row.size):
            apart[j] += row[j]


@kernel
def _unfold(lo: int, hi: int, window: Window, images: Array, patches: Strided) -> None:
    (down, across, _), (_, channels, _, _, rows, columns) = window, patches.shape
    for item in range(lo, hi):
        plane, u = divmod(item, down.taps)
        n, c = divmod(plane, channels)
        above, height, top = _reached(down, u, rows, images.shape[2])
        for v in range(across.taps):
            before, width, left = _reached(across, v, columns, images.shape[3])
            for i in range(rows):
                row, is_inside = (
                    array_at(address_of(patches[n, c, u, v, i]), columns, images),
                    above <= i < above + height,
                )
                for j in lanes(0 if is_inside and width == columns else columns):
                    row[j] = 0.0
                if is_inside and width:
                    _read(
                        images[n, c, top + (i - above) * down.stride][left:],
                        across.stride,
                        row[before : before + width],
                    )


@kernel
def _fold(lo: int, hi: int, window: Window, patches: Strided, images: Array) -> None:
    """An item is a plane, so that overlapping windows add in order."""
    (down, across, _), (_, channels, _, _, rows, columns) = window, patches.shape
    for plane in range(lo, hi):
        n, c = divmod(plane, channels)
        for u in range(down.taps):
            above, height, top = _reached(down, u, rows, images.shape[2])
            for v in range(across.taps):
                before, width, left = _reached(across, v, columns, images.shape[3])
                for i in range(height if width else 0):
                    row = array_at(address_of(patches[n, c, u, v, above + i]), columns, images)
                    _add(
                        row[before : before + width],
                        across.stride,
                        images[n, c, top + i * down.stride][left:],
                    )


@inline
def unfold(window: Window, images: Array, patches: Array) -> None:
    batch, channels, height, width, rows, columns = patches.shape
    _unfold.over(batch * channels * height, width * rows * (columns + LANES), window, images, patches)


@inline
def fold(window: Window, patches: Array, images: Array) -> None:
    """Add `patches` to `images`."""
    batch, channels, height, width, rows, columns = patches.shape
    _fold.over(batch * channels, 2 * height * width * rows * (columns + LANES), window, patches, images)
