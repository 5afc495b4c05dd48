"""The matrix product on a GPU: cuBLAS, or a shared-memory tiled kernel where that does not serve."""

from ..._lang import Array, Number, formula, get, like
from ..._runtime import widened
from ..._runtime.cuda import blas, cuda, launch_blocks
from ..._runtime.device_array import OnGpu
from ..elementwise import map_elements

SIDE = 64  # a block's tile of results
STEP = 16  # the depth held in shared memory at once
SQUARE = 4  # a thread's results lie on a SQUARE × SQUARE lattice, so that neighbours' stores coalesce
SPACING = SIDE // SQUARE
THREADS = SPACING * SPACING
PADDED = SIDE + 1  # so that a column of a tile spreads over the banks


@cuda.jit(device=True)
def _stage(x: Array, first: int, front: int, tile: Array) -> None:
    """``tile[p, i] = x[first + i, front + p]``, with neighbouring threads on adjacent elements."""
    along_depth = abs(x.strides[1]) <= abs(x.strides[0])
    for index in range(cuda.threadIdx.x, SIDE * STEP, THREADS):
        i, p = (index // STEP, index % STEP) if along_depth else (index % SIDE, index // SIDE)
        inside = first + i < x.shape[0] and front + p < x.shape[1]
        tile[p, i] = like(x[first + i, front + p], x) if inside else like(0, x)


@cuda.jit(device=True)
def _clear(square: Array) -> None:
    for i in range(SQUARE):
        for j in range(SQUARE):
            square[i, j] = 0


@formula
def _plus(value: Number, bias: Number) -> Number:
    return value if bias is None else value + bias


@cuda.jit
def tiled_product(a: Array, b_transposed: Array, c: Array, alpha: float, beta: float, bias: Array) -> None:
    real = type(like(0, c))
    a_tile, b_tile = cuda.shared.array((STEP, PADDED), real), cuda.shared.array((STEP, PADDED), real)
    sums, runs = cuda.local.array((SQUARE, SQUARE), real), cuda.local.array((SQUARE, SQUARE), real)
    (batches, m, n), depth = c.shape, a.shape[3]
    down, across = (m + SIDE - 1) // SIDE, (n + SIDE - 1) // SIDE
    row, column = cuda.threadIdx.x // SPACING, cuda.threadIdx.x % SPACING
    for item in range(cuda.blockIdx.x, batches * down * across, cuda.gridDim.x):
        batch, top, left = item // (down * across), item // across % down * SIDE, item % across * SIDE
        _clear(sums)
        for front in range(0, depth, STEP):
            _stage(a[0, batch], top, front, a_tile)
            _stage(b_transposed[0, batch], left, front, b_tile)
            cuda.syncthreads()
            _clear(runs)  # summed apart, which keeps a deep product's error down
            for p in range(min(STEP, depth - front)):
                for i in range(SQUARE):
                    for j in range(SQUARE):
                        runs[i, j] += a_tile[p, row + i * SPACING] * b_tile[p, column + j * SPACING]
            for i in range(SQUARE):
                for j in range(SQUARE):
                    sums[i, j] += runs[i, j]
            cuda.syncthreads()
        for i in range(SQUARE):
            for j in range(SQUARE):
                y, x = top + row + i * SPACING, left + column + j * SPACING
                if y < m and x < n:
                    value = _plus(alpha * sums[i, j], get(bias, x))
                    c[batch, y, x] = value + beta * c[batch, y, x] if beta != like(0, c) else value


def _through_cublas(a: OnGpu, b: OnGpu, c: OnGpu, alpha: float, beta: float, bias: Array) -> bool:
    if bias is None:
        return blas.multiply(a, b, c, alpha, beta)
    if not c.flags.c_contiguous or (beta and c.itemsize == 2):
        return False
    product = widened(c)  # so that half precision is rounded once
    if is_done := blas.multiply(a, b, product, alpha, beta):
        map_elements(_plus, c.shape, (product, bias), (), (c,))
    return is_done


def multiply(a: OnGpu, b: OnGpu, c: OnGpu, alpha: float, beta: float, bias: Array) -> None:
    if c.ndim == 2:
        a, b, c = a[None], b[None], c[None]
    if _through_cublas(a, b, c, alpha, beta, bias):
        return
    batches, m, n = c.shape
    tiles = batches * -(-m // SIDE) * -(-n // SIDE)
    # A repeated leading axis hides whether an operand is contiguous, so one specialisation serves all.
    a, b = (x.broadcast_to((2, *x.shape)) for x in (a, b.transpose((0, 2, 1))))
    launch_blocks(tiled_product, tiles, a, b, c, float(alpha), float(beta), bias, threads=THREADS)
