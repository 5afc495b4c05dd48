"""A call of a program from a user's ``@njit`` code: check the arguments, fill the slots, and replay."""

from typing import Any

import numpy as np
from numba import types

from .._compiler.errors import fail, fail_in
from .._compiler.inline import inline
from .._compiler.nested import children
from .._compiler.numba_compat import from_dtype
from .._compiler.static import value_of
from .._compiler.system import address_of_copy, keep_alive
from .._dispatch.compiled_arrays import clean, deliver
from .._lang import address_of
from .._runtime.arrays import empty
from .replay import replay
from .trees import Static, as_leaf, describe

_TOOLS = address_of, clean, deliver, empty, fail_in


class _Source:
    """The lines of ``call(args, table)``. Numba compiles only from bytecode, and the arguments may be any."""

    def __init__(self, function: Any) -> None:
        self.name, self.program = function.__name__, function.specialization.program
        self.lines: list[str] = []
        self.slots: list[str] = []
        self.given: list[str] = []
        """The source of each of the program's arguments, as the caller passed it."""

    def refuse(self, condition: str, error: type, message: str, values: str = "") -> None:
        self.lines.append(f"if {condition}: fail_in({self.name!r}, {error.__name__}, {message!r}, {values})")

    def take(self, name: str, source: str, typ: Any, model: Any) -> None:
        """Check an argument of the Numba type `typ` against the `model` that it was compiled for."""
        if (parts := children(model)) is not None:
            if (
                not isinstance(model, tuple | list)
                or not isinstance(typ, types.BaseTuple)
                or len(typ) != len(parts)
            ):
                found = f"a {type(model).__name__} of {len(parts)}"
                fail(
                    TypeError, "{} is {}, but it was compiled for {}. In @njit, use tuples", name, typ, found
                )
            for k, part in enumerate(parts):
                self.take(f"{name}[{k}]", f"{source}[{k}]", typ[k], part)
        elif (leaf := as_leaf(model)) is None:
            self.take_static(name, source, typ, model.value if type(model) is Static else model)
        elif isinstance(model, np.ndarray):
            self.take_array(name, source, typ, leaf)
        else:
            self.take_number(name, source, typ, leaf, model)

    def take_static(self, name: str, source: str, typ: Any, value: Any) -> None:
        message = f"{name} must be {value!r}, which it was compiled for".replace("{", "(").replace("}", ")")
        try:
            if value_of(typ) != value:
                fail(ValueError, message)
        except LookupError:
            if type(value) not in (bool, int, float, str):
                fail(TypeError, message)
            self.refuse(f"{source} != {value!r}", ValueError, message)

    def take_array(self, name: str, source: str, typ: Any, model: np.ndarray) -> None:
        if not isinstance(typ, types.Array) or (typ.dtype, typ.ndim) != (from_dtype(model.dtype), model.ndim):
            fail(TypeError, "{} is {}, but it was compiled for {}", name, typ, describe(model))
        if len(self.slots) in self.program.written and not typ.mutable:
            fail(ValueError, "{} is written to, but it is read-only. Numba makes a global array so", name)
        own = f"x{len(self.slots)}"
        self.lines.append(f"{own} = clean({source}, np.{model.dtype.name})")
        message = f"{name} has shape {{}}, but it was compiled for shape {model.shape}"
        self.refuse(f"{own}.shape != {model.shape}", ValueError, message, f"{own}.shape")
        self.slots.append(f"address_of({own})")
        self.given.append(source)

    def take_number(self, name: str, source: str, typ: Any, leaf: Any, model: Any) -> None:
        dtype = np.asarray(leaf).dtype
        if not isinstance(typ, (types.Integer, types.Float) if dtype.kind == "f" else types.Integer):
            fail(TypeError, "{} is {}, but it was compiled for {}", name, typ, describe(model))
        if type(leaf) is np.ndarray:
            self.lines.append(f"x{len(self.slots)} = np.full((), {source}, np.{dtype.name})")
            self.slots.append(f"address_of(x{len(self.slots)})")
        else:
            self.slots.append(
                f"np.float64({source}).view(np.int64)" if dtype.kind == "f" else f"np.int64({source})"
            )
        self.given.append(source)


def wrapper_for(function: Any, given: tuple[Any, ...]) -> Any:
    """The Python function that Numba compiles for a call of a `CompiledFunction` with these types."""
    found, source = function.specialization, _Source(function)
    program = found.program
    if program.uses_gpu or found.watched or len(function.named) > len(function.positional):
        fail(
            TypeError,
            "in @njit it cannot use a GPU, keywords, or Python code on an array that it closes over",
        )
    models = list(function.named.items())
    if len(given) != len(models):
        models = [(name, model) for name, model in models if type(model) is not Static]
    if len(given) != len(models):
        fail(TypeError, "it was compiled for {} arguments, not {}", len(function.named), len(given))
    for k, (name, model) in enumerate(models):
        source.take(name, f"args[{k}]", given[k], model)
    count = len(source.slots)
    for name, x in zip(program.names[count:], function.arguments[count:]):
        if not x.flags.carray:
            fail(TypeError, "it closes over {}, which in @njit must be a writable C-contiguous array", name)
        source.slots.append(str(x.ctypes.data))
    for k, (shape, dtype) in enumerate(program.results):
        source.lines.append(f"y{k} = empty({shape}, None, np.{dtype.name})")
        source.slots.append(f"address_of(y{k})")
    kinds = iter(found.result_kinds)
    arrays = [slot[len("address_of(") : -1] for slot in source.slots if slot.startswith("address_of")]
    source.refuse(
        f"replay(table, ({', '.join([*source.slots, '0'])},))",
        ValueError,
        "an argument that it writes to overlaps another array",
    )
    lines = [
        *source.lines,
        *(f"deliver(x{k}, {source.given[k]})" for k in program.written if k < count),
        f"keep_alive({', '.join(arrays)})",
        f"return {_result(found.result, kinds, source.given)}",
    ]
    scope = {tool.__name__: tool for tool in _TOOLS} | {
        "np": np,
        "inf": np.inf,
        "nan": np.nan,
        "keep_alive": keep_alive,
        "replay": _replay,
    }
    exec("\n    ".join(["def call(args, table):", *lines]), scope)
    return scope["call"]


@inline
def _replay(table: int, slots: tuple[int, ...]) -> int:
    return replay(table, address_of_copy(slots))


def _result(tree: Any, kinds: Any, given: list[str]) -> str:
    if (parts := children(tree)) is not None:
        if not isinstance(tree, tuple | list):
            fail(TypeError, "it returns a {}, but in @njit it must return tuples", type(tree).__name__)
        return f"({''.join(_result(part, kinds, given) + ', ' for part in parts)})"
    kind, detail = next(kinds)
    if kind == "argument" and detail < len(given):
        return given[detail]
    if kind == "argument" or (kind == "constant" and type(detail) not in (type(None), bool, int, float, str)):
        fail(TypeError, "in @njit it can return only its arguments, new arrays, numbers and tuples of those")
    if kind == "constant":
        return repr(detail)
    return f"y{detail}[()]" if kind == "scalar" else f"y{detail}"
