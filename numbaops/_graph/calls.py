"""Recording a call of a public function. Its arguments are converted as usual, but in the graph."""

import functools
from typing import Any

import numpy as np

from .._autodiff.rules import Arguments, rule_for
from .._compiler.errors import Rejected, fail
from .._compiler.halves import is_float, is_half
from .._compiler.nested import leaves
from .._dispatch import kinds
from .._dispatch.dtypes import FLOAT32, FLOAT64, INT64, CallDtypes, call_dtypes, holds_data
from .._dispatch.function import Function
from .._dispatch.symbols import apply_formula
from .._lang.expressions import Expression, Symbol, capture
from .._runtime.arrays import SKIP
from . import optimizers
from .evaluation import SIZED_BY_VALUES, Layout, result_specs
from .graph import Routine, RunTime, Spec, Variable, instances, replaced
from .recorder import Recorder, device_of

_RUN_TIME_INTEGERS = "ddof", "ignore_index", "offset", "padding_idx", "seed", "step", "top_k", "window"
"""The integer options that change no shape. Real options never do."""


@functools.cache
def routine_for(function: Function, in_python: bool = False) -> Routine:
    names = list(function.kinds)
    strided = tuple([names.index(name) for name, kind in function.arrays.items() if not kind.contiguous])
    updates = tuple(map(names.index, rule_for(function).updates))
    return Routine(function.name, function.front, strided, updates, function, in_python)


def record(recorder: Recorder, function: Function, arguments: Arguments) -> Any:
    """Add the call to the graph, and give its results as variables."""
    if function.key in SIZED_BY_VALUES:
        raise TypeError(
            f"{function.name}: the size of its result depends on the values, so jit cannot trace it: "
            "call it outside the jitted function"
        )
    try:
        options = {
            name: _option(recorder, function, name, arguments[name])
            for name in function.kinds.keys() - function.arrays.keys()
        }
        if any(kind.holds == "group" for kind in function.arrays.values()):
            return optimizers.record(recorder, function, arguments | options, record_converted)
        arrays = {
            name: _read(recorder, name, kind, arguments[name]) for name, kind in function.arrays.items()
        }
        dtypes = _dtypes(function, arrays)
        converted = {
            name: _converted(recorder, dtypes, name, function.arrays[name], x) for name, x in arrays.items()
        }
    except Rejected as rejected:
        raise rejected.named(function.name) from None
    results, updated = record_converted(recorder, function, converted | options)
    for name, value in zip(rule_for(function).updates, updated):
        optimizers.rebind(arguments[name], recorder.astype(value, arguments[name].dtype))
    if not is_half(dtypes.result):
        return results
    narrow = functools.partial(
        replaced, Variable, lambda y: recorder.astype(y, dtypes.result) if y.dtype == FLOAT32 else y
    )
    return (narrow(results[0]), results[1]) if function.keeps else narrow(results)


def record_converted(
    recorder: Recorder, function: Function, named: Arguments, in_python: bool = False
) -> Any:
    """`Recorder.call` for arguments as the front takes them. An op with a formula becomes a map."""
    routine, arguments = routine_for(function, in_python), tuple([named[name] for name in function.kinds])
    if function.formula is None or any(type(x) is RunTime for x in arguments):
        return recorder.call(routine, *arguments)
    inputs = instances(Variable, arguments)
    device_of(function.name, inputs)
    layouts = replaced(Variable, lambda x: Layout(x.shape, x.dtype), arguments)
    specs = result_specs(routine, layouts, False)
    wanted = tuple([y is not None for y in (specs if type(specs) is tuple else (specs,))])
    expression = _expression(function, replaced(Layout, lambda x: Spec((), x.dtype), layouts), wanted)
    found = iter(recorder.map(function.name, expression, inputs, instances(Spec, (specs,))))
    return replaced(Spec, lambda _: next(found), specs), []


@functools.lru_cache(maxsize=4096)
def _expression(function: Function, arguments: tuple[Any, ...], wanted: tuple[bool, ...]) -> Expression:
    given = replaced(Spec, lambda x: Symbol(x.dtype.name), arguments)
    inputs = instances(Symbol, given)
    dtype = next(x.dtype for x in inputs if x.dtype != "bool")
    named = dict(zip(function.kinds, given))
    if type(named.get("grad")) is tuple:
        named["grad"] = tuple([Symbol.constant(0, dtype) if x is None else x for x in named["grad"]])
    results = apply_formula(function, named)
    return capture(inputs, [y.astype(dtype) for y, is_wanted in zip(results, wanted) if is_wanted])


def _option(recorder: Any, function: Function, name: str, x: Any) -> Any:
    kind = function.kinds[name]
    if name == "out":
        return x if type(x) is tuple and any(y is SKIP for y in x) else None
    if name == "saved":
        return replaced(np.ndarray, recorder.lift, x)
    if type(x) is Variable and not x.shape and not x.on_gpu and x.dtype.kind != "b":
        if kind.convert is kinds.REAL.convert:
            return RunTime(recorder.astype(x, FLOAT64))
        if name in _RUN_TIME_INTEGERS:
            if is_float(x.dtype):
                fail(TypeError, "{} must be an integer, not a {}", name, x.dtype)
            return RunTime(x if x.dtype == np.uint64 else recorder.astype(x, INT64))
    if type(x) is Variable and x.shape and kind.convert is kinds.REAL.convert:
        fail(TypeError, "{} must be a real number, not an array of shape {}", name, x.shape)
    if any(type(leaf) is Variable for leaf in leaves(x)):
        use = f"{function.name}: its option {name}"
        x = replaced(
            Variable, lambda leaf: recorder.concrete(leaf, use)[()], tuple(x) if type(x) is list else x
        )
    return None if x is None and kind.optional else kind.convert(name, x)


def _read(recorder: Recorder, name: str, kind: kinds.ArrayKind, x: Any) -> Any:
    if kind.holds == "place":
        return recorder.full((), 0, FLOAT32, x is not None and recorder.lift(x, name).on_gpu)
    if x is None and kind.optional:
        return None
    if kind.several:
        if not isinstance(x, tuple | list):
            fail(TypeError, "{} must be a tuple with one entry per result, not a {}", name, type(x).__name__)
        return tuple([item if item is None else recorder.lift(item, name) for item in x])
    if isinstance(x, tuple | list) and any(type(leaf) is Variable for leaf in leaves(x)):
        fail(TypeError, "{} is a sequence of traced arrays: join them with stack", name)
    if kind.in_place and (type(x) is not Variable or x.is_weak):
        found = "number" if type(x) is Variable else type(x).__name__
        fail(TypeError, "{} is written to, so it must be an array, not a {}", name, found)
    array = recorder.lift(x, name)
    if kind.in_place and not is_float(array.dtype):
        fail(TypeError, "{} is updated in place, so it must hold floats, not {}", name, array.dtype)
    if kind.holds == "indices" and array.dtype.kind not in "iu" and array.size:
        fail(TypeError, "{} must hold integers, not {}", name, array.dtype)
    return array


def _dtypes(function: Function, arrays: Arguments) -> CallDtypes:
    """A formula's conversions are loops, which fuse with it."""
    given = [
        (kind, x) for name, kind in function.arrays.items() for x in instances(Variable, (arrays[name],))
    ]
    data = [(kind, x.dtype) for kind, x in given if holds_data(kind, x.dtype) and not x.is_weak]
    return call_dtypes(function, data, function.formula is None, any(x.on_gpu for _, x in given))


def _converted(recorder: Recorder, dtypes: CallDtypes, name: str, kind: kinds.ArrayKind, given: Any) -> Any:
    def convert(x: Variable) -> Variable:
        x = optimizers.original(x) if kind.in_place else x
        return x if kind.holds == "place" else recorder.astype(x, dtypes.of(name, kind, x.dtype))

    return replaced(Variable, convert, given)
