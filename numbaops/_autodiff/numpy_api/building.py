"""NumPy's functions that make arrays, or move their elements."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from ..._compiler.nested import leaves, map_leaves
from .. import primitives, shapes
from ..layouts import follow_layout
from ..libraries import NUMPY, library_of
from ..mutable import Mutable, is_unknown
from ..primitives import along
from ..tape import full, is_floating, ops
from . import integers
from .table import CREATORS, FUNCTIONS, Method, Unsupported, implements, views
from .values import (
    are_integers,
    array,
    astype,
    constant,
    copy,
    floats,
    in_order,
    known,
    on_values,
    promoted,
    ravel,
    traced,
    values_of,
    writable,
)

# New arrays


def full_like(a: Mutable, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Any:
    """An array that traced values can be assigned to, unless `dtype` cannot hold them."""
    like = values_of(a)
    lengths = a.shape if shape is None else np.broadcast_shapes(shape)
    blank = full(lengths, 0, like)
    if dtype is not None and dtype != a.dtype:
        blank = primitives.astype(blank, dtype)
    if not is_floating(blank) and library_of(blank) is NUMPY and not is_unknown(a):
        return np.full(lengths, fill_value, dtype)
    result = in_order(a.kind(blank), order, a)
    if not (type(fill_value) is int and fill_value == 0):
        result.write(fill_value)
    return result


def _filled_like(value: int) -> Method:
    return lambda a, dtype=None, order="K", *, shape=None: full_like(a, value, dtype, order, shape=shape)


def _filled(value: int) -> Method:
    return lambda like, shape, dtype=None, order="C": _full(like, shape, value, dtype or float, order)


def _full(like: Mutable, shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Any:
    dtype = dtype or getattr(fill_value, "dtype", None) or np.asarray(fill_value).dtype
    result = full_like(like, fill_value, dtype, "C", shape=shape)
    return in_order(result, order, result)


def _array(
    like: Mutable,
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str = "K",
    ndmin: int = 0,
) -> Any:
    x = array(object)
    if not isinstance(x, Mutable):
        x = constant(np.array(x, dtype), like)
        x = traced(x) if is_floating(x) or is_unknown(like) else x
    elif copy or (dtype is not None and dtype != x.dtype) or (order == "C" and not x.is_c_ordered):
        x = astype(x, dtype or x.dtype, order)
    return x.reshape((1,) * (ndmin - x.ndim) + x.shape) if x.ndim < ndmin else x


def _made_by(function: Method) -> Method:
    return lambda like, *args, **kwargs: _array(like, function(*args, **kwargs))


CREATORS[np.zeros] = CREATORS[np.empty] = _filled(0)
CREATORS[np.ones], CREATORS[np.full] = _filled(1), _full
CREATORS.update({function: _made_by(function) for function in (np.eye, np.identity, np.arange, np.tri)})
CREATORS[np.asarray] = CREATORS[np.asanyarray] = functools.partial(_array, copy=None)
CREATORS.update({np.array: _array, np.ascontiguousarray: functools.partial(_array, copy=None, order="C")})
views(np.zeros_like, np.empty_like)(_filled_like(0))
views(np.ones_like)(_filled_like(1))
views(np.full_like)(full_like)
views(np.copy)(copy)
views(np.ravel)(ravel)
views(np.astype)(lambda x, dtype, *, copy=True, device=None: astype(x, dtype, copy=copy))


@views(np.copyto)
def _copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    writable("numpy.copyto", dst).assign((...,), src if where is True else np.where(where, src, dst))


@implements(np.linspace)
def _linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False, *, axis: int = 0
) -> Any:
    span: Any = stop - start if np.isscalar(start) or np.isscalar(stop) else array(stop) - array(start)
    start, stop = (x if np.isscalar(x) else array(x) for x in (start, stop))
    shares = constant(np.linspace(0, 1, num, endpoint).reshape(-1, *(1,) * span.ndim), span).astype(
        floats(span).dtype
    )
    y = np.moveaxis(np.where(shares == 1, stop, start + shares * span), 0, axis)
    steps = num - bool(endpoint)
    return (y, span / steps if steps > 0 else np.nan) if retstep else y


@implements(np.logspace)
def _logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0, *, axis: int = 0
) -> Any:
    start, stop, bases = np.broadcast_arrays(start, stop, base) if np.ndim(base) else (start, stop, base)
    return np.moveaxis(bases ** np.linspace(start, stop, num, endpoint), 0, axis)


@implements(np.geomspace)
def _geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, axis: int = 0) -> Any:
    return np.moveaxis(start * np.exp(np.linspace(0.0, np.log(stop / start), num, endpoint)), 0, axis)


@views(np.meshgrid)
def _meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    marks = np.meshgrid(*[np.empty(2)] * len(xi), sparse=True, indexing=indexing)  # type: ignore[call-overload]
    grids = [
        array(x).reshape([-1 if length == 2 else 1 for length in mark.shape]) for x, mark in zip(xi, marks)
    ]
    return tuple([x.copy() if copy else x for x in (grids if sparse else np.broadcast_arrays(*grids))])


# Views


def _reshaping(function: Method) -> Method:
    """For a function that only adds or removes axes of length 1."""

    def view(a: Any, *args: Any, **kwargs: Any) -> Any:
        layout = function(a.layout, *args, **kwargs)
        return a.view(layout, lambda value: primitives.reshape(value, layout.shape))

    return view


def _permutation(function: Method) -> Method:
    """For a function that permutes axes. It shows how on an array whose lengths are the axes' numbers."""
    return lambda a, *args, **kwargs: a.transpose(function(np.empty(range(a.ndim)), *args, **kwargs).shape)


def _gathering(function: Method) -> Method:
    """For a function whose view has strides of its own."""
    return lambda a, *args, **kwargs: a.view(function(a.layout, *args, **kwargs), None)


def _each(function: Method) -> Method:
    def call(*arrays: Any) -> Any:
        found = [
            _reshaping(function)(x) if isinstance(x := array(y), Mutable) else function(x) for y in arrays
        ]
        return found[0] if len(found) == 1 else tuple(found)

    return call


_function: Any
for _function in shapes.transpose, shapes.flip, shapes.split:
    FUNCTIONS[getattr(np, _function.__name__)] = _function
for _function in np.squeeze, np.expand_dims:
    views(_function)(_reshaping(_function))
for _function in np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose, np.linalg.matrix_transpose:
    views(_function)(_permutation(_function))
for _function in np.diagonal, np.linalg.diagonal, sliding_window_view:
    views(_function)(_gathering(_function))
for _function in np.atleast_1d, np.atleast_2d, np.atleast_3d:
    views(_function)(_each(_function))
FUNCTIONS.update({np.concatenate: shapes.concatenate, np.stack: shapes.stack, np.pad: shapes.pad})
views(np.broadcast_to)(lambda array, shape, subok=False: shapes.broadcast_to(array, shape))
views(np.flipud)(lambda m: shapes.flip(m, 0))
views(np.fliplr)(lambda m: shapes.flip(m, 1))
views(np.unstack)(lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0)))
views(np.hsplit)(lambda ary, indices_or_sections: shapes.split(ary, indices_or_sections, int(ary.ndim > 1)))
views(np.vsplit)(
    lambda ary, indices_or_sections: shapes.split(ary, indices_or_sections, -ary.ndim if ary.ndim > 1 else 1)
)
views(np.dsplit)(lambda ary, indices_or_sections: shapes.split(ary, indices_or_sections, 2))


@views(np.reshape)
def _reshape(
    a: Any, shape: Any = None, order: str = "C", *, newshape: Any = None, copy: bool | None = None
) -> Any:
    shape = newshape if shape is None else shape
    if copy is False:
        np.reshape(a.layout, shape, order, copy=False)  # type: ignore[call-overload]
    return shapes.reshape(a, shape, order).copy("K") if copy else shapes.reshape(a, shape, order)


@views(np.array_split)
def _array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    parts = np.array_split(np.arange(ary.shape[axis]), indices_or_sections)
    axis = normalize_axis_index(axis, ary.ndim)
    return [ary[along(axis, slice(part[0], part[-1] + 1) if part.size else slice(0))] for part in parts]


@views(np.rot90)
def _rot90(m: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Any:
    first, second = normalize_axis_tuple(axes, m.ndim, "axes")
    m = m[...]
    for _ in range(operator.index(k) % 4):
        m = np.swapaxes(shapes.flip(m, second), first, second)
    return m


@views(np.broadcast_arrays)
def _broadcast_arrays(*args: Any, subok: bool = False) -> Any:
    arrays = list(map(array, args))
    shape = np.broadcast_shapes(*[x.shape for x in arrays])
    return tuple([x if x.shape == shape else shapes.broadcast_to(x, shape) for x in arrays])


# Joining and repeating


def _stacking(at_least: Method, axis: int) -> Method:
    def join(tup: Sequence[Any]) -> Any:
        parts = [at_least(array(x)) for x in tup]
        return shapes.concatenate(parts, min(axis, parts[0].ndim - 1))

    return join


implements(np.hstack)(_stacking(np.atleast_1d, 1))
implements(np.vstack)(_stacking(np.atleast_2d, 0))
implements(np.dstack)(_stacking(np.atleast_3d, 2))
implements(np.column_stack)(_stacking(lambda x: x.reshape(x.size, 1) if x.ndim < 2 else x, 1))
implements(np.append)(lambda arr, values, axis=None: shapes.concatenate([array(arr), array(values)], axis))


@implements(np.tile)
def _tile(A: Any, reps: Any) -> Any:
    A, counts = array(A), np.atleast_1d(known(reps, "The reps of numpy.tile")).tolist()
    pairs = list(itertools.zip_longest(counts[::-1], A.shape[::-1], fillvalue=1))[::-1]
    spaced = A.reshape([n for _, length in pairs for n in (1, length)])
    return shapes.broadcast_to(spaced, leaves(pairs)).reshape(list(map(math.prod, pairs)))


@implements(np.repeat)
def _repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    a, axis = (a.ravel(), 0) if axis is None or not a.ndim else (a, normalize_axis_index(axis, a.ndim))
    before, length, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    if np.ndim(repeats := known(repeats, "The repeats of numpy.repeat")):
        return a[along(axis, np.repeat(np.arange(length), repeats))]
    repeated = shapes.broadcast_to(a.reshape(*before, length, 1, *after), (*before, length, repeats, *after))
    return repeated.reshape(*before, length * repeats, *after)


@implements(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return _roll(a.ravel(), shift, 0).reshape(a.shape)
    for steps, given in np.broadcast(known(shift, "The shift of numpy.roll"), axis):
        k = normalize_axis_index(given, a.ndim)
        cut = int(-steps % max(a.shape[k], 1))
        a = shapes.concatenate([a[along(k, slice(cut, None))], a[along(k, slice(cut))]], k)
    return a


# Choosing elements


def _rearranging(function: Method, *positions: int) -> Method:
    """For a function that only copies elements, or zeros, from its arguments at `positions`.

    It shows which when it runs on their numbers.
    """

    def call(*args: Any, **kwargs: Any) -> Any:
        pool: list[Any] = []

        def numbered(x: Any) -> Any:
            pool.append(x := array(x))
            return np.arange(x.size).reshape(x.shape) + (1 + sum(y.size for y in pool[:-1]))

        def option(x: Any) -> Any:
            return known(x, f"An index given to numpy.{function.__name__}")

        if len(args) <= max(positions):
            raise Unsupported("its arrays given by name")
        each = map_leaves if function is np.block else lambda f, x: f(x)
        numbers = [each(numbered, x) if k in positions else map_leaves(option, x) for k, x in enumerate(args)]
        chosen = function(*numbers, **map_leaves(option, kwargs))
        like = next(filter(lambda x: isinstance(x, Mutable), pool), pool[0])
        whole = shapes.concatenate([np.zeros_like(like, shape=1), *pool], None)
        return whole[chosen].astype(pool[0].dtype) if function is np.insert else whole[chosen]

    return call


for _function, *_positions in (
    (np.delete, 0),
    (np.insert, 0, 2),
    (np.resize, 0),
    (np.block, 0),
    (np.diagflat, 0),
    (np.compress, 1),
    (np.extract, 1),
):
    implements(_function)(_rearranging(_function, *_positions))


@views(np.diag)
def _diag(v: Any, k: int = 0) -> Any:
    if v.ndim not in (1, 2):
        raise ValueError(f"numpy.diag takes one or two dimensions, not {v.ndim}")
    if v.ndim == 2:
        return np.diagonal(v, k)
    return np.where(
        constant(np.eye(v.size + abs(k), k=k, dtype=bool), v),
        shapes.pad(v, (max(k, 0), max(-k, 0))),
        v.dtype.type(0),
    )


def _triangle(function: Method) -> Method:
    return lambda m, k=0: np.where(constant(function(np.ones(m.shape[-2:], bool), k), m), m, m.dtype.type(0))


implements(np.tril)(_triangle(np.tril))
implements(np.triu)(_triangle(np.triu))


@views(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any) -> None:
    length = min(a.shape)
    writable("numpy.fill_diagonal", a)[(np.arange(length),) * a.ndim] = (
        np.resize(val, length) if np.ndim(val) else val
    )


@views(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    if axis is None:
        arr, axis = arr.reshape(-1), 0
    op = functools.partial(ops.take_along_axis, indices=indices, axis=axis)
    return integers.linear(op, arr, arr.dtype) if are_integers([arr := traced(arr)]) else op(arr)


@implements(np.take)
def _take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    a, axis = (traced(a).reshape(-1), 0) if axis is None else (traced(a), normalize_axis_index(axis, a.ndim))
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"numpy.take: mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if mode != "raise":
        indices = array(indices) % a.shape[axis] if mode == "wrap" else np.clip(indices, 0, a.shape[axis] - 1)
    return a[along(axis, np.asarray(indices) if isinstance(indices, tuple) else indices)]


@views(np.where)
def _where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None:
        return np.where(known(condition, "The condition of numpy.where without x and y"))
    if are_integers((x, y)):
        return on_values(np.where)(condition, x, y)
    return follow_layout(ops.where(condition, *promoted(x, y)), np.where, (condition, x, y))


@implements(np.select)
def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default
