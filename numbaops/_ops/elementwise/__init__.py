"""Elementwise ops. Each is a formula and its derivative, run by `_algorithms.elementwise`."""

from . import activations, arithmetic, define, functions
from .activations import *
from .arithmetic import *
from .define import *
from .functions import *

__all__ = []
__all__ += activations.__all__
__all__ += arithmetic.__all__
__all__ += define.__all__
__all__ += functions.__all__
