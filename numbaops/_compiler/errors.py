"""Rejecting bad input with the same error from Python and from compiled code."""

import ctypes
import threading
from typing import Any, NoReturn

from llvmlite import binding, ir
from numba import types

from .extend import Resolved, compiles
from .numba_compat import cgutils
from .python_entry import OBJECT, WORD, external
from .static import value_of
from .value import I32, call


class Rejected(Exception):
    """Bad input on its way up to the public function, which adds its name and raises `error`."""

    def __init__(self, error: type[Exception], message: str) -> None:
        self.error, self.message = error, message

    def named(self, op: str) -> Exception:
        return self.error(f"{op}: {self.message}")


def fail(error: type[Exception], template: str, *values: Any) -> NoReturn:
    """Reject the input. Each ``{}`` in the literal `template` takes a number, shape, string or dtype."""
    raise Rejected(error, template.format(*values))


# Numba takes about 0.1 s to compile each ``raise`` with run-time values, and an op has many. So
# compiled code prints its message into a slot of this buffer, and raises a constant that reads it.
_SLOTS, _NAME_BYTES, _SLOT_BYTES = 61, 64, 512
_messages = ctypes.create_string_buffer(_SLOTS * _SLOT_BYTES)
binding.add_symbol("numbaops.messages", ctypes.addressof(_messages))


class _Printed(Exception):
    """Instantiating this gives the error that compiled code printed on this thread."""

    def __new__(cls, error: type[Exception]) -> Any:
        slot = ctypes.addressof(_messages) + threading.get_ident() % _SLOTS * _SLOT_BYTES
        op, message = (ctypes.string_at(slot + at).decode(errors="replace") for at in (0, _NAME_BYTES))
        return Rejected(error, message).named(op)


def _print(context: Any, builder: Any, offset: int, size: int, form: str, values: list[Any]) -> None:
    slot = builder.urem(call(builder, "PyThread_get_thread_ident", WORD, []), WORD(_SLOTS))
    start = builder.add(builder.mul(slot, WORD(_SLOT_BYTES)), WORD(offset))
    target = builder.gep(external(builder, "numbaops.messages"), [start])
    signature = ir.FunctionType(I32, [OBJECT, WORD, OBJECT], var_arg=True)
    printer = cgutils.get_or_insert_function(builder.module, signature, "PyOS_snprintf")
    builder.call(printer, [target, WORD(size), context.insert_const_string(builder.module, form), *values])


def emit_op_name(context: Any, builder: Any, name: str) -> None:
    """Emit the signing of this thread's message with the name of an op."""
    _print(context, builder, 0, _NAME_BYTES, name, [])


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
def _fail(error: Any, template: Any, *value_types: Any) -> Resolved:
    def emit(context: Any, builder: Any, values: list[Any]) -> None:
        parts = [_conversion(context, builder, *item) for item in zip(value_types, values[2:])]
        form = template.literal_value.replace("%", "%%").format(*(form for form, _ in parts))
        arguments = [argument for _, arguments in parts for argument in arguments]
        _print(context, builder, _NAME_BYTES, _SLOT_BYTES - _NAME_BYTES, form, arguments)
        with builder.if_then(cgutils.true_bit):  # Numba goes on writing after the call
            context.call_conv.return_user_exc(builder, _Printed, (error.exc_class,))

    return (types.none, emit) if isinstance(template, types.StringLiteral) else None
