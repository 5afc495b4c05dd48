"""A call of a public function from Python: generated code with a fast path for the usual case.

An array is *clean* if it is a NumPy array with the dtype and layout that the front takes, which costs
some 50 ns to check. If all are clean, the front is called directly. Other calls go to `Function.general`.
"""

import builtins
import functools
import numbers
import threading
import types
from typing import Any

import numpy as np

from .._compiler import float_mode
from .._compiler.errors import Rejected
from .._compiler.host import LANES
from .._runtime.arrays import SKIP
from . import convert, dtypes

_TEMPLATE = """
def call({parameters}):
    try:
        {variant}
        if interceptors and (foreign := interceptors.get(get_ident())):
            return foreign(this_function, {named})
        {shortcut}
        all_clean = {clean}
        if not all_clean and (foreign := foreign_handler([{arrays}])):
            return foreign(this_function, {named})
        {options}
        {planned}
        if {unusual_mode}:  # kernels switch the mode themselves, but fronts and conversions round too
            return in_default_mode(this_function.public, {arguments})
        if all_clean:
            {numbers}
            {call} = front({arguments})
            return (results if type(results) is ndarray and results.ndim else scalars(results)){kept}
        return general({arguments})
    except Rejected as rejected:
        raise rejected.named(this_function.name) from None
"""

# On small arrays of one shape, an elementwise op calls its kernel directly: its front would cost more.
# The underscores keep the locals apart from parameters of the same name.
_SHORTCUT = """if out is None and {clean} and (_size := {x}.size) < 4096 and (_shape := {x}.shape){alike}:
            _y = empty(_shape, common)
            kernel.over(_size // {lanes} + 1, {lanes}, ({inputs},), (), (_y,))
            return _y"""

# On a small array, an op with a `Plan` reuses the one cached for this shape and these options.
_PLANNED = """if all_clean and out is None and 0 < {x}.size < 4096:
            if planned := plan({x}.shape, {options}):
                _y = empty(planned[0], common)
                planned[1]({x}, _y)
                return _y if planned[0] else _y[()]"""

_FORWARDER = """
def call({parameters}):
    return _body({arguments})
"""

NAMES = """BOOL FLOAT32 FLOAT64 INT64 UINT8 Rejected SUBNORMAL all_clean array common empty float
    foreign foreign_handler front general get_ident in_default_mode interceptors kept kernel list
    may_share_memory ndarray plan planned rejected results scalars this_function tuple type""".split()
"""The names that the generated code uses, besides those that start with an underscore."""


def public_function(function: Any) -> Any:
    """Generate the public function of a `Function`.

    Compiling every body would make the import a fifth slower. So most functions only forward their
    arguments to a body that their first call generates. The extra call would show in those that have
    a shortcut for small arrays: they are generated whole, and most of them have the same source.
    """
    if function.kernel or function.plan:
        return _body(function)

    def first_call(*args: Any, **keywords: Any) -> Any:
        body = _body(function)
        body.__dict__, scope["_body"] = vars(public), body
        return body(*args, **keywords)

    scope: dict[str, Any] = {"_body": first_call}
    public = _define(function, _FORWARDER.format(**_parameter_lists(function)), scope)
    first_call.__dict__ = vars(public)  # all three share the attribute that redirects `torch.compile`
    return public


@functools.cache
def _compiled(source: str) -> types.CodeType:
    """The code of the function ``call`` that `source` defines."""
    scope: dict[str, Any] = {}
    exec(source, scope)
    return scope["call"].__code__


def _define(function: Any, source: str, scope: dict[str, Any]) -> Any:
    """The function that `source` defines, with `scope` as its globals and the front's defaults."""
    name, scope["__builtins__"] = function.name, vars(builtins)
    code = _compiled(source).replace(co_name=name, co_qualname=name, co_filename=f"<numbaops.{name}>")
    defined = types.FunctionType(code, scope, name, function.front.__defaults__)
    defined.__kwdefaults__ = function.front.__kwdefaults__
    return defined


def _parameter_lists(function: Any) -> dict[str, str]:
    """The source of the front's parameter list, and of the arguments that pass them all on."""
    named = [key for key, p in function.parameters.items() if p.kind is p.KEYWORD_ONLY]
    positional = [key for key in function.parameters if key not in named]
    return {
        "parameters": ", ".join([*positional, "*", *named] if named else positional),
        "arguments": ", ".join([*positional, *(f"{key}={key}" for key in named)]),
    }


def _body(function: Any) -> Any:
    """Generate the function that checks the arguments and calls the front."""
    scope = {
        **{name: getattr(dtypes, name) for name in ("FLOAT32", "FLOAT64", "INT64", "UINT8", "BOOL")},
        **{name: getattr(convert, name) for name in ("foreign_handler", "interceptors")},
        **{name: getattr(np, name) for name in ("ndarray", "array", "empty", "may_share_memory")},
        **{name: getattr(function, name) for name in ("front", "general", "kernel", "plan")},
        **{name: getattr(float_mode, name) for name in ("SUBNORMAL", "in_default_mode")},
        "_has_no_array": _has_no_array,
        "_is_array": _is_array,
        "_is_true": _is_true,
        "this_function": function,
        "get_ident": threading.get_ident,
        "Rejected": Rejected,
        "scalars": _scalars,
    }
    options = []
    for key, kind in function.kinds.items():
        if key not in function.arrays and kind.clean != "True":
            scope[f"convert_{key}"] = kind.convert
            clean = f"{key} is None or " * kind.optional + kind.clean.format(key)
            options.append(f"if not ({clean}): {key} = convert_{key}({key!r}, {key})")
    scalars = [f"if type({key}) is not ndarray: {key} = array({key}, common)" for key in _data(function)[1:]]
    source = _TEMPLATE.format(
        **_parameter_lists(function),
        unusual_mode=float_mode.IS_UNUSUAL,
        variant=_variant(function) if function.variant else "",
        shortcut=_shortcut(function) if function.kernel else "",
        planned=_planned(function) if function.plan else "",
        clean=" and ".join(_clean_conditions(function)),
        arrays=", ".join(function.arrays),
        named="{" + ", ".join(f"{key!r}: {key}" for key in function.kinds) + "}",
        options="\n        ".join(options),
        numbers="\n            ".join(scalars),
        call="results, kept" if function.saves else "results",
        kept=", kept" * function.keeps,
    )
    return _define(function, source, scope)


def _data(function: Any) -> list[str]:
    """The parameters that must hold floats. The first sets the dtype; the others may be numbers."""
    keys = [key for key, kind in function.arrays.items() if kind.holds == "floats" and not kind.optional]
    return sorted(keys, key=lambda key: key == "grad")


def _is_clean(function: Any, key: str) -> str:
    kind = function.arrays[key]
    has_dtype = f"{key}.dtype is {kind.dtype.upper() or 'common'}"
    if kind.holds == "targets":
        has_dtype = f"({has_dtype} or {key}.dtype is common)"
    if key == _data(function)[0]:
        has_dtype = f"((common := {key}.dtype) is FLOAT32 or common is FLOAT64)"
    return (
        f"type({key}) is ndarray and {has_dtype} and {key}.flags.{'carray' if kind.contiguous else 'aligned'}"
    )


def _variant(function: Any) -> str:
    tests = [
        f"{key} is not False and _is_true({key})"
        if function.kinds[key].static
        else f"type({key}) is not float and _is_array({key})"
        for key in function.variant.options
    ]
    arguments = _parameter_lists(function)["arguments"]
    return f"if {' or '.join(tests)}: return this_function.variant.function.public({arguments})"


def _is_true(flag: Any) -> bool:
    """What is no flag is refused later, by a bridge if it is a framework's."""
    return isinstance(flag, numbers.Integral | np.bool_) and bool(flag)


def _is_array(option: Any) -> bool:
    """A 0-d array is a number, unless it needs a gradient."""
    return (
        isinstance(option, list | tuple)
        or bool(getattr(option, "shape", ()))
        or getattr(option, "requires_grad", False)
    )


def _shortcut(function: Any) -> str:
    first, *others = _data(function)
    return _SHORTCUT.format(
        clean=" and ".join(_is_clean(function, key) for key in (first, *others)),
        x=first,
        alike="".join(f" and {key}.shape == _shape" for key in others),
        lanes=LANES,
        inputs=", ".join(function.arrays),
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
        skipping = "_has_no_array(out) or " * ("grad" in arrays)
        conditions.append(f"(out is None or {skipping}{' and '.join(usable)})")
    return conditions


_NO_ARRAYS = frozenset([id(None), id(SKIP)])


def _has_no_array(out: Any) -> bool:
    """Whether `out` only says which gradients to leave out, as the tape's does."""
    return type(out) is tuple and _NO_ARRAYS.issuperset(map(id, out))


def _scalars(results: Any) -> Any:
    """`results` with NumPy scalars for 0-d arrays, as NumPy returns them."""
    if type(results) is tuple:
        return tuple([r[()] if type(r) is np.ndarray and not r.ndim else r for r in results])
    return results[()] if type(results) is np.ndarray else results
