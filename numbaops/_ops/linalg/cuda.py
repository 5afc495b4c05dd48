"""Pairwise distances on a GPU. The products are `_algorithms.gemm`."""

from ..._lang import Array, finish, scalar_sum
from ..._runtime.cuda import block_range, cuda, grid_range, launch_blocks, launch_flat

SIDE = 16  # a block's tile of distances, one a thread
PADDED = SIDE + 1  # so that a column of a tile spreads over the banks


@cuda.jit
def _squared_distances(a: Array, b: Array, y: Array) -> None:
    a_tile, b_tile = cuda.shared.array((SIDE, PADDED), a.dtype), cuda.shared.array((SIDE, PADDED), a.dtype)
    (n, m), dimension, zero = y.shape, a.shape[1], a.dtype.type(0)
    across, row, column = (m + SIDE - 1) // SIDE, cuda.threadIdx.x // SIDE, cuda.threadIdx.x % SIDE
    for item in block_range((n + SIDE - 1) // SIDE * across):
        top, left, total = item // across * SIDE, item % across * SIDE, scalar_sum(a)
        for front in range(0, dimension, SIDE):
            d = front + column
            a_tile[row, column] = a[top + row, d] if top + row < n and d < dimension else zero
            b_tile[row, column] = b[left + row, d] if left + row < m and d < dimension else zero
            cuda.syncthreads()
            run = zero
            for k in range(SIDE):
                difference = a_tile[row, k] - b_tile[column, k]
                run += difference * difference
            total += run
            cuda.syncthreads()
        if top + row < n and left + column < m:
            y[top + row, left + column] = finish(total)


@cuda.jit
def _weighted_differences(grad: Array, points: Array, others: Array, dpoints: Array) -> None:
    for index in grid_range(points.size):
        i, d = divmod(index, points.shape[1])
        total = scalar_sum(points)
        for j in range(len(others)):
            total += grad[i, j] * (points[i, d] - others[j, d])
        half = finish(total)
        dpoints[i, d] = half + half


def squared_distances(a: Array, b: Array, y: Array) -> None:
    launch_blocks(_squared_distances, -(-len(a) // SIDE) * -(-len(b) // SIDE), a, b, y)


def weighted_differences(grad: Array, points: Array, others: Array, dpoints: Array) -> None:
    launch_flat(_weighted_differences, points.size, grad, points, others, dpoints)
