"""NumPy's reductions, running totals and statistics, and the methods of its ufuncs."""

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..layouts import follow_layout
from ..mutable import Mutable, is_unknown
from ..primitives import along
from ..tape import ops
from . import integers
from .table import Method, Unsupported, implements, views
from .values import array, constant, floats, is_integer, known, promoted, traced, writable


def _axes(a: Any, axis: Any) -> tuple[int, ...]:
    return normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)


def as_rows(a: Any, axis: Any, keepdims: bool) -> tuple[Any, tuple[int, ...]]:
    """`a` as a matrix whose rows are what `axis` reduces, and the shape of the reduction's result."""
    axes = _axes(a, axis)
    others = [k for k in range(a.ndim) if k not in axes]
    lengths = [math.prod(a.shape[k] for k in group) for group in (others, axes)]
    shape = [1 if k in axes else length for k, length in enumerate(a.shape) if keepdims or k not in axes]
    return a.transpose([*others, *axes]).reshape(lengths), tuple(shape)


def _reduced(name: str, a: Any, axis: Any, keepdims: bool, **options: Any) -> Any:
    axis = None if not np.ndim(a) and axis in (0, -1) else axis
    op = functools.partial(getattr(ops, name), axis=axis, keepdims=bool(keepdims), **options)
    if name == "sum" and is_integer(a):
        result = integers.linear(op, a, np.sum(np.zeros(1, a.dtype)).dtype)
    elif name == "prod" and is_integer(a):
        result = _folded(np.multiply, a.astype(np.prod(np.zeros(1, a.dtype)).dtype), axis, keepdims)
    elif name.endswith(("max", "min")) and is_integer(a):
        result = integers.extreme(name, ops, a, axis, keepdims)
    else:
        result = op(a)
    return follow_layout(result, lambda a: np.sum(a, axis, keepdims=keepdims), (a,))


def _folded(ufunc: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    """The reduction by an associative and commutative `ufunc`, which joins halves."""
    rows, shape = as_rows(a, axis, keepdims)
    if ufunc.identity is not None:
        rows = np.concatenate([np.full_like(rows, ufunc.identity, shape=(len(rows), 1)), rows], 1)
    elif not rows.shape[1]:
        raise ValueError(f"numpy.{ufunc.__name__} has no identity, so it cannot reduce an empty axis")
    while half := rows.shape[1] // 2:
        rows = np.concatenate([ufunc(rows[:, :half], rows[:, half : 2 * half]), rows[:, 2 * half :]], 1)
    return rows.reshape(shape).copy()


def _scanned(ufunc: Any, a: Any, axis: int) -> Any:
    """The running totals by an associative `ufunc`. Each step doubles how far back they reach."""
    axis, reach = normalize_axis_index(axis, a.ndim), 1
    while reach < a.shape[axis]:
        joined = ufunc(a[along(axis, slice(-reach))], a[along(axis, slice(reach, None))])
        a, reach = np.concatenate([a[along(axis, slice(reach))], joined], axis), 2 * reach
    return a.copy()


_JOINS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum, "logsumexp": np.logaddexp}


def _total(name: str) -> Method:
    ufunc = _JOINS[name]

    def reduce(
        a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        a = array(a)
        if where is not True:
            if ufunc.identity is None and initial is None:
                raise ValueError(f"numpy.{name} has no identity, so where= needs initial=")
            a = np.where(where, a, initial if ufunc.identity is None else a.dtype.type(ufunc.identity))
        result = _reduced(name, a, axis, keepdims)
        return result if initial is None else ufunc(result, initial)

    return reduce


def _count(a: Any, where: Any, axis: Any, keepdims: bool) -> Any:
    return ops.sum(np.broadcast_to(array(where), a.shape), axis, keepdims).astype(a.dtype)


@views(np.mean)
def _mean(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    if where is True:
        return _reduced("mean", a, axis, keepdims)
    a = floats(a)
    return ops.divide(ops.sum(np.where(where, a, 0.0), axis, keepdims), _count(a, where, axis, keepdims))


def _spread(name: str) -> Method:
    def reduce(
        a: Any,
        axis: Any = None,
        *,
        ddof: Any = 0,
        keepdims: bool = False,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> Any:
        ddof = ddof if correction is None else correction
        if where is True and mean is None and not isinstance(ddof, float):
            return _reduced(name, a, axis, keepdims, ddof=ddof)
        a = floats(a)
        gaps = np.where(where, a, 0.0) - (
            _mean(a, axis, keepdims=True, where=where) if mean is None else mean
        )
        gaps, freedom = np.where(where, gaps, 0.0), np.maximum(_count(a, where, axis, keepdims) - ddof, 0)
        if name == "var":
            return ops.divide(ops.squared_norm(gaps, axis, keepdims), freedom)
        return ops.divide(ops.norm(gaps, axis, keepdims), np.sqrt(freedom))

    return reduce


def _position(name: str) -> Method:
    return lambda a, axis=None, *, keepdims=False: _reduced(name, a, axis, keepdims)


def _running(name: str, ufunc: Any) -> Method:
    def scan(a: Any, axis: int | None = None) -> Any:
        line, along_axis = (a.reshape(-1), 0) if axis is None or not a.ndim else (a, axis)
        op = functools.partial(getattr(ops, name), axis=along_axis)
        if not is_integer(a):
            result = op(line)
        else:
            dtype = np.cumsum(np.zeros(1, a.dtype)).dtype
            result = (
                integers.linear(op, line, dtype)
                if ufunc is np.add
                else _scanned(ufunc, line.astype(dtype), along_axis)
            )
        return follow_layout(result, lambda a: np.cumsum(a, axis), (a,))

    return scan


def _cumulative(function: Method, identity: int) -> Method:
    def scan(x: Any, *, axis: int | None = None, include_initial: bool = False) -> Any:
        if axis is None and x.ndim > 1:
            raise ValueError(f"a cumulative function needs an axis for an array of {x.ndim} dimensions")
        y = function(x, axis)
        widths = [(int(include_initial and k == (axis or 0) % y.ndim), 0) for k in range(y.ndim)]
        return np.pad(y, widths, constant_values=identity)

    return scan


def _without_nan(function: Method, stand_in: float) -> Method:
    return lambda a, axis=None, **options: function(
        np.where(np.isnan(a), a.dtype.type(stand_in), a), axis, **options
    )


def _nan_extreme(function: Method, loser: float) -> Method:
    def reduce(a: Any, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
        if is_integer(a):
            return function(a, axis, keepdims=keepdims, **options)
        y = function(np.where(np.isnan(a), loser, a), axis, keepdims=keepdims, **options)
        return (
            y if "initial" in options else np.where(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, y)
        )

    return reduce


def _of_numbers(function: Method) -> Method:
    return lambda a, axis=None, *, where=True, **options: function(
        a, axis, where=~np.isnan(a) & where, **options
    )


def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(a != 0, axis, keepdims=keepdims)


views(np.sum)(_total("sum"))
views(np.prod)(_total("prod"))
views(np.max, np.amax)(_total("max"))
views(np.min, np.amin)(_total("min"))
views(np.var)(_spread("var"))
views(np.std)(_spread("std"))
views(np.argmax)(_position("argmax"))
views(np.argmin)(_position("argmin"))
views(np.cumsum)(_running("cumsum", np.add))
views(np.cumprod)(_running("cumprod", np.multiply))
views(np.cumulative_sum)(_cumulative(np.cumsum, 0))
views(np.cumulative_prod)(_cumulative(np.cumprod, 1))
views(np.ptp)(
    lambda a, axis=None, *, keepdims=False: (
        np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)
    )
)
views(np.count_nonzero)(_count_nonzero)
views(np.any)(
    lambda a, axis=None, *, keepdims=False, where=True: ops.sum((a != 0) & where, axis, keepdims) > 0
)
views(np.all)(
    lambda a, axis=None, *, keepdims=False, where=True: ops.sum((a == 0) & where, axis, keepdims) == 0
)
views(np.nansum)(_without_nan(np.sum, 0))
views(np.nanprod)(_without_nan(np.prod, 1))
views(np.nancumsum)(_without_nan(np.cumsum, 0))
views(np.nancumprod)(_without_nan(np.cumprod, 1))
views(np.nanmax)(_nan_extreme(np.max, -np.inf))
views(np.nanmin)(_nan_extreme(np.min, np.inf))
views(np.nanmean)(_of_numbers(np.mean))
views(np.nanvar)(_of_numbers(np.var))
views(np.nanstd)(_of_numbers(np.std))


def _nan_position(function: Method, own: Method, loser: float) -> Method:
    """Where values cannot be read, a line of NaN alone gives 0 in place of NumPy's error."""

    def find(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        if is_unknown(a):
            return own(np.where(np.isnan(a), loser, a), axis, keepdims=keepdims)
        return function(known(a, ""), axis, keepdims=keepdims)

    return find


views(np.nanargmax)(_nan_position(np.nanargmax, np.argmax, -np.inf))
views(np.nanargmin)(_nan_position(np.nanargmin, np.argmin, np.inf))


@views(np.average)
def _average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a, weights = (array(a), None) if weights is None else promoted(a, weights)
    y = ops.average(a, axis, weights, keepdims)
    if not returned:
        return y
    if weights is None:
        return y, np.full_like(y, a.size / max(y.size, 1))
    total = np.sum(weights, axis, keepdims=keepdims) if weights.shape == a.shape else np.sum(weights)
    return y, np.zeros_like(y) + total


# Order statistics

_BETWEEN: dict[str, Method] = {
    "linear": lambda position: position,
    "lower": np.floor,
    "higher": np.ceil,
    "nearest": np.rint,
    "midpoint": lambda position: (np.floor(position) + np.ceil(position)) / 2,
}
"""What each method makes of a position between two of the sorted elements."""


def _quantile(ignores_nan: bool, whole: int) -> Method:
    def quantile(a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False) -> Any:
        if method not in _BETWEEN:
            raise Unsupported(f"method={method!r}")
        if not is_unknown(q) and not np.all(
            (np.asarray(known(q, "")) >= 0) & (np.asarray(known(q, "")) <= whole)
        ):
            raise ValueError(f"q is {known(q, '')}, but must lie between 0 and {whole}")
        rows, shape = as_rows(floats(a), axis, keepdims)
        dtype = rows.dtype if type(q) in (int, float) else np.result_type(rows.dtype, floats(q).dtype)
        ordered, shares = ops.sort(rows), floats(q).reshape(1, -1) / whole
        last = np.sum(~np.isnan(rows), 1, keepdims=True) - 1 if ignores_nan else rows.shape[1] - 1
        is_valid = (shares >= 0) & (shares <= 1)
        position = _BETWEEN[method](np.where(is_valid, shares, 0.0) * np.maximum(last, 0))
        low = np.floor(position)
        below, above = (
            np.take_along_axis(ordered, index.astype(np.int64), 1) for index in (low, np.ceil(position))
        )
        weight = (position - low).astype(dtype)
        y = np.where(weight == 0, below, (1 - weight) * below + weight * above)
        y = np.where(is_valid if ignores_nan else is_valid & ~np.isnan(ordered[:, -1:]), y, np.nan)
        return y.T.reshape(np.shape(q) + shape)

    return quantile


def _median(quantile: Method) -> Method:
    return lambda a, axis=None, *, keepdims=False: quantile(a, 0.5, axis, keepdims=keepdims)


implements(np.median)(_median(implements(np.quantile)(_quantile(False, 1))))
implements(np.nanmedian)(_median(implements(np.nanquantile)(_quantile(True, 1))))
implements(np.percentile)(_quantile(False, 100))
implements(np.nanpercentile)(_quantile(True, 100))


@implements(np.cov)
def _cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    parts = [array(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in parts):
        raise ValueError("numpy.cov takes arrays of at most two dimensions")
    rows = np.concatenate([x.T if x.ndim == 2 and not rowvar else np.atleast_2d(x) for x in parts])
    rows, ddof = rows.astype(dtype or np.float64), int(not bias) if ddof is None else ddof
    factors = [floats(weights) for weights in (fweights, aweights) if weights is not None]
    weights = functools.reduce(np.multiply, factors) if factors else None
    gaps = rows - np.average(rows, 1, weights, keepdims=True)
    if weights is None:
        return ((gaps @ gaps.T) / max(rows.shape[1] - ddof, 0)).squeeze()
    total = np.sum(weights)
    freedom = total - ddof * (1 if aweights is None else np.sum(weights * factors[-1]) / total)
    return ((gaps * weights) @ gaps.T / freedom).squeeze()


@implements(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    covariance = _cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    deviations = np.sqrt(np.diagonal(covariance))
    return np.clip(covariance / deviations[:, None] / deviations, -1, 1)


# The methods of ufuncs

_ASSOCIATIVE = "maximum minimum fmax fmin hypot logaddexp2 logical_and logical_or logical_xor bitwise_and \
    bitwise_or bitwise_xor".split()
_SCANS: dict[Any, Method] = {
    np.add: np.cumsum,
    np.multiply: np.cumprod,
    np.logaddexp: lambda a, axis: ops.logcumsumexp(a, axis),
}
_SCATTERS = {np.add: "sum", np.subtract: "sum", np.multiply: "prod", np.maximum: "max", np.minimum: "min"}


def _operand(ufunc: Any, a: Any) -> Any:
    if ufunc.__name__ not in _ASSOCIATIVE:
        raise Unsupported("traced values")
    return traced(a != 0) if ufunc.__name__.startswith("logical") else a


def _reduce(
    ufunc: Any, array: Any, axis: Any = 0, *, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    axis = axis if np.ndim(array) else None
    for name, join in _JOINS.items():
        if join is ufunc:
            return _total(name)(array, axis, keepdims=keepdims, initial=initial, where=where)
    if where is not True:
        raise Unsupported("where=")
    result = _folded(ufunc, _operand(ufunc, array), axis, keepdims)
    return result if initial is None else ufunc(result, initial)


def _accumulate(ufunc: Any, array: Any, axis: int = 0) -> Any:
    return _SCANS[ufunc](array, axis) if ufunc in _SCANS else _scanned(ufunc, _operand(ufunc, array), axis)


def _outer(ufunc: Any, a: Any, b: Any) -> Any:
    a, b = array(a), array(b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)


def _at(ufunc: Any, a: Any, indices: Any, b: Any = None) -> None:
    if ufunc not in _SCATTERS or is_integer(a):
        raise Unsupported("traced values")
    if not isinstance(a, Mutable):
        writable(f"numpy.{ufunc.__name__}.at", a)
    numbers = traced(constant(np.arange(a.size, dtype=np.float64).reshape(a.shape), a))[indices].astype(
        np.int64
    )
    source = np.broadcast_to(-array(b) if ufunc is np.subtract else array(b), numbers.shape).astype(a.dtype)
    a[...] = ops.scatter_reduce(a.ravel(), numbers.ravel(), source.ravel(), 0, _SCATTERS[ufunc]).reshape(
        a.shape
    )


UFUNC_METHODS: dict[str, Method] = {"reduce": _reduce, "accumulate": _accumulate, "outer": _outer, "at": _at}
