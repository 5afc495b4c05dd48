"""A call of a public function from Python: generated code that checks for the usual case at once.

When every array is already clean, which takes some 50 ns an argument to see, the front is called
directly. All else goes through `Function.general`.
"""

import inspect
import types
from typing import Any

import numpy as np

from .._compiler.errors import Rejected
from .._compiler.host import LANES
from . import convert

_TEMPLATE = """
def {name}({parameters}):
    try:
        {shortcut}
        all_clean = {clean}
        if not all_clean and (foreign := foreign_handler([{arrays}])):
            return foreign(this_function, {named})
        {options}
        if all_clean:
            {planned}
            {numbers}
            {call} = front({arguments})
            return (results if type(results) is ndarray and results.ndim else scalars(results)){kept}
        return general({arguments})
    except Rejected as rejected:
        raise rejected.named({name!r}) from None
"""

# For a few elements the front of a one-formula op costs more than its kernel, and has nothing to decide.
_SHORTCUT = """if out is None and {clean} and (size := {x}.size) < 4096 and (shape := {x}.shape){alike}:
            y = empty(shape, common)
            kernel.over(size // {lanes} + 1, {lanes}, ({inputs},), (), (y,))
            return y"""

# Other fronts decide by shapes and options alone, which their `Plan` remembers.
_PLANNED = """if out is None and 0 < {x}.size < 4096 and (planned := plan({x}.shape, {options})):
                y = empty(planned[0], common)
                planned[1]({x}, y)
                return y if planned[0] else y[()]"""

_FIRST_CALL = eval("lambda *args, **keywords: write()(*args, **keywords)").__code__


def public_function(function: Any) -> Any:
    """The public function of a `Function`. To keep the import short, its first call writes its code."""
    return types.FunctionType(_FIRST_CALL, {"write": lambda: write(function)})


def write(function: Any) -> Any:
    """Give the public function its code, and return it."""
    public, scope = function.public, function.public.__globals__
    if public.__code__ is not _FIRST_CALL:
        return public
    scope |= {
        **{
            name: getattr(convert, name)
            for name in ("FLOAT32", "FLOAT64", "INT64", "BOOL", "foreign_handler")
        },
        **{name: getattr(np, name) for name in ("ndarray", "array", "empty", "may_share_memory")},
        **{name: getattr(function, name) for name in ("front", "general", "kernel", "plan")},
        "this_function": function,
        "Rejected": Rejected,
        "scalars": _scalars,
    }
    options = []
    for key, kind in function.kinds.items():
        if key not in function.arrays and kind.clean != "True":
            scope[f"convert_{key}"] = kind.convert
            clean = f"{key} is None or " * kind.optional + kind.clean.format(key)
            options.append(f"if not ({clean}): {key} = convert_{key}({key!r}, {key})")
    parameters = function.parameters.values()
    numbers = [f"if type({key}) is not ndarray: {key} = array({key}, common)" for key in _data(function)[1:]]
    source = _TEMPLATE.format(
        name=function.name,
        parameters=str(
            inspect.Signature([p.replace(annotation=p.empty, default=p.empty) for p in parameters])
        )[1:-1],
        shortcut=_shortcut(function) if function.kernel else "",
        planned=_planned(function) if function.plan else "",
        clean=" and ".join(_clean_conditions(function)),
        arrays=", ".join(
            f"tuple({key}) if type({key}) is list else {key}" if kind.holds == "group" else key
            for key, kind in function.arrays.items()
        ),
        named="{" + ", ".join(f"{key!r}: {key}" for key in function.kinds) + "}",
        options="\n        ".join(options),
        numbers="\n            ".join(numbers),
        call="results, kept" if function.saves else "results",
        arguments=", ".join(f"{p.name}={p.name}" if p.kind is p.KEYWORD_ONLY else p.name for p in parameters),
        kept=", kept" * function.keeps,
    )
    exec(compile(source, f"<numbaops.{function.name}>", "exec"), scope)
    public.__defaults__, public.__kwdefaults__ = function.front.__defaults__, function.front.__kwdefaults__
    public.__code__ = scope[function.name].__code__
    return public


def _data(function: Any) -> list[str]:
    """The parameters that must hold floats. The first sets the dtype; the others may be numbers."""
    keys = [key for key, kind in function.arrays.items() if kind.holds == "floats" and not kind.optional]
    return sorted(keys, key=lambda key: key == "grad")


def _is_clean(function: Any, key: str) -> str:
    kind = function.arrays[key]
    has_dtype = f"{key}.dtype is " + {"floats": "common", "mask": "BOOL"}.get(kind.holds, "INT64")
    if kind.holds == "targets":
        has_dtype = f"({has_dtype} or {key}.dtype is common)"
    if key == _data(function)[0]:
        has_dtype = f"((common := {key}.dtype) is FLOAT32 or common is FLOAT64)"
    return (
        f"type({key}) is ndarray and {has_dtype} and {key}.flags.{'carray' if kind.contiguous else 'aligned'}"
    )


def _shortcut(function: Any) -> str:
    first, *others = keys = list(function.arrays)
    return _SHORTCUT.format(
        clean=" and ".join(_is_clean(function, key) for key in keys),
        x=first,
        alike="".join(f" and {key}.shape == shape" for key in others),
        lanes=LANES,
        inputs=", ".join(keys),
    )


def _planned(function: Any) -> str:
    x, *options, _ = function.kinds
    return _PLANNED.format(x=x, options=", ".join(options))


def _clean_conditions(function: Any) -> list[str]:
    arrays, data = function.arrays, _data(function)
    if arrays and all(kind.holds == "place" for kind in arrays.values()):
        return [f"{key} is None" for key in (*arrays, *["out"] * function.has_out)]
    if groups := [key for key, kind in arrays.items() if kind.holds == "group"]:
        return ["type({0}[0] if type({0}) is list and {0} else {0}) is ndarray".format(groups[0])]
    if not data or any(kind.in_place or kind.several for kind in arrays.values()):
        return ["False"]
    conditions = []
    for key in sorted(arrays, key=lambda key: key != data[0]):
        number = f" or type({key}) in (float, common.type)" * (key in data[1:])
        conditions.append(
            f"({f'{key} is None or ' * arrays[key].optional}{_is_clean(function, key)}{number})"
        )
    if function.has_out:
        usable = ["type(out) is ndarray and out.ndim and out.dtype is common and out.flags.carray"]
        usable += ["saved is None"] * ("saved" in function.kinds)
        usable += [
            f"({f'{key} is out or ' * function.elementwise}not may_share_memory(out, {key}))"
            for key in arrays
        ]
        conditions.append(f"(out is None or {' and '.join(usable)})")
    return conditions


def _scalars(results: Any) -> Any:
    """`results` with NumPy scalars for 0-d arrays, as NumPy returns them."""
    if type(results) is tuple:
        return tuple([r[()] if type(r) is np.ndarray and not r.ndim else r for r in results])
    return results[()] if type(results) is np.ndarray else results
