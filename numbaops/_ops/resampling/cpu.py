"""Affine grids on the CPU. A grid is ``(N * H, 2 * W)``."""

from ..._lang import (
    LANES,
    Array,
    Number,
    Span,
    broadcast,
    deinterleave,
    inline,
    lane_numbers,
    lane_sum,
    lane_totals,
    lanes,
    like,
    select,
    vector_sum,
)
from ..._runtime import kernel
from .cpu_sampling import sample, sample_backward  # noqa: F401
from .formulas import Frame, coordinate


@inline
def _pairs(j: Span, frame: Frame, model: Array) -> tuple[Number, Number]:
    """For a span of a grid's row: which lanes hold a second coordinate, and the u of their points."""
    positions = lane_numbers(j) + j.start
    return positions & 1 == 1, coordinate(positions >> 1, frame.width, frame, model)


@kernel
def _affine_grid(lo: int, hi: int, frame: Frame, theta: Array, grid: Array) -> None:
    for line in range(lo, hi):
        matrix, v = theta[line // frame.height], coordinate(line % frame.height, frame.height, frame, theta)
        starts = matrix[0, 1] * v + matrix[0, 2], matrix[1, 1] * v + matrix[1, 2]
        for j in lanes(grid.shape[1]):
            second, u = _pairs(j, frame, theta)
            grid[line, j] = select(second, matrix[1, 0], matrix[0, 0]) * u + select(
                second, starts[1], starts[0]
            )


@kernel
def _affine_grid_backward(lo: int, hi: int, frame: Frame, grad: Array, dtheta: Array) -> None:
    for n in range(lo, hi):
        by_u, by_v, by_one = vector_sum(grad), vector_sum(grad), vector_sum(grad)
        for row in range(frame.height):
            v = coordinate(row, frame.height, frame, grad)
            for j in lanes(grad.shape[1]):
                g = grad[n * frame.height + row, j]
                by_u += g * _pairs(j, frame, grad)[1]
                by_v += g * v
                by_one += g
        for column, total in enumerate((lane_totals(by_u), lane_totals(by_v), lane_totals(by_one))):
            firsts, seconds = deinterleave(total, broadcast(like(0.0, grad)))
            dtheta[n, 0, column], dtheta[n, 1, column] = lane_sum(firsts), lane_sum(seconds)


@inline
def affine_grid(frame: Frame, theta: Array, grid: Array) -> None:
    _affine_grid.over(len(grid), 2 * grid.shape[1] + LANES, frame, theta, grid)


@inline
def affine_grid_backward(frame: Frame, grad: Array, dtheta: Array) -> None:
    _affine_grid_backward.over(len(dtheta), 4 * frame.height * frame.width, frame, grad, dtheta)
