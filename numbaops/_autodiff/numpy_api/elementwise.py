"""NumPy's and SciPy's functions of each element, and the questions about an array that have no slope."""

import functools
from typing import Any

import numpy as np

from ..._dispatch.records import FUNCTIONS as OUR_FUNCTIONS
from ..._lang import trace
from ..._lang.expressions.numpy_functions import UFUNCS
from ..._ops.elementwise.define import derived_op
from ..layouts import follow_layout
from ..mutable import Mutable, is_unknown, read
from ..shortcuts import shortcut_for
from ..tape import is_live, ops
from .table import FUNCTIONS, Method, implements, views
from .values import are_integers, array, computed, copy, is_integer, known, on_values, promoted

_OUR_NAMES = {"absolute": "abs", "expit": "sigmoid", "log_expit": "log_sigmoid", "psi": "digamma"}

_STEPS = "less less_equal greater greater_equal equal not_equal isnan isinf isfinite signbit floor ceil rint \
    trunc logical_and logical_or logical_xor logical_not spacing"
"""The ufuncs that are constant in pieces."""


def for_ufunc(ufunc: np.ufunc) -> Method | None:
    """The op of the same name, or else one that is made from the ufunc's formula."""
    name = _OUR_NAMES.get(ufunc.__name__, ufunc.__name__)
    if name in _STEPS.split() or not any(kinds.endswith("d") for kinds in ufunc.types):
        return on_values(ufunc)
    if name in OUR_FUNCTIONS and OUR_FUNCTIONS[name].formula:
        return _mapping(ufunc, OUR_FUNCTIONS[name].public, shortcut_for(OUR_FUNCTIONS[name]))
    return _mapping(ufunc, None) if name in UFUNCS else None


def _mapping(function: Any, op: Method | None, shortcut: Method | None = None) -> Method:
    def call(*operands: Any) -> Any:
        if shortcut and (result := shortcut(*operands)) is not None:
            return result
        if are_integers(operands) or not (op or any(is_live(read(x)) for x in operands)):
            if (result := computed(function, operands)) is not NotImplemented:
                return result
            if not any(map(is_unknown, operands)):
                return on_values(function)(*operands)
        return follow_layout((op or _op_for(function))(*promoted(*operands)), function, operands)

    return call


@functools.cache
def _op_for(function: Any) -> Method:
    names = ["x"] if getattr(function, "nin", 1) == 1 else ["a", "b"]
    return derived_op(function.__name__, names, None, trace(function, len(names))).forward.public


views(np.positive, np.conjugate)(lambda x: copy(x))
views(np.real)(lambda val: val)
views(np.real_if_close)(lambda a, tol=100: a)
views(np.imag)(lambda val: np.broadcast_to(np.zeros_like(val, shape=()), val.shape))
views(np.sinc)(_mapping(np.sinc, None))
views(np.angle)(
    lambda z, deg=False: np.signbit(z).astype(np.result_type(z.dtype, 1.0)) * (180 if deg else np.pi)
)
views(np.fix)(lambda x: np.trunc(x))
views(np.isposinf)(lambda x: x == np.inf)
views(np.isneginf)(lambda x: x == -np.inf)


@implements(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    if not is_unknown(a):
        return on_values(np.round)(a, decimals)
    if is_integer(a) and decimals >= 0:
        return a
    scale = 10.0 ** abs(decimals)
    return (np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale).astype(a.dtype)


@views(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if not is_integer(a) and all(bound is None or np.isscalar(bound) for bound in (low, high)):
        return follow_layout(ops.clip(a, low, high), np.negative, (a,))
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@views(np.nan_to_num)
def _nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if is_integer(x):
        return x.copy() if copy else x
    largest = np.finfo(x.dtype).max
    y = np.where(x == np.inf, largest if posinf is None else posinf, x)
    y = np.where(np.isnan(x), nan, np.where(x == -np.inf, -largest if neginf is None else neginf, y))
    if not copy and not x.is_scalar:
        x[...] = y
        return x
    return y


@views(np.ldexp)
def _ldexp(x: Any, exponent: Any) -> Any:
    """The power may overflow where the result does not, so it is applied in thirds."""
    x, exponent = array(x), array(exponent)
    dtype = np.result_type(x.dtype, 1.0)
    limit = 3 * (np.finfo(dtype).maxexp - 2)
    exponent = np.clip(exponent.astype(np.int64), -limit, limit)
    for third in exponent // 3, (exponent + 1) // 3, (exponent + 2) // 3:
        x = x * np.exp2(third.astype(dtype))
    return x


@views(np.frexp)
def _frexp(x: Any) -> Any:
    exponent = on_values(np.frexp)(x)[1]
    return _ldexp(x, -exponent), exponent


@views(np.nextafter)
def _nextafter(x: Any, towards: Any) -> Any:
    found, start = on_values(np.nextafter)(x, towards), known(x, "An argument of numpy.nextafter")
    return np.where(np.isfinite(start), x + (found - np.where(np.isfinite(start), start, 0)), found)


@views(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = array(a), array(b)
    is_close = ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return is_close | (np.isnan(a) & np.isnan(b)) if equal_nan else is_close


views(np.allclose)(
    lambda a, b, rtol=1e-5, atol=1e-8, equal_nan=False: np.all(_isclose(a, b, rtol, atol, equal_nan))
)
views(np.shape)(lambda a: a.shape)
views(np.ndim)(lambda a: a.ndim)
views(np.size)(lambda a, axis=None: np.size(a.layout, axis))


def _of_types(function: Method) -> Method:
    """For a function that reads only shapes and dtypes."""

    def blank(x: Any) -> Any:
        return np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, Mutable) else x

    return lambda *args, **kwargs: function(*map(blank, args), **kwargs)


for _name in "result_type can_cast common_type iscomplexobj isrealobj iscomplex isreal".split():
    views(getattr(np, _name))(_of_types(getattr(np, _name)))
for (
    _name
) in "nonzero flatnonzero argwhere argpartition lexsort digitize isin array_equal array_equiv".split():
    views(getattr(np, _name))(on_values(getattr(np, _name)))
for _name in "tril_indices_from triu_indices_from diag_indices_from".split():
    FUNCTIONS[getattr(np, _name)] = _of_types(getattr(np, _name))
