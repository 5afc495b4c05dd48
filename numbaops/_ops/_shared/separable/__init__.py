"""Linear maps of images that act on rows and columns apart, ``y = A x Bᵀ``, with banded A and B.

Average pooling and resizing are such maps. So are their gradients, ``dx = Aᵀ grad B``.
"""

from ...._lang import Array, inline
from ...._runtime import Shape, backends, empty
from .taps import Taps, blank_table, even_means, finished_taps

__all__ = ["Taps", "blank_table", "even_means", "finished_taps", "map_volumes"]

_device = backends(__name__)


@inline
def map_volumes(
    taps: tuple[Taps, Taps, Taps], mixes_slices: bool, shapes: tuple[Shape, Shape], x: Array, y: Array
) -> None:
    """Fill `y` from `x`, with the `taps` of each axis. Those of depth count if it `mixes_slices`.

    The `shapes` of the two are ``(volumes, D, H, W)``, and neither is empty.
    """
    (volumes, slices, _, _), (_, depth, height, width) = shapes
    between = empty((volumes, slices, height, width), x) if mixes_slices else y.reshape(shapes[1])
    _device(x).map_planes(taps[1], taps[2], x.reshape(shapes[0]), between)
    if mixes_slices:  # as the rows of one image
        area = height * width
        rows, results = between.reshape((volumes, 1, slices, area)), y.reshape((volumes, 1, depth, area))
        _device(x).map_planes(taps[0], even_means(area, area, False), rows, results)
