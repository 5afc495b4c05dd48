"""Recording the ops that update groups of arrays.

Each parameter becomes a call of its own, on flat views. So one compiled front serves every model.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._autodiff.rules import Arguments, rule_for
from .._compiler.errors import fail
from .._dispatch.function import Function
from .._dispatch.groups import flattened
from .._dispatch.records import FUNCTIONS
from .._lang import select
from .._lang.expressions import Expression, Symbol, capture
from .graph import COPY, JOIN, Node, RunTime, Spec, Variable
from .recorder import Recorder


def original(handle: Variable) -> Variable:
    """An op that works in place is given a private copy of each array. This is the variable behind one."""
    return handle.node.arguments[0]


def rebind(handle: Variable, value: Variable) -> None:
    """Make that copy stand for the array's new `value`."""
    handle.node.results = []
    handle.recorder.graph.nodes.append(Node(COPY, (value,), [handle]))


def record(recorder: Recorder, function: Function, arguments: Arguments, call: Callable[..., Any]) -> Any:
    """``call(recorder, function, arguments, in_python)`` records one call of the front."""
    given = {name: arguments[name] for name in function.arrays if arguments[name] is not None}
    paths, columns = flattened(given)
    updates = [name for name in rule_for(function).updates if name in given]
    handles = [x for name in updates for x in columns[name]]
    if len(set(map(id, handles))) < len(handles):
        fail(ValueError, "an array that it updates is given twice")
    groups = [
        {
            name: _operand(recorder, name + path, column[k], name in updates)
            for name, column in columns.items()
        }
        for k, path in enumerate(paths)
    ]
    if function.key == "clip_grad_norm" and len(groups) != 1:
        norm, values = _clipped(recorder, [group["grads"] for group in groups], arguments, call)
        for handle, value in zip(handles, values):
            rebind(handle, value)
        return norm
    result = None
    for k, group in enumerate(groups):
        result, values = _step(recorder, function, arguments, group, call)
        for name, value in zip(updates, values):
            rebind(columns[name][k], recorder.view(value, "reshape", columns[name][k].shape))
    return result


def _operand(recorder: Recorder, name: str, x: Any, is_updated: bool) -> Any:
    if x is None and name.startswith("rows"):
        return None
    if is_updated and type(x) is not Variable:
        fail(TypeError, "{} is written to, so it must be an array, not a {}", name, type(x).__name__)
    return original(x) if is_updated else recorder.lift(x, name)


def _step(recorder: Recorder, function: Function, arguments: Arguments, group: Any, call: Any) -> Any:
    first = next(iter(group.values()))
    data = {name: x for name, x in group.items() if name != "rows"}
    if "grad" in data and first.dtype.char in "fd":
        data["grad"] = recorder.astype(data["grad"], first.dtype)
    is_usual = first.dtype.char in "fd" and all(x.dtype == first.dtype for x in data.values())
    shapes = {x.shape for name, x in data.items() if name != "lr_scale"}
    if is_usual and len(shapes) == 1 and group.get("rows") is None:
        data = {name: recorder.view(x, "reshape", (x.size,)) for name, x in data.items()}
    return call(recorder, function, arguments | group | data, not is_usual)


def _clipped(recorder: Recorder, grads: list[Variable], arguments: Arguments, call: Any) -> Any:
    """The joint norm is the norm of the arrays' norms. The scaling then fuses with its neighbours."""
    for x in grads:
        if x.dtype.kind != "f":
            fail(TypeError, "grads is updated in place, so it must hold floats, not {}", x.dtype)
    dtype = np.result_type(np.float32, *[x.dtype for x in grads]) if grads else np.dtype(np.float64)
    wide, on_gpu = [recorder.astype(x, dtype) for x in grads], any(x.on_gpu for x in grads)
    options = {"axis": None, "keepdims": True, "ord": 2.0, "out": None}
    flat = [recorder.view(x, "reshape", (x.size,)) for x in wide]
    norms = [call(recorder, FUNCTIONS["norm"], {"x": x} | options)[0] for x in flat]
    (joined,) = recorder.add(JOIN, (0, *norms), [Spec((len(norms),), dtype)], on_gpu)
    norm, _ = call(recorder, FUNCTIONS["clip_grad_norm"], arguments | {"grads": joined})
    limit = arguments["max_norm"]
    limit = recorder.astype(limit.array if type(limit) is RunTime else recorder.lift(limit), dtype)
    scaling = _scaling(dtype.name)
    scaled = [
        recorder.map("clip_grad_norm", scaling, [x, norm, limit], [Spec(x.shape, dtype)])[0] for x in wide
    ]
    all_half = bool(grads) and all(x.dtype == np.float16 for x in grads)
    return recorder.astype(norm, np.float16 if all_half else dtype), [
        recorder.astype(y, x.dtype) for y, x in zip(scaled, grads)
    ]


def _scaling(dtype: str) -> Expression:
    x, norm, limit = symbols = [Symbol(dtype) for _ in range(3)]
    return capture(symbols, [select((limit < norm) & (norm < np.inf), x / norm * limit, x)])
