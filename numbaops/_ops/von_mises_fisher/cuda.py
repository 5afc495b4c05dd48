"""The angles of von Mises-Fisher samples on a GPU: a row in each thread."""

from ..._lang import Array, Stream, put, wide
from ..._runtime import reshaped
from ..._runtime.cuda import cuda, grid_range, launch_flat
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
