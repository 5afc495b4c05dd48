"""Maps of Bessel quantities on a GPU."""

import functools
from typing import Any

import numpy as np

from ...._lang import Array, Formula, get, wide
from ...._runtime import reshaped
from ...._runtime.cuda import cuda, grid_range, launch_flat
from .expansion import bessel, times


@functools.cache
def _quantity_kernel(quantity: Formula) -> Any:
    @cuda.jit
    def evaluate(order: float, x: Array, factor: Array | None, y: Array, shift: float) -> None:
        for i in grid_range(x.size):
            y[i] = times(get(factor, i), quantity(bessel(order, wide(x[i]))) + shift)

    return evaluate


def map_bessel(
    quantity: Formula, order: float, x: Array, factor: Array | None, y: Array, shift: float
) -> None:
    flat = (reshaped(array, (x.size,)) for array in (x, factor, y))
    launch_flat(_quantity_kernel(quantity), x.size, np.float64(order), *flat, np.float64(shift))
