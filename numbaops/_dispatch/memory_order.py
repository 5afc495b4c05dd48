"""Elementwise ops and reductions on large NumPy arrays that are not in C order, without copying those first.

Results are in C order all the same. Each function here gives None for a call that it does not suit.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy import ndarray

from .._algorithms.elementwise.strided import loops_for, map_strided
from .._compiler.nested import leaves, map_leaves
from .._runtime.arrays import SKIP, Shape
from .._runtime.memory import allocate
from .._runtime.placeholders import Recording
from .convert import in_dtype
from .dtypes import FLOAT32, FLOAT64

LEAST_SIZE = 1 << 15


def _is_worthwhile(x: Any) -> bool:
    return (
        type(x) is ndarray
        and x.size >= LEAST_SIZE
        and not x.flags.c_contiguous
        and (x.dtype is FLOAT32 or x.dtype is FLOAT64)
        and x.flags.aligned
    )


def mapped_in_place(function: Any, arguments: dict[str, Any]) -> Any:
    """The results of an op that has a formula."""
    given, out = [arguments[name] for name in function.arrays], arguments["out"]
    leader: Any = next(filter(_is_worthwhile, given), None)
    if leader is None or not (
        out is None or (type(out) is tuple and all(y is None or y is SKIP for y in out))
    ):
        return None
    arrays = [np.array(x, leader.dtype) if type(x) is float else x for x in given]
    if not all(type(x) is ndarray and x.dtype is leader.dtype and x.flags.aligned for x in arrays):
        return None
    options = tuple([(name, x) for name, x in arguments.items() if name not in function.arrays])
    plan = _plan(function, leader.shape, leader.dtype, tuple([(x.shape, x.strides) for x in arrays]), options)
    if plan is None:
        return None
    form, loops, task, packed, words = plan
    results = map_leaves(lambda y: y and allocate(leader.shape, leader.dtype), form)
    map_strided(loops, task, packed, words, arrays, [y for y in leaves(results) if y is not None])
    return results


@functools.lru_cache(maxsize=256)
def _plan(function: Any, shape: Shape, dtype: Any, layouts: Any, options: Any) -> Any:
    """The form of the results, and the first arguments of `map_strided`: the front's launch for vectors."""
    strides = []
    for own, steps in layouts:
        lead = len(shape) - len(own)
        if lead < 0 or any(n not in (1, m) for n, m in zip(own, shape[lead:])):
            return None
        if own != shape and "grad" in function.arrays:  # its gradient is a sum
            return None
        strides.append((0,) * lead + tuple([step * (n > 1) for n, step in zip(own, steps)]))
    recording = Recording()
    results = function.front(
        **{name: recording.operand((2,), dtype) for name in function.arrays}, **dict(options)
    )
    dense = dtype.itemsize * np.cumprod((1, *shape[:0:-1]))[::-1]
    strides += [tuple(dense.tolist())] * (len(recording.sizes) - len(strides))
    if (loops := loops_for(shape, strides, dtype.itemsize)) is None:
        return None
    (launch,) = recording.launches
    words = np.array([word for word, _ in sorted(launch.pointers, key=lambda pointer: pointer[1])])
    form = map_leaves(lambda y: None if y is None else True, results)
    return form, loops, launch.task(), np.frombuffer(launch.packed, np.int64), words


def reduced_in_place(function: Any, arguments: dict[str, Any]) -> Any:
    """The result of a reduction, from the transpose of `x` that is in C order, or is the quickest to copy."""
    x = arguments["x"]
    if not _is_worthwhile(x) or arguments["out"] is not None:
        return None
    if (plan := _transposition(x.strides, arguments["axis"], function.reduces == "in order")) is None:
        return None
    order, back, axes, places = plan
    if x.ndim - len(axes) <= 1 and not (function.keeps or arguments["keepdims"]):  # the result has no order
        return function.public(**arguments | {"x": x.transpose(order), "axis": places})
    y = function.public(**arguments | {"x": x.transpose(order), "axis": places, "keepdims": True})

    def restored(y: Any) -> Any:
        return in_dtype(y.transpose(back), y.dtype)

    y, saved = (restored(y[0]), tuple(map(restored, y[1]))) if function.keeps else (restored(y), None)
    y = y if arguments["keepdims"] else y.squeeze(axes)[()]
    return (y, saved) if function.keeps else y


@functools.lru_cache(maxsize=256)
def _transposition(strides: Shape, axis: Shape | None, in_order: bool) -> tuple[Shape, ...] | None:
    """The axes in the order of memory, the inverse of that, and the reduced ones before and after it."""
    rank = len(strides)
    order = sorted(range(rank), key=lambda k: -abs(strides[k] or math.inf))
    axes = range(rank) if axis is None else sorted({k % rank for k in axis if -rank <= k < rank})
    places = sorted(map(order.index, axes))
    if order == sorted(order) or (axis is not None and len(axes) != len(axis)):
        return None
    if in_order and [order[place] for place in places] != list(axes):
        return None
    return tuple(order), tuple(map(order.index, range(rank))), tuple(axes), tuple(places)
