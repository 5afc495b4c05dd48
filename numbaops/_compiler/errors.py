"""Rejecting bad input with the same error from Python and from compiled code."""

import ctypes
import sys
import threading
import warnings
from typing import Any, NoReturn

import numpy as np
from llvmlite import binding, ir
from numba import types

from .extend import Resolved, compiles
from .host import LIBC
from .inline import inline
from .native import compiled
from .numba_compat import cgutils
from .python_entry import OBJECT, WORD
from .static import value_of
from .system import array_at, call_c, symbol_address
from .value import I32


class Rejected(Exception):
    """Bad input on its way up to the public function, which adds its name and raises `error`."""

    def __init__(self, error: type[Exception], message: str) -> None:
        self.error, self.message = error, message

    def named(self, op: str) -> Exception:
        return self.error(f"{op}: {self.message}")


def fail(error: type[Exception], template: str, *values: Any) -> NoReturn:
    """Reject the input. Each ``{}`` in the literal `template` takes a number, shape, string or dtype."""
    raise Rejected(error, template.format(*values))


def fail_in(op: str, error: type[Exception], template: str, *values: Any) -> NoReturn:
    """`fail`, for code that no public function is around. `op` is a literal."""
    raise Rejected(error, template.format(*values)).named(op)


# Numba takes about 0.1 s to compile each ``raise`` with run-time values, and an op has many. So compiled
# code prints its message into a buffer of its thread's own, and raises a constant that reads it there.
# A buffer holds the op's name and then the message. It is freed when the error reaches Python.
_NAME_BYTES, _BUFFER_BYTES = 64, 512


def _python_api(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_get_buffer = _python_api("PyThread_tss_get", ctypes.c_void_p, ctypes.c_void_p)
_set_buffer = _python_api("PyThread_tss_set", ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_key = _python_api("PyThread_tss_alloc", ctypes.c_void_p)()
if not _key or _python_api("PyThread_tss_create", ctypes.c_int, ctypes.c_void_p)(_key):
    raise ImportError("numbaops cannot reserve thread-local storage")
_unread = ctypes.create_string_buffer(_BUFFER_BYTES)  # takes the message if there is no memory for a buffer
binding.add_symbol("numbaops.message_key", _key)
binding.add_symbol("numbaops.unread_message", ctypes.addressof(_unread))


@inline
def detach_message() -> int:
    """Take this thread's buffer from it, so that another thread can `attach_message`. 0 if it has none."""
    buffer = call_c("PyThread_tss_get", symbol_address("numbaops.message_key"))
    call_c("PyThread_tss_set", symbol_address("numbaops.message_key"), 0)
    return buffer


@inline
def attach_message(buffer: int) -> None:
    """Make `buffer` this thread's, in place of any that it has."""
    call_c("numbaops.free", detach_message())
    call_c("PyThread_tss_set", symbol_address("numbaops.message_key"), buffer)


@compiled
def _message_buffer() -> int:
    """The address of this thread's buffer, which is allocated if need be."""
    buffer = detach_message() or call_c("numbaops.malloc", _BUFFER_BYTES)
    attach_message(buffer)
    return buffer or symbol_address("numbaops.unread_message")


@inline
def name_error(name: int) -> None:
    """Put the C string at the address `name` in front of this thread's message, as the op's name."""
    buffer = array_at(_message_buffer(), _NAME_BYTES, np.uint8)
    text, buffer[-1] = array_at(name, _NAME_BYTES, np.uint8), 0
    for i in range(_NAME_BYTES - 1):
        buffer[i] = text[i]
        if not text[i]:
            break


_DROPPED = (
    "Numba drops an error that is raised on a prange thread, and skips that thread's other iterations. "
    "Check the input before the loop, or catch the error in a function that the loop calls"
)
_pending = threading.local()


def _warn(text: str) -> None:
    try:
        warnings.warn(text, RuntimeWarning, stacklevel=1)
    except RuntimeWarning as warning:  # a filter made it an error, which would be dropped too
        warnings.showwarning(warning, RuntimeWarning, __file__, 0)


class _Printed(Exception):
    """Instantiating this gives the error that compiled code printed on this thread.

    Numba instantiates it twice for one ``raise``, so the first time keeps the error for the second.
    """

    def __new__(cls, error: type[Exception]) -> Any:
        buffer = _get_buffer(_key)
        if not buffer:
            return vars(_pending).pop("error", None) or MemoryError("no memory for an error's message")
        op, message = (ctypes.string_at(buffer + at).decode(errors="replace") for at in (0, _NAME_BYTES))
        _set_buffer(_key, None)
        LIBC.free(ctypes.c_void_p(buffer))
        if not op:  # from a kernel that Python called, so the public function adds the name
            return Rejected(error, message)
        if sys._getframe().f_back is None:  # no Python code on this thread could receive the error
            _warn(f"{error.__name__} in {op}: {message}. {_DROPPED}")
        _pending.error = Rejected(error, message).named(op)
        return _pending.error


def _print(builder: Any, target: Any, size: int, form: Any, values: list[Any]) -> None:
    signature = ir.FunctionType(I32, [OBJECT, WORD, OBJECT], var_arg=True)
    printer = cgutils.get_or_insert_function(builder.module, signature, "PyOS_snprintf")
    builder.call(printer, [target, WORD(size), form, *values])


def _emit_buffer(context: Any, builder: Any) -> Any:
    return builder.inttoptr(_message_buffer.emit_call(context, builder, (), [])[1], OBJECT)


def emit_op_name(context: Any, builder: Any, name: str) -> None:
    """Emit code that puts the name of an op in front of this thread's message."""
    text = context.insert_const_string(builder.module, name)
    _print(builder, _emit_buffer(context, builder), _NAME_BYTES, text, [])


def _conversion(context: Any, builder: Any, typ: Any, value: Any) -> tuple[str, list[Any]]:
    """The printf conversion that shows `value` as Python does, and its arguments."""
    if isinstance(typ, types.BaseTuple):
        parts = [
            _conversion(context, builder, *item) for item in zip(typ, cgutils.unpack_tuple(builder, value))
        ]
        form = ", ".join(form for form, _ in parts) + "," * (len(parts) == 1)
        return f"({form})", [argument for _, arguments in parts for argument in arguments]
    if isinstance(typ, types.Integer | types.Boolean):
        return "%lld", [context.cast(builder, value, typ, types.int64)]
    if isinstance(typ, types.Float):
        return "%g", [context.cast(builder, value, typ, types.float64)]
    if isinstance(typ, types.UnicodeType):
        text = context.make_helper(builder, typ, value)
        return "%.*s", [builder.trunc(text.length, I32), text.data]
    return str(typ.dtype if isinstance(typ, types.DTypeSpec) else value_of(typ)), []


@compiles(fail, literals=True)
def _fail(*given: Any) -> Resolved:
    return _fail_in(types.literal(""), *given)


@compiles(fail_in, literals=True)
def _fail_in(op: Any, error: Any, template: Any, *value_types: Any) -> Resolved:
    def emit(context: Any, builder: Any, values: list[Any]) -> None:
        given = values[len(values) - len(value_types) :]
        parts = [_conversion(context, builder, *item) for item in zip(value_types, given)]
        form = template.literal_value.replace("%", "%%").format(*(form for form, _ in parts))
        arguments = [argument for _, arguments in parts for argument in arguments]
        buffer, text = _emit_buffer(context, builder), context.insert_const_string(builder.module, form)
        builder.store(OBJECT.pointee(0), buffer)  # no op's name yet
        if op.literal_value:
            emit_op_name(context, builder, op.literal_value)
        _print(
            builder, builder.gep(buffer, [WORD(_NAME_BYTES)]), _BUFFER_BYTES - _NAME_BYTES, text, arguments
        )
        with builder.if_then(cgutils.true_bit):  # Numba goes on writing after the call
            context.call_conv.return_user_exc(builder, _Printed, (error.exc_class,))

    return (types.none, emit) if isinstance(template, types.StringLiteral) else None
