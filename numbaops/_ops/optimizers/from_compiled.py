"""What `arguments` does, for single arrays inside a user's compiled function."""

from typing import Any

import numpy as np
from numba import types

from ..._dispatch.compiled_arrays import clean, clean_strided, overlaps
from ..._dispatch.front import Array, ceil_div, compiled_as, empty, fail, inline
from ..._lang import value_of
from .arguments import in_callers_dtype, release, tabulate
from .entries import blank_entries, check_gradient, check_state, enter, enter_rows
from .table import BLOCK, GRAD, PARAM, Table


def _enter_updated(entries: Array, role: int, names: Any, arrays: Any, param: Array) -> None:
    """Check and enter `arrays`, the first of which has this `role`. Their types may differ."""


@compiled_as(_enter_updated)
def _compiled_enter_updated(entries: Any, role: Any, names: Any, arrays: Any, param: Any) -> Any:
    def enter_each(entries: Array, role: int, names: Any, arrays: Any, param: Array) -> None:
        x = arrays[0]
        check_state(names[0], role, x, param.shape)
        if overlaps(x, arrays[1:]):
            fail(ValueError, "{} overlaps another array that is updated", names[0])
        enter(entries[0, role], x)
        _enter_updated(entries, role + (2 if role == PARAM else 1), names[1:], arrays[1:], param)

    return enter_each if len(arrays) else lambda entries, role, names, arrays, param: None


@inline
def _table(names: Any, updated: Any, roles: int) -> Table:
    param = updated[PARAM]
    entries = blank_entries(1, roles, param.ndim)
    _enter_updated(entries, PARAM, names, updated, param)
    return Table(entries, ceil_div(param.size, BLOCK), empty((1,), param), updated, ())


def _with_gradient(names: Any, arguments: Any, rows: Any) -> Table:
    param, updated = arguments[PARAM], arguments[:1] + arguments[2:]
    indices = _own_indices(rows)
    grad = _readable(arguments[1], indices, param)
    check_gradient("grad", grad, indices, param.shape)
    if overlaps(grad, updated):
        grad = grad.copy()
    table = _table(names[:1] + names[2:], updated, len(arguments))
    enter(table.entries[0, GRAD], grad)
    order = enter_rows(table.entries[0, GRAD], indices, param.shape)
    return Table(table.entries, table.blocks, table.like, (updated, grad, indices, order), ())


@inline
def _own_indices(rows: Any) -> Any:
    return None if rows is None else clean(rows, np.int64).copy()


@inline
def _readable(grad: Array, rows: Array | None, param: Array) -> Any:
    if rows is None:
        return clean_strided(grad, param.dtype)
    return clean(grad, param.dtype)


@compiled_as(tabulate, literals=True)
def _tabulate(names: Any, arguments: Any, rows: Any) -> Any:
    for role, (name, typ) in enumerate(zip(value_of(names), arguments)):
        if not isinstance(typ, types.Array) or isinstance(typ.dtype, types.Complex):
            fail(TypeError, "{} must be one real array in compiled code, not {}", name, typ)
        if role != GRAD and not (isinstance(typ.dtype, types.Float) and typ.mutable and typ.aligned):
            fail(
                TypeError,
                "{} is updated in place, so it must be a writable array of floats, not {}",
                name,
                typ,
            )
        if role != GRAD and typ.dtype != arguments[PARAM].dtype:
            fail(
                TypeError,
                "{} has dtype {}, but its parameter has dtype {}",
                name,
                typ.dtype,
                arguments[0].dtype,
            )
    if rows != types.none and not isinstance(getattr(rows, "dtype", None), types.Integer):
        fail(TypeError, "rows must hold integers, not {}", rows)
    return (
        _with_gradient if len(arguments) > 1 else lambda names, arguments, rows: _table(names, arguments, 1)
    )


compiled_as(release)(lambda table: lambda table: None)
compiled_as(in_callers_dtype)(lambda y, table: lambda y, table: y)
