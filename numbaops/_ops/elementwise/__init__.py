"""Elementwise ops. Each is a formula and its derivative, run by `_algorithms.elementwise`."""

from . import activations, arithmetic, clipping, functions, rounding, special, trigonometric, user
from .activations import *
from .arithmetic import *
from .clipping import *
from .functions import *
from .rounding import *
from .special import *
from .trigonometric import *
from .user import *

__all__ = []
__all__ += activations.__all__
__all__ += arithmetic.__all__
__all__ += clipping.__all__
__all__ += functions.__all__
__all__ += rounding.__all__
__all__ += special.__all__
__all__ += trigonometric.__all__
__all__ += user.__all__
