"""Matrix products and distances."""

from . import dense, distances, products
from .dense import *
from .distances import *
from .products import *

__all__ = []
__all__ += dense.__all__
__all__ += distances.__all__
__all__ += products.__all__
