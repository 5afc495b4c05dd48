"""Looking up rows of a table.

All but the plain look-up are one product with a sparse matrix, `sum_segments`: row ``s`` of the
result adds the rows ``picks[bounds[s] : bounds[s + 1]]`` of a source. A bag picks rows of the
table. A row of the table's gradient picks the upstream rows of its id, in order of position.
"""

from . import bags, lookup
from .bags import *
from .lookup import *

__all__ = []
__all__ += bags.__all__
__all__ += lookup.__all__
