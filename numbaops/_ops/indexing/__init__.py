"""Choosing elements by their index, and indices by their element."""

from . import encoding, gathering, scattering, segments, selection, sorting
from .encoding import *
from .gathering import *
from .scattering import *
from .segments import *
from .selection import *
from .sorting import *

__all__ = []
__all__ += encoding.__all__
__all__ += gathering.__all__
__all__ += scattering.__all__
__all__ += segments.__all__
__all__ += selection.__all__
__all__ += sorting.__all__
