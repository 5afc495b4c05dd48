"""Raw memory, atomics and C calls, for kernels and the thread pool."""

import ctypes
from typing import Any

from llvmlite import ir
from numba import types

from .extend import Resolved, compiles, primitive
from .halves import Half, is_half
from .host import IS_ARM, IS_X86
from .native import call_task, propagate
from .numba_compat import cgutils
from .python_entry import OBJECT, WORD, external
from .signatures import borrowed_array
from .static import value_of
from .value import I32, call

CACHE_LINE = 64


@primitive
def view_as(array: Any, shape: Any) -> Resolved:
    """The first elements of the C-contiguous `array` in the tuple `shape`: a reshape at no cost."""
    typ = types.Array(array.dtype, len(shape), "C")

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        source = context.make_array(array)(context, builder, values[0])
        sizes = [
            context.cast(builder, *i, types.intp)
            for i in zip(cgutils.unpack_tuple(builder, values[1]), shape)
        ]
        view = borrowed_array(context, builder, typ, source.data, sizes)
        if context.enable_boundscheck:
            size = context.make_array(typ)(context, builder, view).nitems
            cgutils.do_boundscheck(context, builder, size, builder.add(source.nitems, WORD(1)))
        return view

    return (typ, emit) if array.is_c_contig else None


def in_half_precision(array: Any) -> bool:
    """Whether `array` holds float16 or bfloat16. In compiled code this is a constant."""
    return is_half(array.dtype)


@compiles(in_half_precision)
def _in_half_precision(array: Any) -> Resolved:
    return types.boolean, lambda c, *_: c.get_constant(types.boolean, isinstance(array.dtype, Half))


@primitive
def address_of(array: Any) -> Resolved:
    """The address of an array's first element."""
    return types.intp, lambda c, b, values: b.ptrtoint(c.make_array(array)(c, b, values[0]).data, WORD)


@primitive
def array_at(address: Any, size: Any, like: Any) -> Resolved:
    """The 1-D array of `size` elements at `address`, with the dtype of `like`."""
    typ = types.Array(like.dtype, 1, "C")
    return typ, lambda c, b, values: borrowed_array(c, b, typ, b.inttoptr(values[0], OBJECT), [values[1]])


@primitive
def strided_at(address: Any, shape: Any, strides: Any, like: Any) -> Resolved:
    """The array at `address` with these tuples of lengths and byte strides, and the dtype of `like`."""
    typ = types.Array(like.dtype, len(shape), "A")

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        lengths, steps = (cgutils.unpack_tuple(builder, value) for value in values[1:3])
        return borrowed_array(context, builder, typ, builder.inttoptr(values[0], OBJECT), lengths, steps)

    return typ, emit


def keep_rolled(back_edge: Any) -> None:
    """Forbid LLVM to unroll the loop that this branch closes, where that would only cost compile time."""
    module = back_edge.module
    loop = ir.MDValue(module, [], str(len(module.metadata)))
    loop.operands = loop, module.add_metadata(["llvm.loop.unroll.disable"])  # a loop's node names itself
    back_edge.set_metadata("llvm.loop", loop)


def emit_prefetch(builder: Any, pointer: Any, locality: int = 2) -> None:
    """LLVM's `locality` is 2 for the second-level cache, and 0 for data that is read once."""
    read, data = I32(0), I32(1)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, read, I32(locality), data])


@primitive
def prefetch(address: Any) -> Resolved:
    """Start loading the line at `address`, which need not be valid, into the second-level cache."""
    return types.none, lambda context, builder, values: emit_prefetch(
        builder, builder.inttoptr(values[0], OBJECT)
    )


@primitive
def symbol_address(name: Any) -> Resolved:
    """The address that was registered with LLVM under the literal `name`."""
    return types.intp, lambda context, builder, _: builder.ptrtoint(external(builder, value_of(name)), WORD)


@primitive
def call_c(name: Any, *words: Any) -> Resolved:
    """Call the C function with the literal `name`, whose arguments and result are ints or pointers.

    Of a result that is narrower than a pointer, only the low bits are defined.
    """
    return types.intp, lambda context, builder, values: call(builder, value_of(name), WORD, values[1:])


@primitive
def thread_id() -> Resolved:
    """This thread's `threading.get_ident`. It needs no GIL."""
    unsigned_long = ir.IntType(8 * ctypes.sizeof(ctypes.c_ulong))  # 32 bits on Windows
    return types.intp, lambda c, b, _: b.zext(call(b, "PyThread_get_thread_ident", unsigned_long, []), WORD)


@primitive
def task_address(function: Any) -> Resolved:
    """The address of a `Compiled` function of one int. A new thread can start there."""
    return types.intp, lambda c, b, _: b.ptrtoint(value_of(function).emit_task(c, b, (types.int64,)), WORD)


@primitive
def run_task(task: Any, packed: Any, lo: Any, hi: Any) -> Resolved:
    """Call the task at an address. Gives its error, or 0."""
    return types.intp, lambda context, builder, values: call_task(builder, *values)


@primitive
def raise_task_error(error: Any) -> Resolved:
    """Raise what `run_task` gave, unless it is 0."""
    return types.none, lambda context, builder, values: propagate(context, builder, values[0])


@primitive
def address_of_copy(value: Any) -> Resolved:
    """The address of a copy of `value`, which lasts until the calling function returns."""
    return types.intp, lambda c, b, values: b.ptrtoint(cgutils.alloca_once_value(b, values[0]), WORD)


@primitive
def keep_alive(*arrays: Any) -> Resolved:
    """Use `arrays`, so that Numba does not free them while only their addresses are in use."""
    return types.none, lambda *_: None


@primitive
def spin_hint() -> Resolved:
    """Tell the core that this is a wait loop."""

    def emit(context: Any, builder: Any, values: list[Any]) -> None:
        if IS_X86:
            call(builder, "llvm.x86.sse2.pause", ir.VoidType(), [])
        elif IS_ARM:  # most cores ignore `yield`, but this barrier waits about as long as x86's `pause`
            call(builder, "llvm.aarch64.isb", ir.VoidType(), [I32(15)])

    return types.none, emit


def _atomic(operation: Any) -> Any:
    """A sequentially consistent operation on ``words[index]``, which gives the earlier value."""

    def atomic(words: Any, index: Any, *operands: Any) -> Resolved:
        def emit(context: Any, builder: Any, values: list[Any]) -> Any:
            data = context.make_array(words)(context, builder, values[0]).data
            return operation(builder, builder.gep(data, [values[1]]), *values[2:])

        return types.int64, emit

    return primitive(atomic)


atomic_load = _atomic(lambda builder, word: builder.load_atomic(word, "seq_cst", 8))
atomic_swap = _atomic(lambda builder, word, new: builder.atomic_rmw("xchg", word, new, "seq_cst"))
atomic_add = _atomic(lambda builder, word, step: builder.atomic_rmw("add", word, step, "seq_cst"))
atomic_swap_if = _atomic(lambda b, word, old, new: b.extract_value(b.cmpxchg(word, old, new, "seq_cst"), 0))
