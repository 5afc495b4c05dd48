"""Boxes ``(x0, y0, x1, y1)``: their overlap, their coding against anchors, and anchors themselves."""

from . import anchors, bounds, coding, overlap
from .anchors import *
from .bounds import *
from .coding import *
from .overlap import *

__all__ = []
__all__ += anchors.__all__
__all__ += bounds.__all__
__all__ += coding.__all__
__all__ += overlap.__all__
