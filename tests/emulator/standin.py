"""A stand-in for `numba.cuda` that compiles for the CPU, with the same result types."""

import math

import numpy as np
from llvmlite import ir
from numba.core import cgutils, errors, types
from numba.core.imputils import lower_constant, lower_getattr_generic
from numba.core.typing import templates
from numba.extending import models, register_model, typeof_impl
from numba.np import arrayobj, numpy_support

from numbaops._compiler.extend import compiles, primitive
from numbaops._compiler.static import nothing, type_of, value_of

from . import machine
from .machine import BLOCK, BLOCK_DIM, GRID_DIM, I64, RESULT, THREAD, WARP, coordinate, load, store

I8, I32 = ir.IntType(8), ir.IntType(32)

COLLECTIVES = set()
"""The names of the functions that make a thread wait for others."""

shared_memory = {}
"""By the range of its addresses, which starts in the first bank."""

_functions, _registers = {}, {}


class Namespace(types.Dummy):
    """`cuda`, or a part of it such as `cuda.atomic`. It is its own Numba type."""


cuda = Namespace("cuda")
typeof_impl.register(Namespace)(lambda value, context: value)
register_model(Namespace)(models.OpaqueModel)
lower_constant(Namespace)(lambda context, *_: context.get_dummy_value())


@templates.infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = Namespace

    def generic_resolve(self, namespace, attribute):
        path = f"{namespace.name}.{attribute}"
        if path in _registers:
            return types.int32
        if path in _functions:
            return type_of(_functions[path])
        if any(known.startswith(f"{path}.") for known in _registers | _functions):
            return Namespace(path)
        raise errors.TypingError(f"the emulator has no {path}")


@lower_getattr_generic(Namespace)
def _get_attribute(context, builder, namespace, value, attribute):
    read = _registers.get(f"{namespace.name}.{attribute}")
    return builder.trunc(read(builder), I32) if read else context.get_dummy_value()


def _define(name):
    def register(resolve):
        _functions[f"cuda.{name}"] = primitive(resolve)

    return register


def _integer(context, builder, value, typ):
    return context.cast(builder, value, typ, types.int64)


# Indices

for _axis, _letter in enumerate("xyz"):
    _registers[f"cuda.threadIdx.{_letter}"] = lambda b, axis=_axis: coordinate(b, THREAD, BLOCK_DIM, axis)
    _registers[f"cuda.blockIdx.{_letter}"] = lambda b, axis=_axis: coordinate(b, BLOCK, GRID_DIM, axis)
    _registers[f"cuda.blockDim.{_letter}"] = lambda b, axis=_axis: load(b, BLOCK_DIM + axis)
    _registers[f"cuda.gridDim.{_letter}"] = lambda b, axis=_axis: load(b, GRID_DIM + axis)
_registers["cuda.laneid"] = lambda b: b.and_(load(b, THREAD), I64(WARP - 1))
_registers["cuda.warpsize"] = lambda b: I64(WARP)


def _per_axis(name, compute):
    @_define(name)
    def resolve(ndim):
        if not isinstance(ndim, types.IntegerLiteral):
            return None
        n = ndim.literal_value
        if n == 1:
            return types.int64, lambda c, b, _: compute(b, 0)
        result = types.UniTuple(types.int64, n)
        return result, lambda c, b, _: c.make_tuple(b, result, [compute(b, axis) for axis in range(n)])


def _position(b, axis):
    start = b.mul(coordinate(b, BLOCK, GRID_DIM, axis), load(b, BLOCK_DIM + axis))
    return b.add(start, coordinate(b, THREAD, BLOCK_DIM, axis))


_per_axis("grid", _position)
_per_axis("gridsize", lambda b, axis: b.mul(load(b, GRID_DIM + axis), load(b, BLOCK_DIM + axis)))


@primitive
def next_thread():
    """Move to the next thread of a grid that needs no greenlets. False when none is left."""

    def volume(b, dims):
        return b.mul(b.mul(load(b, dims), load(b, dims + 1)), load(b, dims + 2))

    def emit(context, b, values):
        left = b.sub(load(b, machine.REMAINING), I64(1))
        store(b, left, machine.REMAINING)
        threads = volume(b, BLOCK_DIM)
        ascending = b.sub(b.sub(b.mul(threads, volume(b, GRID_DIM)), I64(1)), left)
        index = b.select(b.trunc(load(b, machine.REVERSE), ir.IntType(1)), left, ascending)
        block = b.udiv(index, threads)
        is_new = b.zext(b.icmp_signed("!=", block, load(b, BLOCK)), I64)
        store(b, b.add(load(b, machine.EPOCH), is_new), machine.EPOCH)
        store(b, block, BLOCK)
        store(b, b.urem(index, threads), THREAD)
        return b.icmp_signed(">=", left, I64(0))

    return types.boolean, emit


# Barriers, votes and shuffles


def _meeting(name, result):
    """A collective that takes a mask if it is a warp's, then a predicate if it has a result."""
    COLLECTIVES.add(name)

    @_define(name)
    def resolve(*argument_types):
        def emit(context, b, values):
            mask, vote = I64(-1), I64(0)
            if values and "syncthreads" not in name:
                mask = _integer(context, b, values[0], argument_types[0])
            if result != types.none:
                vote = b.zext(context.cast(b, values[-1], argument_types[-1], types.boolean), I64)
            thread = machine.wait(context, b, name, mask, vote)
            if result != types.none:
                return context.cast(b, load(b, RESULT, thread), types.int64, result)

        return result, emit


_meeting("syncthreads", types.none)
_meeting("syncwarp", types.none)
_meeting("syncthreads_count", types.int32)
_meeting("syncthreads_and", types.int32)
_meeting("syncthreads_or", types.int32)
_meeting("ballot_sync", types.int32)
_meeting("any_sync", types.boolean)
_meeting("all_sync", types.boolean)


def _shuffle(name, source_of):
    COLLECTIVES.add(name)

    @_define(name)
    def resolve(mask, value, operand):
        value = types.unliteral(value)
        if value not in (types.int32, types.int64, types.float32, types.float64):
            return None

        def emit(context, b, values):
            word = ir.IntType(value.bitwidth)
            offer = b.zext(b.bitcast(values[1], word), I64)
            thread = machine.wait(context, b, name, _integer(context, b, values[0], mask), offer)
            lane = b.and_(thread, I64(WARP - 1))
            source = source_of(b, lane, b.and_(_integer(context, b, values[2], operand), I64(WARP - 1)))
            source = b.select(b.icmp_unsigned("<", source, I64(WARP)), source, lane)
            received = load(b, RESULT, b.add(b.sub(thread, lane), source))
            return b.bitcast(b.trunc(received, word), values[1].type)

        return value, emit


_shuffle("shfl_sync", lambda b, lane, source: source)
_shuffle("shfl_xor_sync", ir.IRBuilder.xor)
_shuffle("shfl_down_sync", ir.IRBuilder.add)
_shuffle("shfl_up_sync", ir.IRBuilder.sub)

for _name in "threadfence", "threadfence_block":
    _define(_name)(lambda: (types.none, nothing))


# Bits


@_define("popc")
def _popc(x):
    return types.unliteral(x), lambda context, b, values: b.ctpop(values[0])


@_define("clz")
def _clz(x):
    return types.unliteral(x), lambda context, b, values: b.ctlz(values[0], cgutils.false_bit)


@_define("ffs")
def _ffs(x):
    def emit(context, b, values):
        (bits,) = values
        place = b.add(b.cttz(bits, cgutils.false_bit), bits.type(1))
        return b.trunc(b.select(cgutils.is_null(b, bits), bits, place), I32)

    return types.uint32, emit


# Memory


def _array(name, allocate):
    def array(shape, dtype, alignment=None):
        raise TypeError(f"cuda.{name} can only be called from a kernel")

    _functions[f"cuda.{name}"] = array

    @compiles(array, literals=True)
    def resolve(shape, dtype, alignment):
        try:
            shape = np.atleast_1d(value_of(shape)).tolist()
        except LookupError:
            return None
        result = types.Array(dtype.dtype, len(shape), "C")
        dtype = numpy_support.as_dtype(result.dtype)

        def emit(context, b, values):
            data = allocate(b, math.prod(shape) * dtype.itemsize, machine.poison(dtype))
            strides = [math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]
            view = context.make_array(result)(context, b)
            data = b.bitcast(data, view.data.type)
            arrayobj.populate_array(
                view, data, [*map(I64, shape)], [*map(I64, strides)], dtype.itemsize, None
            )
            return view._getvalue()

        return result, emit


def _shared(b, nbytes, poison):
    """Memory for this call site, which the first thread of each block to come here poisons."""
    memory = np.zeros(nbytes + 256, np.uint8)
    start = memory.ctypes.data + 128 - memory.ctypes.data % 128
    shared_memory[range(start, start + nbytes)] = memory
    epoch, data = b.inttoptr(I64(start - 8), I64.as_pointer()), b.inttoptr(I64(start), I8.as_pointer())
    with b.if_then(b.icmp_signed("!=", b.load(epoch), load(b, machine.EPOCH))):
        b.store(load(b, machine.EPOCH), epoch)
        cgutils.memset(b, data, I64(nbytes), I8(poison))
    return data


def _local(b, nbytes, poison):
    data = b.bitcast(cgutils.alloca_once(b, I64, size=1 + nbytes // 8), I8.as_pointer())
    cgutils.memset(b, data, I64(nbytes), I8(poison))
    return data


_array("shared.array", _shared)
_array("local.array", _local)


def _atomic(name, update):
    """``update(builder, compare, old, *operands)`` gives the new value. Threads never run at once."""

    @_define(f"atomic.{name}")
    def resolve(array, index, *operand_types):
        if not isinstance(array.dtype, types.Integer):
            raise errors.TypingError("floating-point atomics make results depend on the order of threads")

        def emit(context, b, values):
            is_tuple = isinstance(index, types.BaseTuple)
            parts = zip(cgutils.unpack_tuple(b, values[1]), index) if is_tuple else [(values[1], index)]
            indices = [_integer(context, b, *part) for part in parts]
            view = context.make_array(array)(context, b, values[0])
            pointer = cgutils.get_item_pointer(context, b, array, view, indices, True, boundscheck=True)
            operands = [context.cast(b, *pair, array.dtype) for pair in zip(values[2:], operand_types)]
            old = b.load(pointer)
            b.store(
                update(b, b.icmp_signed if array.dtype.signed else b.icmp_unsigned, old, *operands), pointer
            )
            return old

        return array.dtype, emit


for _name in "add", "sub", "and_", "or_", "xor":
    _atomic(_name, lambda b, compare, old, x, name=_name: getattr(b, name)(old, x))
_atomic("min", lambda b, compare, old, x: b.select(compare("<", x, old), x, old))
_atomic("max", lambda b, compare, old, x: b.select(compare(">", x, old), x, old))
_atomic("exch", lambda b, compare, old, x: x)
_atomic("cas", lambda b, compare, old, expected, x: b.select(compare("==", old, expected), x, old))
