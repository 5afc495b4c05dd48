"""Choosing among scored boxes. How many are chosen depends on the data: an `out` must have that length."""

from . import greedy, mining
from .greedy import *
from .mining import *

__all__ = []
__all__ += greedy.__all__
__all__ += mining.__all__
