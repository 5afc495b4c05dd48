"""Elementwise ops. Each is a formula and its derivative, run by `_algorithms.elementwise`."""

from . import activations, arithmetic, functions, user
from .activations import *
from .arithmetic import *
from .functions import *
from .user import *

__all__ = []
__all__ += activations.__all__
__all__ += arithmetic.__all__
__all__ += functions.__all__
__all__ += user.__all__
