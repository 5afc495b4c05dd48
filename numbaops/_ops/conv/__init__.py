"""Convolution, its transpose, and the patches that a window covers."""

from . import patches, plain, transposed
from .patches import *
from .plain import *
from .transposed import *

__all__ = []
__all__ += patches.__all__
__all__ += plain.__all__
__all__ += transposed.__all__
