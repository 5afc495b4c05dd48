"""Choosing elements by their index, and indices by their element."""

from . import encoding, gathering, selection
from .encoding import *
from .gathering import *
from .selection import *

__all__ = []
__all__ += encoding.__all__
__all__ += gathering.__all__
__all__ += selection.__all__
