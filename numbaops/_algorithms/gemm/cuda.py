"""The matrix product on a GPU: cuBLAS for CuPy's arrays, and a shared-memory tiled kernel otherwise."""

from ..._lang import Array, Number, formula, get
from ..._runtime.cuda import cuda, export, launch_blocks, uses_cupy
from ..._runtime.device_array import OnGpu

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
        tile[p, i] = x[first + i, front + p] if inside else x.dtype.type(0)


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
    a_tile, b_tile = cuda.shared.array((STEP, PADDED), c.dtype), cuda.shared.array((STEP, PADDED), c.dtype)
    sums, runs = cuda.local.array((SQUARE, SQUARE), c.dtype), cuda.local.array((SQUARE, SQUARE), c.dtype)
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
                    c[batch, y, x] = value + beta * c[batch, y, x] if beta != c.dtype.type(0) else value


def _through_cublas(a: Array, b: Array, c: Array, alpha: float, beta: float, bias: Array) -> None:
    """Multiply with CuPy. It copies a batch that is not contiguous, but not a transposed matrix."""
    import cupy

    left, right, target = (export(x) for x in (a, b, c))
    direct = beta == 0 and c.flags.c_contiguous
    with target.device:
        product = cupy.matmul(left, right, out=target if direct else None)
        if alpha != 1:
            product *= alpha
        if bias is not None:
            product += export(bias)
        if beta != 0:
            target *= beta
            target += product
        elif not direct:
            target[...] = product


def multiply(a: OnGpu, b: OnGpu, c: OnGpu, alpha: float, beta: float, bias: Array) -> None:
    if c.size and a.size and all(uses_cupy(x) for x in (a, b, c, bias) if x is not None):
        return _through_cublas(a, b, c, alpha, beta, bias)
    if c.ndim == 2:
        a, b, c = a[None], b[None], c[None]
    batches, m, n = c.shape
    tiles = batches * -(-m // SIDE) * -(-n // SIDE)
    # A repeated leading axis hides whether an operand is contiguous, so one specialisation serves all.
    a, b = (x.broadcast_to((2, *x.shape)) for x in (a, b.transpose((0, 2, 1))))
    launch_blocks(tiled_product, tiles, a, b, c, float(alpha), float(beta), bias, threads=THREADS)
