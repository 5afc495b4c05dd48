"""The memory through which compiled kernels and the scheduler talk, and code that reaches it."""

import ctypes

import numpy as np
from llvmlite import ir

I64 = ir.IntType(64)
WARP, MAX_THREADS = 32, 1024

# Words of `state`. THREAD and BLOCK are linear indices; EPOCH changes with every block that is run.
THREAD, BLOCK, EPOCH, ABORT, PAUSE, REVERSE, REMAINING = range(7)
BLOCK_DIM, GRID_DIM = 8, 11
# One word per thread: where it waits, for which lanes, what it brings, and what it is given.
SITE, MASK, OFFER, RESULT = (16 + k * MAX_THREADS for k in range(4))

state = np.zeros(RESULT + MAX_THREADS, np.int64)

sites = [None]
"""The name of the collective at each call site that has been compiled."""

Pause = ctypes.CFUNCTYPE(None)


def poison(dtype):
    """The byte that fills fresh memory: NaN for floats, and far out of range for indices."""
    return {"f": 0xFF, "u": 0xFF, "b": 1}.get(dtype.kind, 0x7F)


def _word(builder, word, index):
    pointer = builder.inttoptr(I64(state.ctypes.data + 8 * word), I64.as_pointer())
    return pointer if index is None else builder.gep(pointer, [index])


def load(builder, word, index=None):
    return builder.load(_word(builder, word, index))


def store(builder, value, word, index=None):
    builder.store(value, _word(builder, word, index))


def coordinate(builder, linear, dims, axis):
    """The x, y or z (`axis` 0, 1 or 2) of the linear index in the word `linear`."""
    index = load(builder, linear)
    for inner in range(axis):
        index = builder.udiv(index, load(builder, dims + inner))
    return builder.urem(index, load(builder, dims + axis))


def wait(context, builder, name, mask, offer):
    """Emit a pause at the collective `name`, until the scheduler has filled in RESULT."""
    sites.append(name)
    thread = load(builder, THREAD)
    store(builder, I64(len(sites) - 1), SITE, thread)
    store(builder, builder.and_(mask, I64(2**WARP - 1)), MASK, thread)
    store(builder, offer, OFFER, thread)
    builder.call(builder.inttoptr(load(builder, PAUSE), ir.FunctionType(ir.VoidType(), []).as_pointer()), [])
    store(builder, thread, THREAD)
    with builder.if_then(builder.icmp_signed("!=", load(builder, ABORT), I64(0)), likely=False):
        context.call_conv.return_user_exc(builder, InterruptedError, ())
    return thread
