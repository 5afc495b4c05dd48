"""Computing some of Winograd's 4×4 tiles by the direct sum.

Their 6×6 patches are laid side by side as one image, so that the direct path has long rows.
"""

from ..._lang import Array, inline
from ..._runtime import empty, kernel
from . import direct
from .geometry import Axis, Window
from .winograd_transforms import Tiling


@inline
def _corner(tile: int, tiling: Tiling) -> tuple[int, int, int]:
    """The image, row and column of a tile's first result."""
    strip, column = divmod(tile, tiling.across)
    return strip // tiling.down, strip % tiling.down * 4, column * 4


@kernel
def _gather(lo: int, hi: int, x: Array, tiling: Tiling, tiles: Array, patches: Array) -> None:
    _, _, height, width = x.shape
    for c in range(lo, hi):
        for t in range(tiles.size):
            n, top, left = _corner(tiles[t], tiling)
            for i in range(6):
                for j in range(6):
                    row, column = top + i - tiling.top, left + j - tiling.left
                    inside = 0 <= row < height and 0 <= column < width
                    patches[0, c, i, 6 * t + j] = x[n, c, row, column] if inside else 0.0


@kernel
def _scatter(lo: int, hi: int, results: Array, tiling: Tiling, tiles: Array, y: Array) -> None:
    for c in range(lo, hi):
        for t in range(tiles.size):
            n, top, left = _corner(tiles[t], tiling)
            for i in range(min(4, y.shape[2] - top)):
                for j in range(min(4, y.shape[3] - left)):
                    y[n, c, top + i, left + j] = results[0, c, i, 6 * t + j]


@inline
def convolve(
    tiling: Tiling, tiles: Array, transposed: bool, x: Array, weight: Array, bias: Array, y: Array
) -> None:
    """Write those `tiles` of `y`, and leave the others. See `direct.convolve`."""
    if tiles.size:
        patches = empty((1, x.shape[1], 6, 6 * tiles.size), x)
        results = empty((1, y.shape[1], 4, 6 * tiles.size - 2), x)
        axis = Axis(3, 1, 2 if transposed else 0, 1)
        _gather.over(x.shape[1], 128 * tiles.size, x, tiling, tiles, patches)
        direct.convolve(Window(axis, axis, 1), transposed, patches, weight, bias, results)
        _scatter.over(y.shape[1], 64 * tiles.size, results, tiling, tiles, y)
