"""Losses with one term per element, and the R² score. Each is a formula under `map_elements`."""

from . import divergence, errors, logistic, r2
from .divergence import *
from .errors import *
from .logistic import *
from .r2 import *

__all__ = []
__all__ += errors.__all__
__all__ += logistic.__all__
__all__ += r2.__all__
__all__ += divergence.__all__
