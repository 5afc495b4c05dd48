"""A public function, made from a front and its annotations."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from numpy import ndarray

from .._compiler.extend import compiles
from .._compiler.float_mode import in_default_mode
from . import compiled_arrays, convert, from_compiled, from_python, gpu_calls, memory_order
from .annotations import public_signature, result_type
from .kinds import OUT, ArrayKind, Seed, kind_of

Front = Callable[..., Any]

Plan = Callable[..., tuple[tuple[int, ...], Callable[[Any, Any], None]] | None]
"""For an op of one array: ``plan(x.shape, *options)`` gives the result's shape and ``run(x, y)``, or None."""

RESERVED_NAMES = frozenset([*from_python.NAMES, *vars(compiled_arrays), "grad", "like", "saved"])
"""What a parameter of a user's op cannot be called in the generated code."""


class Variant(NamedTuple):
    """What a function calls when an option turns an array into a tuple, or is an array itself."""

    function: "Function"
    options: tuple[str, ...]
    """It is chosen if any of these is an array, or a true flag."""


class Function:
    """A front, the kinds of its parameters, and the public function that converts arguments for it.

    `from_python` generates `public`, which passes ready arrays straight to the front and all other
    calls to `general`. In compiled code, `from_compiled` does the same work.
    """

    def __init__(
        self,
        front: Front,
        name: str,
        saves: bool = False,
        keeps: bool = False,
        elementwise: bool = False,
        kernel: Any = None,
        plan: Plan | None = None,
        formula: Callable[..., Any] | None = None,
        key: str = "",
        halves: bool | Literal["gpu"] = False,
        reduces: Literal["", "any order", "in order"] = "",
    ) -> None:
        self.key = key or name
        """What tables and graphs know it by. A user's op may have any name, but its key is unique."""
        self.record: Any = None
        """The `Op` that it belongs to, if any."""
        self.packed: Function | None = None
        """What it calls when it is given a `PackedWeight`."""
        self.variant: Variant | None = None
        self.formula = formula
        """For an elementwise op: the front, less ``out``, as a function of one element's symbols."""
        self.front, self.name, self.elementwise, self.kernel = front, name, elementwise, kernel
        self.halves = halves or elementwise
        """Whether its kernels convert float16 and bfloat16 as they load and store, or only a GPU's do."""
        self.reduces = reduces
        """For a reduction of `x` over `axis`: whether their order matters, as it does to an index."""
        self.plan = plan and functools.lru_cache(maxsize=256)(functools.partial(in_default_mode, plan))
        self.saves, self.keeps = saves, keeps
        """Whether the front returns ``(result, saved)``, and whether the caller gets both."""
        signature = inspect.signature(front)
        self.parameters = signature.parameters
        self.kinds = {key: kind_of(parameter.annotation) for key, parameter in self.parameters.items()}
        self.arrays = {key: kind for key, kind in self.kinds.items() if isinstance(kind, ArrayKind)}
        self.has_out = self.kinds.get("out") is OUT
        self.seeds = [key for key, kind in self.kinds.items() if kind is kind_of(Seed)]
        """The options that change with each step, and never change a shape."""
        self.is_recordable = all(kind.holds != "group" for kind in self.arrays.values())
        self._converts_nothing = not self.is_recordable and signature.return_annotation is None
        self.public: Any = functools.wraps(front)(from_python.public_function(self))
        self.public.__name__ = self.public.__qualname__ = name
        self.public.__module__ = "numbaops"  # where pickle looks for it
        returned = signature.return_annotation
        results = result_type(typing.get_args(returned)[0] if saves else returned)
        self.annotate(public_signature(signature, self.kinds, results, keeps))
        compiles(self.public, literals=True)(functools.partial(from_compiled.resolve, self))

    def annotate(self, signature: inspect.Signature) -> None:
        """Set what `inspect.signature` and `help` show for the public function."""
        vars(self.public)["__signature__"] = signature
        self.public.__annotations__ = {key: p.annotation for key, p in signature.parameters.items()}
        self.public.__annotations__["return"] = signature.return_annotation

    def general(self, *args: Any, **keywords: Any) -> Any:
        """Call the front with arrays of any layout, dtype and device, and checked options."""
        if self._converts_nothing:
            return self.front(*args, **keywords)
        arguments = dict(zip(self.kinds, args), **keywords)
        is_on_host = bool(args) and type(args[0]) is ndarray and args[0].ndim
        if self.is_recordable and not is_on_host and (found := gpu_calls.replayed(self, arguments)):
            return found[0]
        if self.formula or self.reduces:
            in_place = memory_order.mapped_in_place if self.formula else memory_order.reduced_in_place
            if (found := in_place(self, arguments)) is not None:
                return found
        return self.converting(arguments)

    def converting(self, arguments: dict[str, Any]) -> Any:
        """Call the front on converted `arguments`."""
        call, out = convert.Call(), arguments["out"] if self.has_out else None
        for key, kind in self.arrays.items():
            arguments[key] = call.read(key, kind, arguments[key])
        call.settle(self, out is not None)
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
