"""Checks of the range of a numeric option. Each rejects NaN."""

import math

from .._compiler.errors import fail
from .._compiler.inline import inline


@inline
def check_at_least_zero(name: str, value: float) -> None:
    """For a count or a limit, which may be infinite."""
    if not value >= 0:
        fail(ValueError, "{} is {}, but must not be negative", name, value)


@inline
def check_magnitude(name: str, value: float) -> None:
    """For a factor or a term, which would spread an infinity."""
    if not 0 <= value < math.inf:
        fail(ValueError, "{} is {}, but must be finite and not negative", name, value)


@inline
def check_fraction(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        fail(ValueError, "{} is {}, but must lie between 0 and 1", name, value)
