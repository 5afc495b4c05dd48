"""NumPy's functions on traced arrays. Each is an op, or is written in ops and in other such functions."""

from . import building, elementwise, linalg, numerics, products, reductions  # noqa: F401  (they fill the table)
from .dispatch import call_numpy, implementation_of
from .table import CREATORS, FUNCTIONS, Method

__all__ = ["CREATORS", "FUNCTIONS", "Method", "call_numpy", "implementation_of"]
