"""Maps of Bessel quantities on a GPU."""

import functools
from typing import Any

import numpy as np

from ...._compiler.optional import get
from ...._compiler.signatures import Array
from ...._lang.primitives import wide
from ...._lang.tracing import Formula
from ...._runtime.arrays import reshaped
from ...._runtime.cuda.collectives import grid_range
from ...._runtime.cuda.runtime import cuda, launch_flat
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
    x, factor, y = (reshaped(array, (x.size,)) for array in (x, factor, y))
    launch_flat(_quantity_kernel(quantity), x.size, np.float64(order), x, factor, y, np.float64(shift))
