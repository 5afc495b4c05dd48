"""Elementwise maps of quantities that are made from a Bessel function."""

from ..arrays import backends
from ..jit.formula import Formula
from ..jit.inline import inline
from ..jit.signatures import Array
from .expansion import Bessel as Bessel
from .expansion import ratio as ratio

_device = backends(__name__)


@inline
def map_bessel(
    quantity: Formula, order: float, x: Array, factor: Array | None, y: Array, shift: float = 0.0
) -> None:
    """``y = factor * (quantity(bessel(order, x)) + shift)`` for arrays of one size, computed in float64."""
    _device(x).map_bessel(quantity, order, x, factor, y, shift)
