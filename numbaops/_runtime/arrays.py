"""Making arrays in a front: on the host, on a GPU, or inside a user's compiled function."""

import functools
import importlib
import math
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any, cast

import numpy as np
from numba import types
from numpy import ndarray

from .._compiler.errors import fail
from .._compiler.extend import Resolved, compiles
from .._compiler.halves import Half, is_half, working
from .._compiler.inline import compiled_as, inline
from .._compiler.numba_compat import cgutils, emit_empty
from .._compiler.signatures import Array, Flat
from .._compiler.static import Static, nothing, value_of
from .._lang.spans import lanes
from .device_array import DeviceArray
from .kernels import kernel
from .memory import allocate
from .placeholders import Placeholder

Shape = tuple[int, ...]


class _Skip:
    def __repr__(self) -> str:
        return "SKIP"  # part of the name of compiled code


SKIP: Any = _Skip()
"""In a backward's ``out`` tuple: this gradient is not needed. See `backward_of`."""


@functools.cache
def gpu() -> Any:
    """The package `cuda`. It is imported on first use, since numba-cuda is optional and slow to import."""
    return importlib.import_module(".cuda", __package__)


def backends(module: str) -> Callable[[Array], Any]:
    """Make a family's ``device(x)``, which gives its ``cpu`` or ``cuda`` module to suit the array `x`.

    `module` is the ``__name__`` of any module of the family.
    """
    family = cast(ModuleSpec, sys.modules[module].__spec__).parent
    cpu = importlib.import_module(f"{family}.cpu")
    cuda = functools.cache(lambda: importlib.import_module(f"{family}.cuda"))

    def device(x: Array) -> Any:
        return cpu if type(x) is ndarray or type(x) is Placeholder else cuda()

    compiles(device)(lambda x: (Static(cpu), nothing))
    return device


def empty(shape: Shape, like: Array, dtype: Any = None) -> Array:
    """An uninitialised C-contiguous array on the device of `like`, by default with its dtype."""
    dtype = like.dtype if dtype is None else np.dtype(dtype)
    if type(like) is ndarray:
        return allocate(shape, dtype)
    return (
        like.owner.operand(shape, dtype) if type(like) is Placeholder else gpu().allocate(shape, dtype, like)
    )


@compiles(empty)
def _empty(shape: Any, like: Any, dtype: Any) -> Resolved:
    typ = types.Array(dtype.dtype if isinstance(dtype, types.DTypeSpec) else like.dtype, len(shape), "C")

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        given = zip(cgutils.unpack_tuple(builder, values[0], len(shape)), shape)
        lengths = [context.cast(builder, *length, types.intp) for length in given]
        return emit_empty(context, builder, typ, lengths)

    return typ, emit


def wide_empty(shape: Shape, like: Array) -> Array:
    """`empty`, but float32 if `like` is in half precision: for sums, and for what is saved."""
    return empty(shape, like, np.float32 if like.itemsize == 2 else None)


@compiled_as(wide_empty)
def _wide_empty(shape: Any, like: Any) -> Any:
    if isinstance(like.dtype, Half):
        return lambda shape, like: empty(shape, like, np.float32)
    return lambda shape, like: empty(shape, like)


def widened(y: Array | None) -> Array:
    """Where to compute `y`: itself, or a new float32 array if it is in half precision. See `round_into`."""
    return wide_empty(y.shape, y) if y is not None and is_half(y.dtype) else y


@compiled_as(widened)
def _widened(y: Any) -> Any:
    return (lambda y: wide_empty(y.shape, y)) if isinstance(getattr(y, "dtype", None), Half) else lambda y: y


def round_into(wide: Array | None, y: Array | None) -> None:
    """Give `y` the values of its `widened` form."""
    if wide is not y:
        copy(wide, y)


compiled_as(round_into)(
    lambda wide, y: (lambda wide, y: None) if wide == y else lambda wide, y: copy(wide, y)
)

_ON_HOST = np.empty(1)


@inline
def placed(like: Array | None) -> Array:
    """An array on the device that a `Like` argument chooses: by default, the host."""
    return _ON_HOST if like is None else like


@kernel
def _fill(lo: int, hi: int, x: Flat, value: float) -> None:
    for j in lanes(lo, hi):
        x[j] = value


def fill(x: Array, value: float) -> None:
    """Set every element of the C-contiguous `x`."""
    if type(x) is DeviceArray:
        gpu().fill(x, value)
    elif type(x) is ndarray and x.size < 1 << 16:
        x.fill(value)
    else:
        _fill.over(x.size, 1, x, value)


compiled_as(fill)(lambda x, value: lambda x, value: _fill.over(x.size, 1, x, value))


@inline
def full(shape: Shape, value: float, like: Array, dtype: Any = None) -> Array:
    """`empty`, filled with `value`."""
    x = empty(shape, like, dtype)
    fill(x, value)
    return x


@inline
def zeros(shape: Shape, like: Array, dtype: Any = None) -> Array:
    """`empty`, filled with zeros."""
    return full(shape, 0, like, dtype)


@kernel
def _copy(lo: int, hi: int, source: Flat, target: Flat) -> None:
    for j in lanes(lo, hi):
        target[j] = source[j]


def copy(source: Array, target: Array) -> None:
    """Copy between C-contiguous arrays of one shape, converting the dtype."""
    if type(target) is not DeviceArray:
        _copy.over(target.size, 1, source, target)
    else:
        gpu().assign(target, source)


compiled_as(copy)(lambda source, target: lambda source, target: _copy.over(target.size, 1, source, target))


def duplicate(x: Array) -> Array:
    """A C-contiguous copy of an array with any strides."""
    return gpu().duplicate(x) if type(x) is DeviceArray else np.array(x, order="C")


compiled_as(duplicate)(lambda x: lambda x: x.copy())


def host(x: Array) -> Array:
    """A NumPy array with the values of `x`. On a GPU this synchronises, so it is for errors and sizes."""
    return gpu().download(x) if type(x) is DeviceArray else np.asarray(x)


compiled_as(host)(lambda x: lambda x: x)


def result(out: Array | None, shape: Shape, like: Array, dtype: Any = None) -> Array:
    """Where a result goes: the checked `out`, or a new `empty` array.

    A front asks for all its results before it writes any.
    """
    if out is not None and out is not SKIP:
        return _checked_out(out, shape, like.dtype if dtype is None else np.dtype(dtype))
    if dtype is None and type(like) is ndarray and 0 < math.prod(shape) < 1 << 13:
        return np.empty(shape, like.dtype)  # spares small calls two frames
    return empty(shape, like, dtype)


def _checked_out(out: Array, shape: Shape, dtype: Any) -> Array:
    if isinstance(out, tuple):
        fail(TypeError, "out must be one array, not a tuple")
    if out.dtype != dtype:
        fail(TypeError, "out has dtype {}, but the result has dtype {}", out.dtype, dtype)
    check_shape("out", out, shape)
    return out


@compiled_as(result)
def _result(out: Any, shape: Any, like: Any, dtype: Any) -> Any:
    if not isinstance(out, types.Array):
        return lambda out, shape, like, dtype: empty(shape, like, dtype)
    expected = dtype.dtype if isinstance(dtype, types.DTypeSpec) else like.dtype
    if out.dtype != expected:
        fail(TypeError, "out has dtype {}, but the result has dtype {}", out.dtype, expected)
    if out.ndim != len(shape):
        fail(ValueError, "out has {} dimensions, but the result has {}", out.ndim, len(shape))

    def checked(out: Array, shape: Shape, like: Array, dtype: Any) -> Array:
        check_shape("out", out, shape)
        return out

    return checked


def several(out: Any, count: int) -> tuple[Any, ...]:
    """The `out` (or `grad`) of an op with `count` results, as a tuple of that length."""
    if out is None:
        return (None,) * count
    if not isinstance(out, tuple) or len(out) != count:
        found = f"{len(out)}" if isinstance(out, tuple) else "one array"
        fail(ValueError, "out and grad have one entry per result: a tuple of {}, not {}", count, found)
    return out


@compiled_as(several, literals=True)
def _several(out: Any, count: Any) -> Any:
    nones = several(None, value_of(count))
    if out == types.none:
        return lambda out, count: nones
    several(tuple(out) if isinstance(out, types.BaseTuple) else out, len(nones))
    return lambda out, count: out


def gradient(out: Array | None, x: Array | None) -> Array | None:
    """Where the gradient of `x` goes: None if `x` is absent or `out` is `SKIP`."""
    return None if x is None or out is SKIP else result(out, x.shape, x)


@compiled_as(gradient)
def _gradient(out: Any, x: Any) -> Any:
    is_absent = x == types.none or out == Static(SKIP)
    return (lambda out, x: None) if is_absent else (lambda out, x: result(out, x.shape, x))


@inline
def or_empty(x: Array | None, like: Array) -> Array:
    """An absent 1-D array as an empty one, so that a large kernel is compiled once for both."""
    return empty((0,), like) if x is None else x


@inline
def shape_of(x: Array | None) -> Shape:
    """An absent array counts as 0-d."""
    return () if x is None else x.shape


def reshaped(x: Array | None, shape: Shape) -> Array | None:
    """``x.reshape(shape)`` for an array that may be absent."""
    return None if x is None else x.reshape(shape)


@compiled_as(reshaped)
def _reshaped(x: Any, shape: Any) -> Any:
    return (lambda x, shape: None) if x == types.none else (lambda x, shape: x.reshape(shape))


@inline
def check_shape(name: str, x: Array | None, shape: Shape) -> None:
    """Reject an `x` that is present and has another shape."""
    if x is not None and x.shape != shape:
        fail(ValueError, "{} has shape {}, but must have shape {}", name, x.shape, shape)


@inline
def check_rank(name: str, x: Array, ndim: int, layout: str) -> None:
    """Reject an `x` that is not `ndim`-dimensional. `layout` names the axes: ``"(N, C, H, W)"``."""
    if x.ndim != ndim:
        fail(ValueError, "{} must have shape {}, not {}", name, layout, x.shape)


def check_saved(saved: Any, shape: Shape, like: Array, dtype: Any = None) -> None:
    """Reject an array in ``saved=`` that this op's forward did not make for such arguments."""
    expected = type(like), shape, working(like.dtype) if dtype is None else dtype
    if (type(saved), getattr(saved, "shape", None), getattr(saved, "dtype", None)) != expected:
        fail(ValueError, "saved does not come from this op's forward on these arguments")


@compiled_as(check_saved)
def _check_saved(saved: Any, shape: Any, like: Any, dtype: Any) -> Any:
    return lambda saved, shape, like, dtype: check_shape("saved", saved, shape)


def saved_parts(saved: Any, count: int) -> tuple[Any, ...]:
    """A ``saved=`` that is a tuple of `count` arrays. Pass each to `check_saved`."""
    if not isinstance(saved, tuple) or len(saved) != count:
        fail(ValueError, "saved does not come from this op's forward on these arguments")
    return saved


compiled_as(saved_parts)(lambda saved, count: lambda saved, count: saved)


@inline
def upstream(grad: Array | None, shape: Shape, like: Array) -> Array:
    """One entry of the `grad` of an op with several results: checked, or zeros for None."""
    check_shape("grad", grad, shape)
    return zeros(shape, like) if grad is None else grad
