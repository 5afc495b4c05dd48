"""Temporary arrays for kernels, in blocks that are reused from call to call.

The C allocator gives a large block back to the system when it is freed, so a kernel that took its
scratch from there would pay a page fault for every page on every call. Instead, idle blocks wait in
a table, by thread and by size. A thread owns a block once it has swapped it out of the table, so two
threads that share a row of the table lose only the benefit of their cores' caches.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types

from .extend import Resolved, primitive
from .halves import working
from .host import PAGE, RETAINED_BYTES
from .inline import inline
from .native import compiled
from .numba_compat import cgutils
from .python_entry import OBJECT, WORD
from .signatures import Array, borrowed_array
from .system import (
    CACHE_LINE,
    array_at,
    atomic_add,
    atomic_load,
    atomic_swap,
    atomic_swap_if,
    call_c,
    symbol_address,
    thread_id,
)

_SMALL_BYTES = 1 << 13  # the C allocator reuses blocks up to this size by itself
_CLASSES = 13  # blocks hold 2, 4, 8, ... times `_SMALL_BYTES`, up to 64 MiB
_WAYS = 4  # idle blocks of one class in a row
_ROWS = 251  # a prime, since thread ids are often multiples of a large power of two
_ROW_WORDS = 64
_LIMIT, _HELD, _MADE = range(3)  # after the rows: the limit in bytes, the bytes held, the blocks made
_ALLOCATION, _CAPACITY = range(2)  # the header in front of a block; the capacity is 0 if it is never kept

_table = np.zeros((_ROWS + 1, _ROW_WORDS), np.int64)
_table[_ROWS, _LIMIT] = RETAINED_BYTES // 2
binding.add_symbol("numbaops.scratch", _table.ctypes.data)


@inline
def _row(index: int) -> Array:
    return array_at(symbol_address("numbaops.scratch") + 8 * _ROW_WORDS * index, _ROW_WORDS, np.int64)


@inline
def _header(block: int) -> Array:
    return array_at(block - 16, 2, np.int64)


@inline
def _size_class(size: int) -> int:
    size_class = 0
    while 2 * _SMALL_BYTES << size_class < size:
        size_class += 1
    return size_class


@inline
def _allocate(size: int, offset: int, capacity: int) -> int:
    """A new block that starts `offset` bytes after a cache line, or 0."""
    allocation = call_c("numbaops.malloc", size + offset + 2 * CACHE_LINE)
    if not allocation:
        return 0
    block = (allocation + 2 * CACHE_LINE & -CACHE_LINE) + offset
    _header(block)[_ALLOCATION], _header(block)[_CAPACITY] = allocation, capacity
    return block


@inline
def _free(block: int) -> None:
    if _header(block)[_CAPACITY]:
        atomic_add(_row(_ROWS), _HELD, -_header(block)[_CAPACITY])
    call_c("numbaops.free", _header(block)[_ALLOCATION])


@inline
def _clear(row: Array) -> None:
    """Free the idle blocks of a row."""
    for slot in range(_CLASSES * _WAYS):
        block = atomic_swap(row, slot, 0)
        if block:
            _free(block)


@compiled
def _take(size: int) -> int:
    """The address of `size` bytes that start on a cache line, or 0 if there is no memory."""
    if not _SMALL_BYTES < size <= _SMALL_BYTES << _CLASSES:
        return _allocate(size, 0, 0)
    row, totals, size_class = _row(thread_id() % _ROWS), _row(_ROWS), _size_class(size)
    for slot in range(size_class * _WAYS, (size_class + 1) * _WAYS):
        block = atomic_swap(row, slot, 0)
        if block:
            return block
    capacity = 2 * _SMALL_BYTES << size_class
    if atomic_load(totals, _HELD) + capacity > totals[_LIMIT]:
        _clear(row)  # make room for the sizes that are wanted now
    # Large allocations all start at one place in a page, and would then compete for the same cache sets.
    block = _allocate(capacity, atomic_add(totals, _MADE, 1) * 11 * CACHE_LINE % PAGE, capacity)
    if block:
        atomic_add(totals, _HELD, capacity)
    return block


@compiled
def _give_back(block: int) -> None:
    """Keep or free a block from `_take`."""
    capacity, totals = _header(block)[_CAPACITY], _row(_ROWS)
    if capacity and atomic_load(totals, _HELD) <= totals[_LIMIT]:
        row, first = _row(thread_id() % _ROWS), _size_class(capacity) * _WAYS
        for slot in range(first, first + _WAYS):
            if not atomic_swap_if(row, slot, 0, block):
                return
    _free(block)


@compiled
def _clear_all() -> None:
    for index in range(_ROWS):
        _clear(_row(index))


def held_bytes() -> int:
    """The size of the reusable blocks, idle or in use."""
    return int(_table[_ROWS, _HELD])


def release_scratch() -> None:
    """Free the idle blocks."""
    if held_bytes():
        _clear_all()


def _as_c_function(context: Any, module: Any, function: Any, signature: Any) -> Any:
    """`_take` or `_give_back` as a function of `module` with the `signature` of ``malloc`` or ``free``."""
    name = f"numbaops.scratch{function.__name__}"
    if name in module.globals:
        return module.globals[name]
    wrapper = ir.Function(module, signature, name)
    wrapper.linkage = "linkonce_odr"
    wrapper.attributes.add("noinline")
    builder = ir.IRBuilder(wrapper.append_basic_block())
    if signature.return_type == OBJECT:
        wrapper.return_value.add_attribute("noalias")  # LLVM then knows that no other array overlaps it
        address = function.emit_call(context, builder, (types.int64,), wrapper.args)[1]
        builder.ret(builder.inttoptr(address, OBJECT))
    else:
        function.emit_call(context, builder, (types.int64,), [builder.ptrtoint(wrapper.args[0], WORD)])
        builder.ret_void()
    return wrapper


@primitive
def scratch(shape: Any, like: Any) -> Resolved:
    """An uninitialised, aligned array that lasts until the calling function returns.

    `like` is an array or a NumPy scalar type, and gives the dtype: float32 for half precision.
    """
    lengths = list(shape) if isinstance(shape, types.BaseTuple) else [shape]
    typ = types.Array(working(like.dtype), len(lengths), "C")

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        take = _as_c_function(context, builder.module, _take, ir.FunctionType(OBJECT, [WORD]))
        give = _as_c_function(context, builder.module, _give_back, ir.FunctionType(ir.VoidType(), [OBJECT]))
        given = cgutils.unpack_tuple(builder, values[0]) if isinstance(shape, types.BaseTuple) else values[:1]
        sizes = [context.cast(builder, *item, types.intp) for item in zip(given, lengths)]
        size = WORD(context.get_abi_sizeof(context.get_data_type(typ.dtype)))
        for length in sizes:
            size = builder.mul(size, length)
        slot = cgutils.alloca_once(builder, OBJECT)
        with builder.goto_entry_block():
            builder.store(OBJECT(None), slot)

        def release(builder: Any) -> None:
            memory = builder.load(slot)
            with builder.if_then(cgutils.is_not_null(builder, memory)):
                builder.call(give, [memory])

        vars(builder.function).setdefault("cleanups", []).append(release)
        release(builder)  # from a loop's previous iteration
        memory = builder.call(take, [size])
        builder.store(memory, slot)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, memory)):
            context.call_conv.return_user_exc(builder, MemoryError, ("no memory for a kernel's scratch",))
        return borrowed_array(context, builder, typ, memory, sizes)

    return typ, emit
