"""Maxima and means over the windows of signals, images and volumes. `x` may lack the batch axis."""

from . import adaptive, indices, maxima, means  # noqa: F401  (`indices` adds variants)
from .adaptive import *
from .maxima import *
from .means import *

__all__ = []
__all__ += adaptive.__all__
__all__ += maxima.__all__
__all__ += means.__all__
