"""The angles of von Mises-Fisher samples on a GPU: a row in each thread."""

from ..._compiler.optional import put
from ..._compiler.signatures import Array
from ..._lang.primitives import wide
from ..._lang.random import Stream
from ..._runtime.arrays import reshaped
from ..._runtime.cuda.collectives import grid_range
from ..._runtime.cuda.runtime import cuda, launch_flat
from .angle import drawn_angle

FLOAT64_REASONS = {"_angles": "the log density is a difference of terms as large as the dimension"}


@cuda.jit
def _angles(source: Stream, dim: int, kappa: Array, cos: Array, sin: Array, slope: Array | None) -> None:
    for row in grid_range(kappa.size):
        cos[row], sin[row], angle_slope = drawn_angle(source, row, wide(kappa[row]), dim)
        put(slope, row, angle_slope)


def angles(source: Stream, dim: int, kappa: Array, cos: Array, sin: Array, slope: Array | None) -> None:
    launch_flat(
        _angles, kappa.size, source, dim, *(reshaped(x, (kappa.size,)) for x in (kappa, cos, sin, slope))
    )
