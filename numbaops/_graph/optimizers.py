"""Recording the ops that update groups of arrays. Each is one call, however many arrays there are."""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from .._autodiff.mutable import Mutable
from .._autodiff.rules import Arguments, rule_for
from .._compiler.errors import fail
from .._compiler.halves import is_half
from .._dispatch.dtypes import INT64
from .._dispatch.function import Function
from .._dispatch.groups import flattened
from .._ops.optimizers.arguments import check_group
from .._ops.optimizers.overlaps import overlapping_pair
from .._ops.optimizers.recorded import recorded_table
from .._runtime.arrays import empty
from .._runtime.placeholders import Placeholder
from .fronts import compiled_front
from .graph import COPY, Node, Routine, RunTime, Variable, instances, replaced
from .recorder import Recorder
from .trees import named_leaves

Columns = dict[str, tuple[Any, ...]]
"""By the name of an argument: what it holds for each parameter."""


def original(handle: Variable) -> Variable:
    """An op that works in place is given a private copy of each array. This is the variable behind one."""
    return handle.node.arguments[0]


def rebind(handle: Variable, value: Variable) -> None:
    """Make that copy stand for the array's new `value`."""
    handle.node.results = []
    handle.recorder.graph.nodes.append(Node(COPY, (value,), [handle]))


def record(recorder: Recorder, function: Function, arguments: Arguments, call: Callable[..., Any]) -> Any:
    """``call(recorder, function, arguments, in_python)`` records a call of the front."""
    kinds = function.arrays.items()
    given = {
        name: arguments[name] for name, kind in kinds if arguments[name] is not None or not kind.optional
    }
    paths, found = flattened(given)
    updates = [name for name in rule_for(function).updates if name in given]
    handles = [(name + path, x) for name in updates for path, x in zip(paths, found[name])]
    for name, x in handles:
        if type(x) is not Variable or original(x).is_weak:
            sort = "Python number" if type(x) is Variable else type(x).__name__
            fail(TypeError, "{} is written to, so it must be an array, not a {}", name, sort)
    columns = {
        name: tuple(
            [
                original(x) if name in updates else _read(recorder, name, path, x)
                for path, x in zip(paths, column)
            ]
        )
        for name, column in found.items()
    }
    _check_groups(paths, columns)
    variables = instances(Variable, tuple(columns.values()))
    dtypes = [x.dtype for name in updates for x in instances(Variable, columns[name])]
    if not paths or any(map(is_half, dtypes)) or any(x.on_gpu for x in variables):
        result, values = call(recorder, function, arguments | columns, True)
    else:
        result, values = _call_natively(recorder, function, arguments, columns, np.result_type(*set(dtypes)))
    for (_, handle), value in zip(handles, values, strict=True):
        rebind(handle, recorder.astype(value, handle.dtype))
    return result


def check_apart(function: Function, arguments: Arguments) -> None:
    """Reject views of one traced array that overlap, if the op updates both."""
    views = defaultdict(list)
    for name in rule_for(function).updates:
        for path, x in named_leaves(name, arguments[name]):
            if isinstance(x, Mutable):
                views[id(x.storage)].append((path, x))
    for sharing in views.values():
        if len(sharing) > 1 and (pair := overlapping_pair([x.layout for _, x in sharing])):
            first, second = (sharing[k][0] for k in sorted(pair))
            raise ValueError(f"{function.name}: {first} and {second} overlap, and both are updated")


def _read(recorder: Recorder, name: str, path: str, x: Any) -> Variable | None:
    if name != "rows":
        return recorder.lift(x, name + path)
    if x is None:
        return None
    rows = recorder.lift(x, name + path)
    if rows.dtype.kind not in "iu" and rows.size:
        fail(TypeError, "{} must hold integers, not {}", name + path, rows.dtype)
    return rows


def _check_groups(paths: list[str], columns: Columns) -> None:
    names = [name for name in columns if name != "rows"]
    for k, path in enumerate(paths):
        rows = columns["rows"][k] if "rows" in columns else None
        check_group([name + path for name in names], [columns[name][k] for name in names], rows)


def _call_natively(
    recorder: Recorder, function: Function, arguments: Arguments, columns: Columns, dtype: Any
) -> Any:
    """The kernels take one `dtype`. Run-time options go as plain arrays, which placeholders can stand for."""
    converted = {
        name: replaced(
            Variable, functools.partial(recorder.astype, dtype=INT64 if name == "rows" else dtype), x
        )
        for name, x in columns.items()
    }
    given = [(arguments | converted)[name] for name in function.kinds]
    return recorder.call(_routine(function), *[x.array if type(x) is RunTime else x for x in given])


@functools.cache
def _routine(function: Function) -> Routine:
    """It runs on placeholders alone: its launches write a table, and then call the compiled front on that."""

    def launch(*arguments: Any) -> Any:
        named = dict(zip(function.kinds, arguments))
        groups = [name for name in function.arrays if name != "rows" and named[name] is not None]
        table = recorded_table([named[name] for name in groups], named.get("rows"))
        named |= dict.fromkeys(groups, ()) | {groups[0]: table, "rows": None}
        given = [named[name] for name in function.kinds]
        norm = empty((), table.like) if function.key == "clip_grad_norm" else None
        compiled_front(function.front)(
            tuple([RunTime(x) if type(x) is Placeholder else x for x in given]), norm
        )
        return norm

    return Routine(
        function.name, launch, updates=tuple(map(list(function.kinds).index, rule_for(function).updates))
    )
