"""Models of ``mma.sync`` and ``cp.async``, as device functions in place of the package's primitives.

The fragments follow the tables of the PTX manual, element by element.
"""

import numpy as np
from numba import types

from numbaops._compiler.halves import BFLOAT16, FLOAT16
from numbaops._compiler.system import address_of, array_at
from numbaops._lang import formula
from numbaops._runtime.cuda import FORMATS, cuda, finish_copies, load_runs, start_copy, store_runs

from .machine import MAX_THREADS, WARP

MOST_COPIES = 32
STATE = np.zeros(MAX_THREADS * (1 + 2 * MOST_COPIES + 3), np.int64)
_PENDING = STATE[3 * MAX_THREADS :].reshape(MAX_THREADS, -1)
"""For each thread: how many copies it has started, and the two addresses of each."""
PENDING, OFFERED = _PENDING.ctypes.data, STATE.ctypes.data
"""At the second, each thread offers six words to its warp."""


def _product(depth, element):
    """``element(word, index)`` decodes one of the numbers in a register."""
    per_word = depth // 8

    @cuda.jit(device=True)
    def entry(offered, c, row, column):
        for k in range(depth):
            half, within = divmod(k, depth // 2)
            member, index = divmod(within, per_word)
            a = offered[(row % 8 * 4 + member) * 6 + 2 * half + row // 8]
            b = offered[(column * 4 + member) * 6 + 4 + half]
            c += element(a, index) * element(b, index)
        return c

    @cuda.jit(device=True)
    def multiply_add(a, b, c):
        lane = cuda.laneid
        offered = array_at(OFFERED + (cuda.threadIdx.x - lane) * 24, WARP * 6, np.uint32)
        for k, word in enumerate(a + b):
            offered[lane * 6 + k] = word
        cuda.syncwarp()
        row, column = lane // 4, lane % 4 * 2
        upper = entry(offered, c[0], row, column), entry(offered, c[1], row, column + 1)
        lower = entry(offered, c[2], row + 8, column), entry(offered, c[3], row + 8, column + 1)
        cuda.syncwarp()
        return upper + lower

    return multiply_add


def _half(kind):
    return formula(lambda word, index: kind.widen((word >> 16 * index).astype(types.uint16)))


@formula
def _tf32(word, index):
    return (word >> 13 << 13).view(types.float32)


@cuda.jit(device=True)
def _start_copy(tile, i, source, j, is_inside):
    """Until it is finished, the target holds NaN."""
    pending = array_at(PENDING + cuda.threadIdx.x * (8 + 16 * MOST_COPIES), 1 + 2 * MOST_COPIES, np.int64)
    target, origin = address_of(tile) + 4 * i, address_of(source) + 4 * j
    if target % 16 or origin % 16 or min(i, j) < 0 or i + 4 > tile.size or j + 4 > source.size:
        raise IndexError("a copy is misaligned or out of bounds")
    store_runs((array_at(target, 4, np.uint32),), 0, 4, ((0x7FFF7FFF, 0x7FFF7FFF, 0x7FFF7FFF, 0x7FFF7FFF),))
    pending[1 + 2 * pending[0]], pending[2 + 2 * pending[0]] = target, origin * is_inside
    pending[0] += 1


@cuda.jit(device=True)
def _finish_copies():
    pending = array_at(PENDING + cuda.threadIdx.x * (8 + 16 * MOST_COPIES), 1 + 2 * MOST_COPIES, np.int64)
    for copy in range(pending[0]):
        target, origin = array_at(pending[1 + 2 * copy], 4, np.uint32), pending[2 + 2 * copy]
        if origin:
            store_runs((target,), 0, 4, load_runs((array_at(origin, 4, np.uint32),), 0, 4, 4))
        else:
            store_runs((target,), 0, 4, ((0, 0, 0, 0),))
    pending[0] = 0


def check_none_pending():
    is_clear = not _PENDING[:, 0].any()
    _PENDING[:, 0] = 0
    return is_clear


MODELS = {
    FORMATS["float16"].multiply_add: _product(16, _half(FLOAT16)),
    FORMATS["bfloat16"].multiply_add: _product(16, _half(BFLOAT16)),
    FORMATS["float32"].multiply_add: _product(8, _tf32),
    start_copy: _start_copy,
    finish_copies: _finish_copies,
}
