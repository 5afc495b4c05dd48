"""NumPy's differences, integrals, interpolation, polynomials, convolution and sorting."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..mutable import is_unknown
from ..primitives import along
from ..shapes import stop_gradient
from ..tape import ops
from .table import Method, implements, views
from .values import array, floats, is_integer, known, like_integers, on_values, promoted, traced


def _part(x: Any, axis: int, start: int | None, stop: int | None = None) -> Any:
    return x[along(axis, slice(start, stop))]


@views(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"numpy.diff: n is {n}, but must not be negative")
    a = array(a)
    axis = normalize_axis_index(axis, a.ndim)
    if n and (prepend is not None or append is not None):
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [array(x) for x in (prepend, a, append) if x is not None]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis)
    difference: Any = np.not_equal if a.dtype == np.bool_ else np.subtract
    for _ in range(n):
        a = difference(_part(a, axis, 1), _part(a, axis, 0, -1))
    return a


def _along(x: Any, axis: int, rank: int) -> Any:
    """The vector `x`, shaped to broadcast along `axis`."""
    return x.reshape(-1, *(1,) * (rank - axis - 1))


def _slopes(f: Any, spacing: Any, axis: int, edge_order: int) -> Any:
    """Those of the parabola through each three neighbours, from their divided differences."""
    if f.shape[axis] <= edge_order or np.shape(spacing) not in ((), (f.shape[axis],)):
        raise ValueError(
            f"numpy.gradient: an axis of length {f.shape[axis]} needs more than {edge_order} points, "
            "and one spacing or a coordinate for each"
        )
    is_even = not np.ndim(spacing)
    steps = spacing if is_even else _along(np.diff(floats(spacing)), axis, f.ndim)
    before, after, first, last = [steps] * 4 if is_even else (steps[:-1], steps[1:], steps[:1], steps[-1:])
    chords = np.diff(f, axis=axis) / steps
    bends = np.diff(chords, axis=axis) / (before + after)
    inner = (
        (_part(f, axis, 2) - _part(f, axis, 0, -2)) / (2 * steps)
        if is_even
        else _part(chords, axis, 0, -1) + before * bends
    )
    left, right = _part(chords, axis, 0, 1), _part(chords, axis, -1)
    if edge_order == 2:
        left, right = left - first * _part(bends, axis, 0, 1), right + last * _part(bends, axis, -1)
    return np.concatenate([left, inner, right], axis).astype(f.dtype)


@implements(np.gradient)
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = floats(f)
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    spacings = (
        varargs * len(axes)
        if len(varargs) == 1 and not np.ndim(varargs[0])
        else varargs or (1.0,) * len(axes)
    )
    if len(spacings) != len(axes) or edge_order not in (1, 2):
        raise ValueError(
            "numpy.gradient takes a spacing for each axis, or one for all, and edge_order 1 or 2"
        )
    slopes = [_slopes(f, spacing, k, edge_order) for spacing, k in zip(spacings, axes)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@implements(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = array(y)
    position = normalize_axis_index(axis, y.ndim)
    if x is not None:
        x = array(x)
        dx = _along(np.diff(x), position, y.ndim) if x.ndim == 1 else np.diff(x, axis=axis)
    return np.sum(dx * (_part(y, position, 1) + _part(y, position, 0, -1)) / 2.0, axis)


@implements(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    x, xp, fp = (traced(array(given).astype(np.float64)) for given in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(
            f"numpy.interp: xp and fp have shapes {xp.shape} and {fp.shape}, but must be equal vectors"
        )
    if period is not None:
        period, left, right = abs(period), None, None
        x, order = x % period, np.argsort(xp := xp % period)
        xp, fp = xp[order], fp[order]
        xp, fp = (
            np.concatenate([xp[-1:] - period, xp, xp[:1] + period]),
            np.concatenate([fp[-1:], fp, fp[:1]]),
        )
    is_below, is_above = x < xp[0], x > xp[-1]
    end = np.clip(np.searchsorted(xp, x, "right"), 1, xp.size - 1)
    start = np.maximum(end - 1, 0)
    width = xp[end] - xp[start]
    share = np.where(is_below | is_above, 0.0, x - xp[start]) / np.where(width == 0, 1.0, width)
    y = np.where(width == 0, fp[end], fp[start] + share * (fp[end] - fp[start]))
    return np.where(
        is_below, fp[0] if left is None else left, np.where(is_above, fp[-1] if right is None else right, y)
    )


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    x = array(x)
    y = np.zeros_like(x)
    for coefficient in array(p):
        y = y * x + coefficient
    return y


@implements(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    long, short = sorted([np.atleast_1d(array(a)), np.atleast_1d(array(v))], key=len, reverse=True)
    if long.ndim != 1 or short.ndim != 1 or not short.size or mode not in ("full", "same", "valid"):
        raise ValueError(
            "numpy.convolve takes two vectors that are not empty, and mode 'full', 'same' or 'valid'"
        )
    width = {"full": short.size - 1, "same": short.size // 2, "valid": 0}[mode]
    y = ops.conv1d(*promoted(long[None, None], short[None, None, ::-1]), padding=width)[0, 0]
    return like_integers(y[: long.size] if mode == "same" else y, (long, short))


@implements(np.correlate)
def _correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = array(a), array(v)
    return _convolve(a, v[::-1], mode) if len(a) >= len(v) else _convolve(v, a[::-1], mode)[::-1]


@implements(np.bincount)
def _bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    ids = known(x, "The first argument of numpy.bincount, which sets the length (see segment_reduce),")
    counts = np.bincount(ids, minlength=minlength)
    return (
        counts if weights is None else ops.segment_reduce(array(weights).astype(np.float64), ids, len(counts))
    )


# Sorting


@implements(np.argsort)
def _argsort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    if not is_unknown(a):
        return np.argsort(known(a, ""), axis, kind, stable=stable)
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    if not is_integer(a) or a.dtype.itemsize < 8:
        return ops.argsort(a, axis)
    by_low = ops.argsort(a & (2**32 - 1), axis)  # float64 holds half of the bits at a time
    return np.take_along_axis(by_low, ops.argsort(np.take_along_axis(a >> 32, by_low, axis), axis), axis)


@implements(np.sort)
def _sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    return np.take_along_axis(a, _argsort(a, axis), axis) if is_integer(a) else ops.sort(a, axis)


@implements(np.partition)
def _partition(a: Any, kth: Any, axis: int | None = -1, kind: Any = None) -> Any:
    """A sorted array is partitioned at every position."""
    np.partition(np.zeros(a.size if axis is None else a.shape[axis]), kth)  # checks it
    return _sort(a, axis)


@implements(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    if not any(map(is_unknown, (a, v, sorter))):
        return on_values(np.searchsorted)(a, v, side, sorter)
    if side not in ("left", "right") or np.ndim(a) != 1:
        raise ValueError("numpy.searchsorted takes a vector, and side 'left' or 'right'")
    a, v = traced(stop_gradient(a)), array(v)
    a, count = a if sorter is None else a[sorter], np.zeros_like(v, np.int64)
    for bit in reversed(range(a.size.bit_length())):
        probe = np.minimum(count + (1 << bit), a.size)
        last = a[probe - 1]
        is_past = (
            (last <= v) | np.isnan(v) if side == "right" else (last < v) | (np.isnan(v) & ~np.isnan(last))
        )
        count = np.where(is_past, probe, count)
    return count


@views(np.unique)
def _unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    **options: Any,
) -> Any:
    """The gradient goes to the first of equal elements."""
    values = known(ar, "The argument of numpy.unique, whose result's size depends on its values,")
    _, first, *others = np.unique(values, True, return_inverse, return_counts, axis, **options)  # type: ignore[call-overload]
    found = np.take(ar, first, axis), *([first] if return_index else []), *others
    return found if len(found) > 1 else found[0]


def _unique_with(function: Method) -> Method:
    def call(x: Any) -> Any:
        values = _unique(x, equal_nan=False)
        if function is np.unique_values:
            return values
        found = np.unique_all(known(x, ""))._asdict() | {"values": values}
        kind = type(function(np.zeros(1)))
        return kind(*[found[name] for name in kind._fields])

    return call


for _function in np.unique_values, np.unique_counts, np.unique_inverse, np.unique_all:
    views(_function)(_unique_with(_function))
