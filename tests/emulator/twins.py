"""A kernel's CPU twin: the same code object, with stand-ins for `cuda` and the functions it calls."""

import functools
import inspect
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import NamedTuple

import numba

from numbaops._runtime.cuda.runtime import cuda

from . import standin
from .standin import next_thread

_OPTIONS = {"boundscheck": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class Program(NamedTuple):
    name: str
    signature: tuple
    cooperative: bool
    entry: Callable
    """Runs one thread on the arguments if `cooperative`, else the whole grid on their tuple."""


def program(kernel, args):
    return _compile(kernel, tuple(map(numba.typeof, args)))


@functools.cache
def _compile(kernel, signature):
    function, cooperative = _clone(kernel.py_func)
    if cooperative:
        entry = numba.njit(function, **_OPTIONS).compile(signature)
    else:
        thread = _device_function(kernel.py_func)

        def grid(args):
            while next_thread():
                thread(*args)

        entry = numba.njit(grid, **_OPTIONS).compile((numba.types.Tuple(signature),))
    return Program(function.__name__, signature, cooperative, entry)


@functools.cache
def _device_function(function):
    return numba.njit(_clone(function)[0], no_cpython_wrapper=True, **_OPTIONS)


@functools.cache
def _clone(function):
    """`function` for the CPU, and whether it or anything it calls waits for other threads."""
    names = _names(function.__code__)
    cooperative = bool(names & standin.COLLECTIVES)

    def swap(value, parents=()):
        nonlocal cooperative
        if value is cuda:
            return standin.cuda
        if source := _source(value):
            cooperative |= _clone(source)[1]
            return _device_function(source)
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


def _source(value):
    """The Python function behind a device function, or an `inline` one.

    The latter is cloned too, since it would otherwise compile without bounds checks.
    """
    if isinstance(value, cuda.dispatcher.CUDADispatcher):
        return value.py_func
    return value if inspect.isfunction(value) and hasattr(value, "is_inline") else None
