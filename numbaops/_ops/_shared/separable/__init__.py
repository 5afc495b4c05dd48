"""Linear maps of images that act on rows and columns apart, ``y = A x Bᵀ``, with banded A and B.

Average pooling and resizing are such maps. So are their gradients, ``dx = Aᵀ grad B``.
"""

from ...._lang import Array, inline
from ...._runtime import backends
from .taps import Taps, blank_table, finished_taps

__all__ = ["Taps", "blank_table", "finished_taps", "map_planes"]

_device = backends(__name__)


@inline
def map_planes(taps: tuple[Taps, Taps], x: Array, y: Array) -> None:
    """Fill `y` from `x`, both ``(N, C, H, W)`` and not empty, with the `taps` down and across."""
    _device(x).map_planes(taps[0], taps[1], x, y)
