"""Optimizer steps, in place.

Each array argument is an array, or nested containers of them that are handled in one threaded call.
Arrays of any strides are updated where they lie. Only float16, byte-swapped and unaligned data, and
float32 beside float64, go through a converted copy. State has its parameter's dtype, or float32
beside float16.
"""

from . import clipping, flat, steps
from .clipping import *
from .flat import *
from .steps import *

__all__ = []
__all__ += clipping.__all__
__all__ += flat.__all__
__all__ += steps.__all__
