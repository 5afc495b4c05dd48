"""What `arguments` does, for arrays and nested tuples of them inside a user's compiled function."""

from typing import Any

import numpy as np
from numba import types

from ..._compiler.tuples import each, picker
from ..._dispatch.compiled_arrays import clean, clean_strided, extent_of
from ..._dispatch.front import Array, ceil_div, compiled_as, fail, inline
from ..._dispatch.groups import flattened
from ..._lang import compiled, value_of
from .arguments import in_callers_dtype, release, tabulate
from .entries import blank_entries, check_gradient, check_state, enter, enter_rows
from .table import BLOCK, FIRST_BLOCK, GRAD, PARAM, SIZE, Table


class _Leaf:
    """The Numba type of what lies at a `place` in nested tuples."""

    def __init__(self, typ: Any, place: list[int]) -> None:
        self.typ, self.place = typ, place
        self.ndim = getattr(typ, "ndim", 0)


def _tree(typ: Any, place: list[int]) -> Any:
    """Python's tuples in the form of the Numba type `typ`."""
    if isinstance(typ, types.BaseTuple):
        return tuple([_tree(part, [*place, k]) for k, part in enumerate(typ)])
    return None if typ == types.none else _Leaf(typ, place)


@compiled
def _count_meeting(extents: Array, low: int, high: int) -> int:
    """How many rows of `extents` have addresses from `low` to `high`."""
    count = 0
    for k in range(len(extents)):
        count += (low < extents[k, 1]) & (extents[k, 0] < high)
    return count


@inline
def _extent(x: Array) -> tuple[int, int]:
    return extent_of(x) if x.size else (0, 0)


@inline
def _enter_updated(number: int, name: str, x: Array, param: Array, entries: Array, extents: Array) -> None:
    """Check an array, and write the entry and the row of `extents` with this `number`."""
    (a, role), (low, high) = divmod(number, entries.shape[1]), _extent(x)
    check_state(name, role, x, param.shape)
    if _count_meeting(extents[:number], low, high):
        fail(ValueError, "{} overlaps another array that is updated", name)
    extents[number, 0], extents[number, 1] = low, high
    enter(entries[a, role], x)


@inline
def _enter_gradient(
    a: int, name: str, given: Array, rows: Any, param: Array, entries: Array, extents: Array
) -> Any:
    """Check and enter the gradient of parameter `a`. Gives the arrays that its entry points to."""
    indices = _own_indices(rows)
    grad = _readable(given, indices, param)
    check_gradient(name, grad, indices, param.shape)
    low, high = _extent(grad)
    if _count_meeting(extents, low, high):
        grad = grad.copy()
    enter(entries[a, GRAD], grad)
    return grad, indices, enter_rows(entries[a, GRAD], indices, param.shape)


@inline
def _own_indices(rows: Any) -> Any:
    return None if rows is None else clean(rows, np.int64).copy()


@inline
def _readable(grad: Array, rows: Array | None, param: Array) -> Any:
    if rows is None:
        return clean_strided(grad, param.dtype)
    return clean(grad, param.dtype)


@inline
def _number_blocks(entries: Array) -> int:
    blocks = 0
    for a in range(len(entries)):
        entries[a, PARAM, FIRST_BLOCK] = blocks
        blocks += ceil_div(entries[a, PARAM, SIZE], BLOCK)
    return blocks


def _check_type(name: str, role: int, leaf: Any, first: Any) -> None:
    """`first` is the first parameter's leaf, which is checked first."""
    typ = leaf.typ if type(leaf) is _Leaf else "None" if leaf is None else "a tuple"
    if not isinstance(typ, types.Array) or not isinstance(
        typ.dtype, types.Float | types.Integer | types.Boolean
    ):
        fail(TypeError, "{} must be a real array, not {}. Compiled code takes tuples of them too", name, typ)
    if role != GRAD and not (isinstance(typ.dtype, types.Float) and typ.mutable and typ.aligned):
        fail(TypeError, "{} is updated in place, so it must be a writable array of floats, not {}", name, typ)
    if role != GRAD and typ.dtype != first.typ.dtype:
        other = (
            "in compiled code all must have the first one's" if role == PARAM else "its parameter has dtype"
        )
        fail(TypeError, "{} has dtype {}, but {} {}", name, typ.dtype, other, first.typ.dtype)


@compiled_as(tabulate, literals=True)
def _tabulate(names: Any, arguments: Any, rows: Any) -> Any:
    if getattr(arguments[PARAM], "instance_class", None) is Table:  # see `recorded`
        return lambda names, arguments, rows: arguments[0]
    trees = _tree(arguments, [0])
    paths, columns = flattened(dict(zip(value_of(names), trees), rows=_tree(rows, [1])))
    sparse, groups = columns.pop("rows"), list(zip(*columns.values()))
    count, roles = len(groups), len(columns)
    labels = tuple([name + path for path in paths for name in columns])
    leaves = [leaf for group in groups for leaf in group]
    for number, leaf in enumerate(leaves):
        _check_type(labels[number], number % roles, leaf, leaves[0])
    for path, leaf in zip(paths, sparse):
        typ = getattr(leaf, "typ", "a tuple")
        if leaf is not None and not isinstance(getattr(typ, "dtype", None), types.Integer):
            fail(TypeError, "rows{} must hold integers, not {}", path, typ)

    def places(column: Any) -> Any:
        return tuple([[2] if leaf is None else leaf.place for leaf in column])

    numbers = tuple([number for number in range(len(leaves)) if number % roles != GRAD])
    pick_updated = picker(
        (places([leaves[k] for k in numbers]), places([leaves[k - k % roles] for k in numbers]))
    )
    ordinals = tuple(range(count if roles > GRAD else 0))
    pick_gradients = picker(
        tuple([places(column[: len(ordinals)]) for column in (leaves[GRAD::roles], sparse, leaves[::roles])])
    )
    updated_names, grad_names = tuple([labels[k] for k in numbers]), labels[GRAD::roles][: len(ordinals)]
    rank = max([leaf.ndim for leaf in leaves], default=0)
    dtype = leaves[0].typ.dtype if leaves else types.float64

    def table(names: Any, arguments: Any, rows: Any) -> Table:
        given = arguments, rows, None
        (arrays, owners), (grads, indices, params) = pick_updated(given), pick_gradients(given)
        entries, extents = blank_entries(count, roles, rank), np.zeros((count * roles, 2), np.int64)
        each(_enter_updated, (numbers, updated_names, arrays, owners), entries, extents)
        kept = each(_enter_gradient, (ordinals, grad_names, grads, indices, params), entries, extents)
        return Table(entries, _number_blocks(entries), np.empty(1, dtype), (arrays, kept), ())

    return table


compiled_as(release)(lambda table: lambda table: None)
compiled_as(in_callers_dtype)(lambda y, table: lambda y, table: y)
