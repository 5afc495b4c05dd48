"""Computing in IEEE 754's default mode, whatever mode the calling thread is in.

Each thread has a control register (MXCSR on x86, FPCR on Arm) that sets the rounding, traps, and
whether subnormal numbers are flushed to zero. XLA's threads flush, and so does a thread after
``torch.set_flush_denormal(True)``. Every way into compiled code switches to the default mode and
back. Reading the register takes a few nanoseconds, and it is written only if it differs.
"""

import ctypes
import functools
import struct
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir

from . import cache
from .host import IS_ARM, IS_X86
from .numba_compat import cgutils, global_compiler_lock, target_machine
from .value import I32, call

_WORD = cgutils.intp_t
_DEFAULT = 0x1F80 if IS_X86 else 0
_STATUS_BITS = 0x3F if IS_X86 else 0  # MXCSR also records which exceptions have occurred

SUBNORMAL: float = struct.unpack("<d", struct.pack("<q", 1))[0]  # a literal could itself be flushed

IS_UNUSUAL = "1.0 + SUBNORMAL != 1.0 - SUBNORMAL or not SUBNORMAL + SUBNORMAL"
"""`is_unusual` as source, for generated code that cannot afford a call."""


def is_unusual() -> bool:
    """Whether this thread rounds in a fixed direction, or flushes subnormal numbers."""
    return 1.0 + SUBNORMAL != 1.0 - SUBNORMAL or not SUBNORMAL + SUBNORMAL


def _emit_read(builder: Any) -> Any:
    if IS_X86:
        slot = cgutils.alloca_once(builder, I32)
        call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), [slot])
        return builder.zext(builder.load(slot), _WORD)
    return call(builder, "llvm.aarch64.get.fpcr", _WORD, []) if IS_ARM else _WORD(_DEFAULT)


def _emit_write(builder: Any, mode: Any) -> None:
    if IS_X86:
        slot = cgutils.alloca_once_value(builder, builder.trunc(mode, I32))
        call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), [slot])
    elif IS_ARM:
        call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), [mode])


def emit_in_default_mode(builder: Any, run: Callable[[], Any]) -> Any:
    """Emit `run` in the default mode, and give its result.

    LLVM moves arithmetic across a change of mode, so `run` must do all of it in calls that are not inlined.
    """
    mode = _emit_read(builder)
    unusual = builder.icmp_unsigned("!=", builder.and_(mode, _WORD(~_STATUS_BITS)), _WORD(_DEFAULT))
    with cgutils.if_unlikely(builder, unusual):
        _emit_write(builder, _WORD(_DEFAULT))
    outcome = run()
    with cgutils.if_unlikely(builder, unusual):
        _emit_write(builder, mode)
    return outcome


@functools.cache
@global_compiler_lock
def _swap_function() -> Callable[[int], int]:
    """``old_mode = swap(new_mode)``. It is written in LLVM, since Numba's compiler must run after it."""
    symbol = f"numbaops_swap_float_mode_{cache.source_digest(cache.PACKAGE / '_compiler')}"
    if not cache.load(symbol):
        module = ir.Module()
        module.triple = target_machine().triple
        function = ir.Function(module, ir.FunctionType(_WORD, [_WORD]), symbol)
        builder = ir.IRBuilder(function.append_basic_block())
        old = _emit_read(builder)
        _emit_write(builder, function.args[0])
        builder.ret(old)
        cache.store(symbol, target_machine().emit_object(binding.parse_assembly(str(module))), ())
    return ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(cache.address(symbol))


def in_default_mode(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """Call a Python function with this thread in the default mode."""
    if not is_unusual():
        return function(*args, **keywords)
    if not (IS_X86 or IS_ARM):
        raise FloatingPointError("on this processor, numbaops needs the default floating-point mode")
    swap = _swap_function()
    mode = swap(_DEFAULT)
    try:
        return function(*args, **keywords)
    finally:
        swap(mode)
