"""Maps of Bessel quantities on the CPU."""

from typing import Any

from ...._lang import LANES, Array, Flat, Formula, inline, lanes, specialized, wide
from ...._runtime import ceil_div, kernel
from .expansion import bessel, times


@specialized
def _quantity_kernel(quantity: Formula) -> Any:
    @kernel
    def evaluate(lo: int, hi: int, order: float, x: Flat, factor: Flat, y: Flat, shift: float) -> None:
        for j in lanes(lo * LANES, min(hi * LANES, x.size)):
            y[j] = times(factor[j], quantity(bessel(order, wide(x[j]))) + shift)

    return evaluate


@inline
def map_bessel(
    quantity: Formula, order: float, x: Array, factor: Array | None, y: Array, shift: float
) -> None:
    _quantity_kernel(quantity).over(ceil_div(x.size, LANES), 200 * LANES, order, x, factor, y, shift)
