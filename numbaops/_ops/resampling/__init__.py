"""Resizing ``(N, C, H, W)`` images, and sampling them at a grid of points."""

from . import grids, resizing
from .grids import *
from .resizing import *

__all__ = []
__all__ += grids.__all__
__all__ += resizing.__all__
