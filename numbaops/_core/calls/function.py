"""A public function, made from a front and its annotations."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import Rejected
from ..jit.extend import compiles
from . import convert, from_compiled
from .kinds import OUT, ArrayKind, kind_of

Front = Callable[..., Any]

_TEMPLATE = """
def {name}({parameters}):
    try:
        all_clean = {clean}
        if not all_clean and (foreign := foreign_handler([{arrays}])):
            return foreign(this_function, {named})
        {options}
        if all_clean:
            {call} = front({arguments})
            return {result}
        return general({arguments})
    except Rejected as rejected:
        raise rejected.named({name!r}) from None
"""


class Function:
    """What stands between the caller and a front.

    `public` is generated code with the front's signature. It converts the options, and calls the
    front directly when every array is already clean, which takes some 50 ns an argument. All
    else goes through `general`. In compiled code, `from_compiled` does the same work.
    """

    def __init__(self, front: Front, name: str, saves: bool, keeps: bool, elementwise: bool) -> None:
        self.front, self.name, self.elementwise = front, name, elementwise
        self.saves, self.keeps = saves, keeps
        """Whether the front returns ``(result, saved)``, and whether the caller gets both."""
        self.parameters = inspect.signature(front).parameters
        self.kinds = {key: kind_of(parameter.annotation) for key, parameter in self.parameters.items()}
        self.arrays = {key: kind for key, kind in self.kinds.items() if isinstance(kind, ArrayKind)}
        self.has_out = self.kinds.get("out") is OUT
        self.public = functools.wraps(front)(self._generate())
        self.public.__name__ = self.public.__qualname__ = name
        self.public.__module__ = "numbaops"  # where pickle looks for it
        compiles(self.public, literals=True)(functools.partial(from_compiled.resolve, self))

    def general(self, *args: Any, **keywords: Any) -> Any:
        arguments = dict(zip(self.kinds, args), **keywords)
        call, out = convert.Call(), arguments["out"] if self.has_out else None
        for key, kind in self.arrays.items():
            arguments[key] = call.read(key, kind, arguments[key])
        call.settle()
        for key, kind in self.arrays.items():
            arguments[key] = call.convert(key, kind, arguments[key])
        if out is not None or call.targets:
            staged = call.stage(out, arguments.get("saved"), self.elementwise)
            arguments.update({"out": staged} if self.has_out else {})
        results = self.front(**arguments)
        if not self.saves:
            return call.deliver(results, out)
        delivered = call.deliver(results[0], out)
        return (delivered, results[1]) if self.keeps else delivered

    @property
    def call_arguments(self) -> str:
        """The source of the arguments that pass every parameter on."""
        listed = self.parameters.items()
        return ", ".join(f"{key}={key}" if p.kind is p.KEYWORD_ONLY else key for key, p in listed)

    def _generate(self) -> Any:
        scope = {
            "front": self.front,
            "general": self.general,
            "this_function": self,
            "foreign_handler": convert.foreign_handler,
            "Rejected": Rejected,
            "ndarray": np.ndarray,
            "scalars": _scalars,
            "array": np.array,
            **{name: getattr(convert, name) for name in ("FLOAT32", "FLOAT64", "INT64", "BOOL")},
        }
        options = []
        for key, kind in self.kinds.items():
            if key not in self.arrays and kind.clean != "True":
                scope[f"convert_{key}"] = kind.convert
                clean = f"{key} is None or " * kind.optional + kind.clean.format(key)
                options.append(f"if not ({clean}): {key} = convert_{key}({key!r}, {key})")
        bare = [p.replace(annotation=p.empty, default=p.empty) for p in self.parameters.values()]
        source = _TEMPLATE.format(
            name=self.name,
            parameters=str(inspect.Signature(bare))[1:-1],
            options="\n        ".join(options),
            clean=" and ".join(self._clean_conditions()),
            arrays=", ".join(
                f"tuple({key}) if type({key}) is list else {key}" if kind.holds == "group" else key
                for key, kind in self.arrays.items()
            ),
            named="{" + ", ".join(f"{key!r}: {key}" for key in self.parameters) + "}",
            call="results, kept" if self.saves else "results",
            arguments=self.call_arguments,
            result="(results if type(results) is ndarray and results.ndim else scalars(results))"
            + ", kept" * self.keeps,
        )
        exec(compile(source, f"<numbaops.{self.name}>", "exec"), scope)
        public: Any = scope[self.name]
        public.__defaults__, public.__kwdefaults__ = self.front.__defaults__, self.front.__kwdefaults__
        return public

    def _clean_conditions(self) -> list[str]:
        if self.arrays and all(kind.holds == "place" for kind in self.arrays.values()):
            return [f"{key} is None" for key in (*self.arrays, *["out"] * self.has_out)]
        if groups := [key for key, kind in self.arrays.items() if kind.holds == "group"]:
            return ["type({0}[0] if type({0}) is list and {0} else {0}) is ndarray".format(groups[0])]
        data = [key for key, kind in self.arrays.items() if kind.holds == "floats" and not kind.optional]
        if not data or any(kind.in_place or kind.several for kind in self.arrays.values()):
            return ["False"]
        leader = next((key for key in data if key != "grad"), "grad")
        conditions = ["out is None"] * self.has_out
        for key in sorted(self.arrays, key=lambda key: (key != leader) + (key == "grad")):
            kind = self.arrays[key]
            dtype = {"floats": "common", "mask": "BOOL"}.get(kind.holds, "INT64")
            has_dtype = f"{key}.dtype is {dtype}"
            if kind.holds == "targets":
                has_dtype = f"({has_dtype} or {key}.dtype is common)"
            if key == leader:
                has_dtype = f"((common := {key}.dtype) is FLOAT32 or common is FLOAT64)"
            flag = "carray" if kind.contiguous else "aligned"
            clean = f"type({key}) is ndarray and {has_dtype} and {key}.flags.{flag}"
            if key == "grad" and key != leader:  # a loss's gradient is usually a number
                clean += (
                    " or type(grad) in (float, common.type) and (grad := array(grad, common)) is not None"
                )
            conditions.append(f"({f'{key} is None or ' * kind.optional}{clean})")
        return conditions


def _scalars(results: Any) -> Any:
    """`results` with NumPy scalars for 0-d arrays, as NumPy returns them."""
    if type(results) is tuple:
        return tuple([r[()] if type(r) is np.ndarray and not r.ndim else r for r in results])
    return results[()] if type(results) is np.ndarray else results
