"""From an optimizer's arguments, each an array or nested containers of them, to a checked `Table`."""

from typing import Any

import numpy as np
from numpy import ndarray

from ..._compiler.halves import is_float
from ..._dispatch.convert import Call, as_array, assign, in_dtype, writable
from ..._dispatch.dtypes import FLOAT32, FLOAT64, INT64, common_dtype
from ..._dispatch.front import Array, ceil_div, fail
from ..._dispatch.groups import flattened
from ..._dispatch.kinds import Indices, kind_of
from ..._runtime import duplicate, empty, gpu
from .entries import blank_entries, check_gradient, check_state, enter, enter_rows
from .half_state import saturate
from .overlaps import overlapping_pair, suspects
from .scan import scan
from .steady import steady_table
from .table import BLOCK, DETAILS, FIRST_BLOCK, GRAD, PARAM, Staged, Table

_SEQUENCES = list, tuple


def tabulate(names: tuple[str, ...], arguments: tuple[Any, ...], rows: Any) -> Table:
    """Check the `arguments`, which are in the order of their roles, and describe them. See `release`."""
    if rows is not None:
        return _from_containers(names, arguments, rows)
    columns = _as_columns(arguments)
    return _scanned(columns) or steady_table(columns, lambda: _from_containers(names, arguments, None))


def _from_containers(names: tuple[str, ...], arguments: tuple[Any, ...], rows: Any) -> Table:
    paths, columns = flattened(dict(zip(names, arguments), **({} if rows is None else {"rows": rows})))
    each_rows = columns.pop("rows", [None] * len(paths))

    def describe() -> Table:
        groups = zip(zip(*columns.values()), each_rows, paths)
        return _described([_checked(names, *group) for group in groups], len(names))

    if rows is not None:
        return describe()
    flat = tuple(map(tuple, columns.values()))
    return _scanned(flat) or steady_table(flat, describe)


def _as_columns(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """A tuple for each role, which holds its arrays unless they are nested."""
    if isinstance(arguments[PARAM], _SEQUENCES):
        return tuple([tuple(item) if isinstance(item, _SEQUENCES) else () for item in arguments])
    return tuple(zip(arguments))


def _scanned(columns: tuple[Any, ...]) -> Table | None:
    """The table, if these are the usual arrays that `scan` takes."""
    first = columns[PARAM][0] if columns[PARAM] else None
    if type(first) is ndarray and ((dtype := first.dtype) is FLOAT32 or dtype is FLOAT64):
        entries = np.empty((len(columns[PARAM]), len(columns), DETAILS), INT64)
        if (blocks := scan(id(columns), id(dtype), dtype.itemsize, entries)) >= 0:
            return Table(entries, blocks, first, columns, ())
    return None


def release(table: Table) -> None:
    """End a call. Until here the table keeps its arrays alive."""
    for staged in table.staged:
        saturate(staged)
        assign(staged.array, staged.stand_in)


def in_callers_dtype(y: Array, table: Table) -> Array:
    """A result of the kernels, in half precision if all the data was."""
    halves = [staged.array.dtype for staged in table.staged if staged.array.itemsize == 2]
    return in_dtype(y, common_dtype(halves)) if halves and len(halves) == len(table.entries) else y


class _Group:
    """One parameter's arrays by role, their names, and its `rows`."""

    def __init__(self, names: list[str], arrays: list[Any], rows: Array | None) -> None:
        self.names, self.arrays, self.rows = names, arrays, rows


def check_group(names: list[str], arrays: list[Any], rows: Any) -> None:
    """Check the shapes and dtypes of one parameter's `arrays`, which are in the order of their roles."""
    param = arrays[PARAM]
    is_half = param.dtype.itemsize == 2
    if not is_float(param.dtype):
        fail(TypeError, "{} is updated in place, so it must hold floats, not {}", names[PARAM], param.dtype)
    for role, (name, x) in enumerate(zip(names, arrays)):
        if role == GRAD:
            check_gradient(name, x, rows, param.shape)
        elif x.dtype.char != param.dtype.char and not (is_half and x.dtype.char == FLOAT32.char):
            message = "{} has dtype {}, but its parameter has dtype {}" + ": use float32 state" * is_half
            fail(TypeError, message, name, x.dtype, param.dtype)
        else:
            check_state(name, role, x, param.shape)


def _checked(bare_names: tuple[str, ...], values: tuple[Any, ...], rows: Any, path: str) -> _Group:
    names = [name + path for name in bare_names]
    arrays = [(as_array if role == GRAD else writable)(*pair) for role, pair in enumerate(zip(names, values))]
    if rows is not None:
        call, kind = Call(), kind_of(Indices)
        rows = call.read("rows" + path, kind, rows)
        call.settle()
        rows = call.convert("rows" + path, kind, rows)
    check_group(names, arrays, rows)
    if rows is None and arrays[PARAM].flags.f_contiguous:
        arrays = [x.T for x in arrays]  # any common order of the elements will do
    return _Group(names, arrays, rows)


def _check_one_device(groups: list[_Group]) -> None:
    named = [pair for group in groups for pair in zip((*group.names, "rows"), (*group.arrays, group.rows))]
    on_host = [name for name, x in named if type(x) is ndarray]
    if 0 < len(on_host) < sum(x is not None for _, x in named):
        fail(TypeError, "{} is on the host, but another argument is on a GPU: see to_device", on_host[0])


def _separate(groups: list[_Group]) -> None:
    """Reject updated arrays that overlap, and copy a gradient that may overlap one."""
    places = [(group, role) for group in groups for role in range(len(group.arrays))]
    updated: set[int] = set()
    readers: set[int] = set()
    for members in suspects([group.arrays[role] for group, role in places]):
        written = [i for i in members if places[i][1] != GRAD]
        if len(written) > 1:
            updated.update(written)
        if written:
            readers.update(i for i in members if places[i][1] == GRAD)
    doubtful = [places[i] for i in sorted(updated)]
    if doubtful and (pair := overlapping_pair([group.arrays[role] for group, role in doubtful])):
        names = [group.names[role] for group, role in (doubtful[i] for i in pair)]
        fail(ValueError, "{} and {} overlap, and both are updated", *names)
    for group, _ in (places[i] for i in readers):
        group.arrays[GRAD] = duplicate(group.arrays[GRAD])


def _described(groups: list[_Group], roles: int) -> Table:
    _check_one_device(groups)
    _separate(groups)
    params = [group.arrays[PARAM] for group in groups]
    dtype = FLOAT32 if max((x.itemsize for x in params), default=8) < 8 else FLOAT64
    entries = blank_entries(len(groups), roles, max((x.ndim for x in params), default=0))
    blocks, arrays, staged = 0, [], []
    for a, group in enumerate(groups):
        readables: list[Array] = []
        for role, x in enumerate(group.arrays):
            readable = in_dtype(x, dtype, not x.flags.aligned or (role == GRAD and group.rows is not None))
            if role != GRAD and not (x.dtype == dtype and x.flags.aligned):
                staged.append(Staged(x, readable, role, readables))
            enter(entries[a, role], readable)
            readables.append(readable)
        arrays += readables
        if group.rows is not None:
            rows = duplicate(group.rows)  # it could overlap an array that is updated
            arrays += [rows, enter_rows(entries[a, GRAD], rows, params[a].shape)]
        entries[a, PARAM, FIRST_BLOCK] = blocks
        blocks += ceil_div(params[a].size, BLOCK)
    if not groups or type(params[0]) is ndarray:
        return Table(entries, blocks, np.empty(1, dtype), arrays, staged)
    return Table(
        gpu().constant(entries, params[0]), blocks, empty((1,), params[0], dtype), tuple(arrays), staged
    )
