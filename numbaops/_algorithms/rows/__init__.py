"""Ops that work on each row of an array, written once for the CPU and the GPU.

The *rows* of an array seen as ``(outer, length, inner)`` run along its middle axis. A row function is an
`inline` ``function(row, a, b, y)``. It reads the 1-D arrays `a` and `b` (or None) and writes `y`, which
may be `a`. Its first argument, a `Row`, hides whether vector lanes or GPU threads share the work::

    @inline
    def share_of_total(row, x, _, y):
        total = scalar_sum(row.zero)
        for j in row.positions(x.size):
            total += x[j]
        scale = 1 / row.sum(lane_totals(total))
        for j in row.positions(x.size):
            y[j] = x[j] * scale
"""

from collections.abc import Callable

from ..._lang import Array, inline
from ..._runtime import Shape, backends
from .row import IN_PASSES, Passes, Row

__all__ = ["IN_PASSES", "Passes", "Row", "map_rows"]

_device = backends(__name__)


@inline
def map_rows(
    function: Callable[..., None], cost: int, lines: Shape, a: Array, b: Array | None, y: Array
) -> None:
    """Apply a row function to arrays viewed as ``lines = (outer, length, inner)``.

    `cost` estimates its work per element, to choose the number of threads.
    """
    _device(a).map_rows(function, cost, lines, a, b, y)
