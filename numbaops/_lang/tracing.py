"""Formulas: per-element mathematics, written once for every dtype, vector width and device.

A formula is a Python function that runs *at compile time*, on `Value` objects that emit code.
So its constants take the dtype of the data, loops over coefficients unroll, an argument that is
None can be tested with ``if``, and the result is branch-free and always inlined. A choice that
depends on data is a `select`.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import types

from .._compiler.extend import Resolved, compiles
from .._compiler.float_mode import in_default_mode
from .._compiler.halves import Half, working
from .._compiler.interrupts import uninterrupted
from .._compiler.nested import leaves, map_leaves
from .._compiler.numba_compat import cgutils, jit_enabled
from .._compiler.static import value_of
from .._compiler.value import Value, Vector, llvm_type

Formula = Callable[..., Any]
Number: TypeAlias = Value | Any
"""In a formula: a `Value`, and checked as one. ``| Any`` lets callers pass a constant or None."""


class Symbolic:
    """A number that records the formulas applied to it, in place of running them: see `expressions`."""

    __slots__ = ()

    @staticmethod
    def apply(function: Formula, args: Any) -> Any:
        raise NotImplementedError


def formula(function: Formula) -> Formula:
    """Make `function` callable from CPU kernels, CUDA kernels, other formulas and Python.

    Arguments and results are numbers, vectors, None, or tuples of those; an argument may also be
    another formula, or an array, which stands for a zero of its dtype. If any argument is float32,
    float64 *scalars* become float32, as Python's floats do in NumPy.
    """

    is_primitive = function.__module__.startswith(
        str(__package__)
    )  # symbols pass through a family's formulas

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if any(isinstance(leaf, Value) for leaf in leaves(args)):
            return function(*args)
        for arg in args:
            if isinstance(arg, Symbolic):
                return arg.apply(call, args) if is_primitive else function(*args)
        return _call_from_python(call, args)

    trace_as(call, function)
    return call


def _call_from_python(function: Formula, args: tuple[Any, ...]) -> Any:
    """Compile and call `function`, also under ``NUMBA_DISABLE_JIT``: a formula cannot run uncompiled."""
    key = function, tuple(map(_python_type, args))
    if key not in _callers:
        _callers[key] = uninterrupted(_compile_caller, function, numba.typeof(args))
    return in_default_mode(_callers[key], args)


_callers: dict[tuple[Any, ...], Any] = {}


def _python_type(value: Any) -> Any:
    """A key for the Numba type of `value`. `numba.typeof` takes microseconds, so floats skip it."""
    return type(value) if isinstance(value, float | np.floating) else numba.typeof(value)


def _compile_caller(function: Formula, arguments_type: Any) -> Any:
    with jit_enabled():
        return in_default_mode(numba.njit((arguments_type,)), lambda args: function(*args))


def trace_as(key: Any, function: Formula, applies: Callable[..., bool] = lambda *_: True) -> None:
    """Compile calls of `key` by tracing `function`, for the argument types that `applies` accepts."""

    @compiles(key)
    def resolve(*argument_types: Any) -> Resolved:
        if not (applies(*argument_types) and all(map(_is_traceable, argument_types))):
            return None

        def trace(builder: Any, values: list[Any]) -> Any:
            arguments = tuple(_wrap(builder, *pair) for pair in zip(argument_types, values))
            if any(isinstance(leaf, Value) and leaf.is_single for leaf in leaves(arguments)):
                arguments = map_leaves(_narrow, arguments)
            return function(*arguments)

        # Abstract evaluation: tracing into a function that is thrown away gives the result's type.
        scratch = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "abstract")
        result = trace(ir.IRBuilder(scratch.append_basic_block()), [None] * len(argument_types))
        return _type(result), lambda context, builder, values: _unwrap(
            context, builder, trace(builder, values)
        )


def _is_traceable(typ: Any) -> bool:
    if isinstance(typ, types.BaseTuple):
        return all(map(_is_traceable, typ))
    numbers = Vector, types.Float, types.Integer, types.Boolean, Half
    return isinstance(typ, (*numbers, types.NoneType, types.Function, types.Array))


def _narrow(leaf: Any) -> Any:
    weak = isinstance(leaf, Value) and leaf.dtype == types.float64 and not leaf.is_vector
    return leaf.astype(types.float32) if weak else leaf


def _wrap(builder: Any, typ: Any, llvm: Any) -> Any:
    """A compiled value as a formula sees it. In abstract evaluation `llvm` is None."""
    if isinstance(typ, types.BaseTuple):
        parts = [None] * len(typ) if llvm is None else cgutils.unpack_tuple(builder, llvm, len(typ))
        make = typ.instance_class._make if isinstance(typ, types.BaseNamedTuple) else tuple
        return make(_wrap(builder, *pair) for pair in zip(typ, parts))
    if isinstance(typ, types.NoneType | types.Function):
        return value_of(typ)
    if isinstance(typ, types.Array):
        return Value(builder, working(typ.dtype), llvm_type(working(typ.dtype))(0))
    value = Value.of(builder, working(typ) if llvm is None else typ, llvm)
    if llvm is None:
        value.llvm = llvm_type(value.dtype, isinstance(typ, Vector))(ir.Undefined)
    return value


def _type(result: Any) -> Any:
    if isinstance(result, tuple):
        return types.BaseTuple.from_types([_type(part) for part in result], type(result))
    return types.none if result is None else result.numba_type


def _unwrap(context: Any, builder: Any, result: Any) -> Any:
    if isinstance(result, tuple):
        return context.make_tuple(builder, _type(result), [_unwrap(context, builder, r) for r in result])
    return context.get_dummy_value() if result is None else result.llvm
