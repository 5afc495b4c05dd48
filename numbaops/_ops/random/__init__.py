"""Random arrays, and the ops that mix noise into their input."""

from . import draws, noise
from .draws import *
from .noise import *

__all__ = []
__all__ += draws.__all__
__all__ += noise.__all__
