"""Random arrays, and the ops that mix noise into their input."""

from . import draws, gumbel, noise
from .draws import *
from .gumbel import *
from .noise import *

__all__ = []
__all__ += draws.__all__
__all__ += noise.__all__
__all__ += gumbel.__all__
