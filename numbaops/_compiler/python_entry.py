"""The C function through which Python calls a kernel.

It reads NumPy's array structs in place, and so costs a few nanoseconds an argument. When the
types are not the ones it was compiled for, it hands the call to the next specialisation.
"""

import ctypes
import pickle
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from llvmlite import binding, ir
from numba import types

from .halves import BFLOAT16, FLOAT16
from .numba_compat import as_dtype, cgutils
from .signatures import borrowed_array
from .value import I32, call

OBJECT = ir.IntType(8).as_pointer()
WORD = cgutils.intp_t

# Byte offsets into PyObject, PyTupleObject, PyArrayObject and PyArray_Descr.
_HEAD = object.__basicsize__
_TYPE, _LENGTH, _ITEMS = _HEAD - 8, _HEAD, tuple.__basicsize__
_DATA, _NDIM, _SHAPE, _STRIDES, _DTYPE, _FLAGS = (_HEAD + 8 * field for field in (0, 1, 2, 3, 5, 6))
_TYPE_NUMBER = _HEAD + 12
_USER_DEFINED = 256  # the first number of a dtype that is not NumPy's own. Only bfloat16 reaches a kernel
_C_CONTIGUOUS, _TUPLE_SUBCLASS, _METH_FASTCALL = 1, 1 << 26, 0x80

_OBJECTS = {"ndarray": np.ndarray, "int": int, "float": float, "bool": bool, "None": None, "True": True}
for _name, _object in _OBJECTS.items():
    binding.add_symbol(f"numbaops.{_name}", id(_object))


def external(builder: Any, symbol: str) -> Any:
    """The address that was registered with LLVM under `symbol`."""
    found = builder.module.globals.get(symbol)
    return found or ir.GlobalVariable(builder.module, OBJECT.pointee, symbol)


class Entry:
    """Writes ``PyObject *name(PyObject *self, PyObject **args, Py_ssize_t count)``.

    ``self`` is the pair ``(next specialisation, raise_error)``.
    """

    def __init__(self, context: Any, module: Any, name: str) -> None:
        function = ir.Function(module, ir.FunctionType(OBJECT, [OBJECT, OBJECT, WORD]), name)
        self.context, self.builder = context, ir.IRBuilder(function.append_basic_block())
        self.handlers, self.args, self.count = function.args
        self.mismatch = function.append_basic_block("mismatch")
        with self.builder.goto_block(self.mismatch):
            operands = [self._field(self.handlers, _ITEMS, OBJECT), self.args, self.count, OBJECT(None)]
            self.builder.ret(call(self.builder, "PyObject_Vectorcall", OBJECT, operands))

    def arguments(self, argument_types: Any, views: list[str]) -> list[Any]:
        self._expect(self.count, WORD(len(argument_types)))
        objects = [self._field(self.args, 8 * index, OBJECT) for index in range(len(argument_types))]
        return [self._unbox(*argument) for argument in zip(objects, argument_types, views)]

    def without_gil(self, release: Any, run: Callable[[], Any]) -> Any:
        """Emit `run`, with the GIL released if `release` is true at run time."""
        builder = self.builder
        state = cgutils.alloca_once(builder, OBJECT)
        with builder.if_then(release):
            builder.store(call(builder, "PyEval_SaveThread", OBJECT, []), state)
        outcome = run()
        with builder.if_then(release):
            call(builder, "PyEval_RestoreThread", ir.VoidType(), [builder.load(state)])
        return outcome

    def finish(self, error: Any, typ: Any, value: Any) -> None:
        """Raise `error` unless it is 0, else return `value`."""
        builder = self.builder
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, error)):
            boxed = call(builder, "PyLong_FromSsize_t", OBJECT, [error])
            call(
                builder,
                "PyObject_CallOneArg",
                OBJECT,
                [self._field(self.handlers, _ITEMS + 8, OBJECT), boxed],
            )
            call(builder, "Py_DecRef", ir.VoidType(), [boxed])
            builder.ret(OBJECT(None))
        if typ == types.none:
            builder.ret(call(builder, "Py_NewRef", OBJECT, [external(builder, "numbaops.None")]))
        else:
            box = "PyFloat_FromDouble" if typ == types.float64 else "PyLong_FromLongLong"
            builder.ret(call(builder, box, OBJECT, [value]))

    def _field(self, pointer: Any, offset: int, typ: Any) -> Any:
        return self.builder.load(
            self.builder.bitcast(self.builder.gep(pointer, [WORD(offset)]), typ.as_pointer())
        )

    def _expect(self, found: Any, expected: Any) -> None:
        matched = self.builder.append_basic_block()
        self.builder.cbranch(self.builder.icmp_unsigned("==", found, expected), matched, self.mismatch)
        self.builder.position_at_end(matched)

    def _expect_bit(self, flags: Any, bit: int) -> None:
        self._expect(self.builder.and_(flags, I32(bit)), I32(bit))

    def _unbox(self, obj: Any, typ: Any, view: str) -> Any:
        builder = self.builder
        if typ == types.none:
            self._expect(obj, external(builder, "numbaops.None"))
            return self.context.get_dummy_value()
        cls = self._field(obj, _TYPE, OBJECT)
        if isinstance(typ, types.BaseTuple):
            self._expect_bit(call(builder, "PyType_GetFlags", I32, [cls]), _TUPLE_SUBCLASS)
            self._expect(self._field(obj, _LENGTH, WORD), WORD(len(typ)))
            items = [
                self._unbox(self._field(obj, _ITEMS + 8 * i, OBJECT), t, view) for i, t in enumerate(typ)
            ]
            return self.context.make_tuple(builder, typ, items)
        name = {types.int64: "int", types.float64: "float", types.boolean: "bool"}.get(typ, "ndarray")
        self._expect(cls, external(builder, f"numbaops.{name}"))
        if name == "int":
            overflow = cgutils.alloca_once(builder, I32)
            number = call(builder, "PyLong_AsLongLongAndOverflow", WORD, [obj, overflow])
            self._expect(builder.load(overflow), I32(0))
            return number
        if name == "float":
            return self._field(obj, _HEAD, ir.DoubleType())
        if name == "bool":
            return builder.icmp_unsigned("==", obj, external(builder, "numbaops.True"))
        return self._unbox_array(obj, typ, view)

    def _unbox_array(self, obj: Any, typ: Any, view: str) -> Any:
        number = self._field(self._field(obj, _DTYPE, OBJECT), _TYPE_NUMBER, I32)
        if typ.dtype == BFLOAT16:
            self._expect(self.builder.icmp_unsigned(">=", number, I32(_USER_DEFINED)), cgutils.true_bit)
        else:
            self._expect(number, I32((np.dtype("f2") if typ.dtype == FLOAT16 else as_dtype(typ.dtype)).num))
        if view != "strided":
            self._expect_bit(self._field(obj, _FLAGS, I32), _C_CONTIGUOUS)
        ndim, lengths = self._field(obj, _NDIM, I32), self._field(obj, _SHAPE, OBJECT)
        if view == "flat":
            size = cgutils.alloca_once_value(self.builder, WORD(1))
            with cgutils.for_range(self.builder, self.builder.zext(ndim, WORD)) as axis:
                length = self._field(
                    self.builder.gep(lengths, [self.builder.mul(axis.index, WORD(8))]), 0, WORD
                )
                self.builder.store(self.builder.mul(self.builder.load(size), length), size)
            shape = [self.builder.load(size)]
        else:
            self._expect(ndim, I32(typ.ndim))
            shape = [self._field(lengths, 8 * axis, WORD) for axis in range(typ.ndim)]
        strides = None
        if view == "strided":
            strides = [self._field(self._field(obj, _STRIDES, OBJECT), 8 * i, WORD) for i in range(typ.ndim)]
        return borrowed_array(
            self.context, self.builder, typ, self._field(obj, _DATA, OBJECT), shape, strides
        )


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class _ExceptionInfo(ctypes.Structure):
    """The head of the constant that Numba returns for a ``raise``."""

    _fields_ = (("pickled", ctypes.c_void_p), ("size", ctypes.c_int32))


_definitions: list[_MethodDefinition] = []  # Python's function objects point into these
_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def as_builtin(name: str, address: int, otherwise: Callable[..., Any]) -> Callable[..., Any]:
    """The `Entry` at `address` as a Python function, which passes other types on to `otherwise`."""
    definition = _MethodDefinition(name.encode(), address, _METH_FASTCALL, None)
    _definitions.append(definition)
    return _new_function(ctypes.addressof(definition), (otherwise, _raise_error), None)


def _raise_error(address: int) -> NoReturn:
    info = _ExceptionInfo.from_address(address)
    error, args, _ = pickle.loads(ctypes.string_at(info.pickled, info.size))
    raise error(*(args or ()))
