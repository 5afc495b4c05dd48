"""A kernel's CPU twin: the same code object, with stand-ins for `cuda` and the functions it calls."""

import functools
import inspect
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import NamedTuple

import numba
from numba import types

from numbaops._compiler.extend import primitive
from numbaops._compiler.halves import Half
from numbaops._runtime.cuda import cuda, relays

from . import standin, traffic
from .errors import KernelError
from .standin import next_thread
from .tensor_cores import MODELS

_OPTIONS = {"boundscheck": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class Program(NamedTuple):
    name: str
    cooperative: bool
    entry: Callable
    """Takes the tuple of the arguments. It runs one thread if `cooperative`, else the whole grid."""


def _from_python(typ):
    """Python passes an array of half precision as its bits."""
    if isinstance(typ, types.BaseTuple):
        return types.BaseTuple.from_types(list(map(_from_python, typ)), getattr(typ, "instance_class", tuple))
    return (
        typ.copy(dtype=types.uint16) if isinstance(typ, types.Array) and isinstance(typ.dtype, Half) else typ
    )


@functools.cache
def program(kernel, signature, traced):
    """If it is `traced`, it logs its loads and stores."""
    thread, cooperative = _device_function(kernel.py_func, traced), _clone(kernel.py_func, traced)[1]

    @primitive
    def typed(args):
        def emit(context, builder, values):
            context.nrt.incref(builder, args, values[0])
            return values[0]

        return types.Tuple(signature), emit

    def one(args):
        thread(*typed(args))

    def grid(args):
        while next_thread():
            thread(*typed(args))

    with traffic.logging(traced):
        entry = numba.njit(one if cooperative else grid, **_OPTIONS).compile(
            (_from_python(types.Tuple(signature)),)
        )
    return Program(kernel.py_func.__name__, cooperative, entry)


@functools.cache
def _device_function(function, traced):
    return numba.njit(_clone(function, traced)[0], no_cpython_wrapper=True, **_OPTIONS)


@functools.cache
def _clone(function, traced):
    """`function` for the CPU, and whether it or anything it calls waits for other threads."""
    names = _names(function.__code__)
    cooperative = bool(names & standin.COLLECTIVES)

    def swap(value, parents=()):
        nonlocal cooperative
        if value is cuda:
            return standin.cuda
        if source := _source(value):
            cooperative |= _clone(source, traced)[1]
            return _device_function(source, traced)
        if type(value) is tuple:
            return tuple(map(swap, value))
        if isinstance(value, ModuleType) and value.__name__.startswith(("numbaops", "tests")):
            module = ModuleType(value.__name__)
            if value not in parents:
                for name in names & vars(value).keys():
                    setattr(module, name, swap(getattr(value, name), (*parents, value)))
            return module
        return value

    scope = function.__globals__
    scope = scope | {name: swap(scope[name]) for name in names & scope.keys()}
    cells = tuple(CellType(swap(cell.cell_contents)) for cell in function.__closure__ or ())
    return FunctionType(
        function.__code__, scope, function.__name__, function.__defaults__, cells
    ), cooperative


def _names(code):
    return set(code.co_names).union(*(_names(item) for item in code.co_consts if inspect.iscode(item)))


def _waits_for_ever():
    raise KernelError("waits for a turn that has not been drawn")  # earlier ones have run to their end


def _source(value):
    """The Python function behind a device function, or an `inline` one.

    The latter is cloned too, since it would otherwise compile without bounds checks.
    """
    if value is relays.keep_waiting:
        return _waits_for_ever
    if inspect.isfunction(value):
        value = MODELS.get(value, value)
    if isinstance(value, cuda.dispatcher.CUDADispatcher):
        return value.py_func
    return value if inspect.isfunction(value) and hasattr(value, "is_inline") else None
