"""A model of a kernel's memory traffic, from a log of its twin's loads and stores.

Lanes of a warp that execute one instruction for the n-th time form an *access*. Global memory serves it in
32-byte sectors. Shared memory serves it in as many passes as the most words that it needs of one bank.
"""

import contextlib
import itertools
from typing import NamedTuple
from unittest import mock

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from . import machine, standin
from .machine import I64, WARP
from .tensor_cores import STATE

SECTOR, BANKS = 32, 32
MOST_RECORDS = 1 << 23
STACK_REACH = 1 << 16

_log = np.zeros((1 + MOST_RECORDS, 2), np.int64)
"""The first row counts the others. Each has an address, and a tag: block, thread, site and size."""
_sites = itertools.count()
_load, _store = ir.IRBuilder.load, ir.IRBuilder.store


def _is_private(pointer):
    """Whether it leads to the stack, a constant, or the emulator's own state."""
    while isinstance(pointer, ir.GEPInstr | ir.CastInstr):
        pointer = pointer.operands[0]
    return isinstance(pointer, ir.AllocaInstr | ir.GlobalVariable | ir.Constant | ir.Argument)


def _size(typ):
    if isinstance(typ, ir.VectorType):
        return typ.count * _size(typ.element)
    sizes = {ir.FloatType: 4, ir.DoubleType: 8, ir.IntType: getattr(typ, "width", 0) // 8}
    return sizes.get(type(typ), 0)


def _emit_record(b, pointer, typ, is_store):
    if _is_private(pointer) or not (size := _size(typ)):
        return

    def word(address, index=0):
        return b.gep(b.inttoptr(I64(address), I64.as_pointer()), [index if index else I64(0)])

    address, count = b.ptrtoint(pointer, I64), b.add(_load(b, word(_log.ctypes.data)), I64(1))
    near_stack = b.sub(b.ptrtoint(cgutils.alloca_once(b, I64), I64), I64(STACK_REACH))
    is_kept = b.and_(  # otherwise the next record overwrites it
        b.icmp_unsigned(">=", b.sub(address, I64(STATE.ctypes.data)), I64(STATE.nbytes)),
        b.icmp_unsigned(">=", b.sub(address, near_stack), I64(2 * STACK_REACH)),
    )
    _store(b, b.select(is_kept, count, b.sub(count, I64(1))), word(_log.ctypes.data))
    row = b.shl(b.select(b.icmp_signed("<", count, I64(MOST_RECORDS)), count, I64(MOST_RECORDS)), I64(1))
    block, thread = (
        _load(b, word(machine.state.ctypes.data + 8 * k)) for k in (machine.BLOCK, machine.THREAD)
    )
    who = b.shl(b.or_(b.shl(block, I64(10)), thread), I64(32))
    _store(b, address, word(_log.ctypes.data, row))
    _store(b, b.or_(who, I64(next(_sites) << 8 | is_store << 7 | size)), word(_log.ctypes.data + 8, row))


def _logged_load(b, pointer, *args, **keywords):
    value = _load(b, pointer, *args, **keywords)
    _emit_record(b, pointer, value.type, False)
    return value


def _logged_store(b, value, pointer, *args, **keywords):
    _emit_record(b, pointer, value.type, True)
    return _store(b, value, pointer, *args, **keywords)


def logging(is_on):
    """While a twin is compiled."""
    if not is_on:
        return contextlib.nullcontext()
    return mock.patch.multiple(ir.IRBuilder, load=_logged_load, store=_logged_store)


class Traffic(NamedTuple):
    moved: int = 0
    """Bytes in the distinct sectors that are read before they are written, and in those that are written."""
    asked: int = 0
    """Bytes in the sectors of all accesses, which the caches must serve."""
    sectors: int = 0
    least_sectors: int = 0
    """Of all global accesses, and what their bytes would fill."""
    accesses: int = 0
    passes: int = 0
    least_passes: int = 0
    """Likewise for shared memory."""

    def __add__(self, other):
        return Traffic(*map(sum, zip(self, other)))


def _within(addresses, spans):
    found = np.zeros(len(addresses), bool)
    for span in spans:
        found |= (span.start <= addresses) & (addresses < span.stop)
    return found


def _accesses(tags):
    """The number of the access that each record belongs to."""
    order = np.argsort(tags, kind="stable")
    turns = np.empty(len(tags), np.int64)
    turns[order] = np.arange(len(tags)) - np.searchsorted(tags[order], tags[order])
    warps = np.unique(tags & ~((WARP - 1) << 32), return_inverse=True)[1]
    return np.unique(warps << 32 | turns, return_inverse=True)[1]


def _units(addresses, tags, unit):
    """The distinct pairs of an access and a `unit` of memory that it touches."""
    accesses, counts = _accesses(tags), -(-(tags & 127) // unit)
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    units = np.repeat(addresses // unit, counts) + within
    distinct, numbers = np.unique(units, return_inverse=True)
    pairs = np.unique(np.repeat(accesses, counts) << 32 | numbers)
    return pairs >> 32, distinct[pairs & 0xFFFFFFFF]


def measured(run, spans):
    """The `Traffic` of ``run()``, whose global memory lies in these ranges of addresses."""
    _log[0, 0] = 0
    run()
    assert _log[0, 0] < MOST_RECORDS, "the launch is too large to log"
    addresses, tags = _log[1 : 1 + _log[0, 0]].T
    traffic = Traffic()
    if (chosen := _within(addresses, spans)).any():
        own, own_tags = addresses[chosen], tags[chosen]
        is_store, firsts = own_tags >> 7 & 1 == 1, np.unique(own // SECTOR, return_index=True)[1]
        moved = SECTOR * (len(np.unique(own[is_store] // SECTOR)) + int((~is_store[firsts]).sum()))
        accesses, _ = _units(own, own_tags, SECTOR)
        least = -(-np.bincount(_units(own, own_tags, 2)[0]) * 2 // SECTOR)
        traffic += Traffic(moved, SECTOR * len(accesses), len(accesses), int(least.sum()), len(least))
    if (chosen := _within(addresses, standin.shared_memory)).any():
        accesses, words = _units(addresses[chosen], tags[chosen], 4)
        banks = np.bincount(accesses * BANKS + words % BANKS, minlength=(accesses.max() + 1) * BANKS)
        banks = banks.reshape(-1, BANKS)
        traffic += Traffic(
            passes=int(banks.max(1).sum()), least_passes=int((-(-banks.sum(1) // BANKS)).sum())
        )
    return traffic
