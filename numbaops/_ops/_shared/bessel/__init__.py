"""Elementwise maps of quantities that are made from a Bessel function."""

from ...._lang import Array, Formula, inline
from ...._runtime import backends
from .expansion import Bessel, ratio

__all__ = ["Bessel", "map_bessel", "ratio"]

_device = backends(__name__)


@inline
def map_bessel(
    quantity: Formula, order: float, x: Array, factor: Array | None, y: Array, shift: float = 0.0
) -> None:
    """``y = factor * (quantity(bessel(order, x)) + shift)`` for arrays of one size, computed in float64."""
    _device(x).map_bessel(quantity, order, x, factor, y, shift)
