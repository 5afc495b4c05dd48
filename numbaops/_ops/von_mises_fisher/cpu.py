"""The angles of von Mises-Fisher samples on the CPU: a row in each lane."""

from ..._lang import LANES, Array, Flat, Stream, inline, lane_numbers, lanes, like, wide
from ..._runtime import ceil_div, kernel
from .angle import drawn_angle


@kernel
def _angles(
    lo: int, hi: int, source: Stream, dim: int, kappa: Flat, cos: Flat, sin: Flat, slope: Flat
) -> None:
    for j in lanes(lo * LANES, min(hi * LANES, kappa.size)):
        rows = like(lane_numbers(j), j.start) + j.start
        cos[j], sin[j], slope[j] = drawn_angle(source, rows, wide(kappa[j]), dim)


@inline
def angles(source: Stream, dim: int, kappa: Array, cos: Array, sin: Array, slope: Array | None) -> None:
    """For each `kappa`: the cosine and sine of a random angle, and its derivative."""
    _angles.over(ceil_div(kappa.size, LANES), 3000 * LANES, source, dim, kappa, cos, sin, slope)
