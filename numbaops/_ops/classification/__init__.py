"""Losses and accuracy over class scores."""

from . import losses, metrics
from .losses import *
from .metrics import *

__all__ = []
__all__ += losses.__all__
__all__ += metrics.__all__
