"""A call of a program from a user's ``@njit`` code: check the arguments, fill the slots, and replay.

Numba compiles only from bytecode, and the arguments may have any form, so the call is written as source.
"""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from numba import types

from .._compiler.errors import fail, fail_in
from .._compiler.halves import is_half
from .._compiler.nested import children
from .._compiler.system import address_of_copy, keep_alive
from .._dispatch.compiled_arrays import clean, deliver
from .._lang import address_of, array_at
from .._runtime.arrays import empty
from .replay import replay
from .sharing import share_memory
from .trees import Static, as_leaf, describe

OVERLAPS = "an argument that it writes to overlaps another array"

_TOOLS = {
    "address_of": address_of,
    "address_of_copy": address_of_copy,
    "array_at": array_at,
    "clean": clean,
    "deliver": deliver,
    "empty": empty,
    "fail_in": fail_in,
    "keep_alive": keep_alive,
    "np": np,
    "replay": replay,
    "share_memory": share_memory,
}
_STATIC_TYPES = {
    type(None): types.NoneType,
    bool: types.Boolean,
    int: types.Integer,
    float: types.Float,
    str: types.UnicodeType,
}


def wrapper_for(function: Any, given: tuple[Any, ...]) -> Any:
    """``call(table, *args)``, which Numba compiles for a call of a `CompiledFunction` with these types."""
    found, source = function.specialization, _Source(function)
    if found.program.uses_gpu:
        fail(TypeError, "it uses a GPU, which @njit code cannot")
    if found.watched:
        fail(TypeError, "Python reads an array that it closes over, whose changes @njit code would not see")
    for name in function.keywords:
        fail(TypeError, "it was compiled with the keyword {}, but in @njit arguments go by position", name)
    models = function.positional
    if len(given) != len(models):
        models = {name: model for name, model in models.items() if type(model) is not Static}
    if len(given) != len(models):
        fail(TypeError, "it was compiled for {} arguments, not {}", len(function.positional), len(given))
    parameters = [f"argument{k}" for k in range(len(given))]
    for (name, model), parameter, typ in zip(models.items(), parameters, given):
        source.take(name, parameter, typ, model)
    for x in function.hidden:
        source.take_hidden(x)
    return source.finish(parameters, found.result, found.result_kinds)


def _mismatch(name: str, typ: Any, expected: str) -> NoReturn:
    fail(TypeError, "{} is {}, but it was compiled for {}", name, typ, expected)


class _Source:
    """The lines of the call, in the order of its stages."""

    def __init__(self, function: Any) -> None:
        self.name, self.program = function.__name__, function.specialization.program
        self.scope: dict[str, Any] = dict(_TOOLS)
        self.reads: list[str] = []
        """They never branch, which lets Numba drop all the reference counting of the arguments."""
        self.checks: list[str] = []
        self.allocations: list[str] = []
        self.endings: list[str] = []
        self.slots: list[str] = []
        self.arrays: dict[int, str] = {}
        """By slot: each array that the program is given."""
        self.copied: list[int] = []
        """The slots of those that are strided or unaligned."""

    def constant(self, value: Any) -> str:
        self.scope[name := f"constant{len(self.scope)}"] = value
        return name

    def read(self, source: str) -> str:
        self.reads.append(f"{(name := f'x{len(self.reads)}')} = {source}")
        return name

    def refusal(self, condition: str, message: str, value: str = "") -> str:
        return f"if {condition}: fail_in({self.name!r}, ValueError, {message!r}, {value})"

    # Arguments

    def take(self, name: str, source: str, typ: Any, model: Any) -> None:
        """Check an argument of the Numba type `typ` against the `model` that it was compiled for."""
        is_static = type(model) is Static
        model = model.value if is_static else model
        if (parts := children(model)) is not None:
            sort = f"a {type(model).__name__} of {len(parts)}"
            if not isinstance(model, tuple | list):
                _mismatch(name, typ, f"{sort}. For @njit, compile it for tuples")
            if not isinstance(typ, types.BaseTuple) or len(typ) != len(parts):
                _mismatch(name, typ, f"{sort}. In @njit, pass a tuple of as many")
            fields = getattr(model, "_fields", None)
            if fields and getattr(typ, "fields", fields) != fields:
                _mismatch(name, typ, f"the fields {fields}")
            for k, part in enumerate(parts):
                self.take(
                    f"{name}[{k}]", self.read(f"{source}[{k}]"), typ[k], Static(part) if is_static else part
                )
        elif is_static or as_leaf(model) is None:
            self.take_static(name, source, typ, model.item() if isinstance(model, np.generic) else model)
        elif isinstance(model, np.ndarray):
            self.take_array(name, source, typ, model)
        else:
            self.take_number(name, source, typ, model)

    def take_static(self, name: str, source: str, typ: Any, value: Any) -> None:
        if type(value) not in _STATIC_TYPES:
            fail(TypeError, "@njit cannot pass {}: name it in static_argnums, and leave those out", name)
        if not isinstance(typ, _STATIC_TYPES[type(value)]):
            _mismatch(name, typ, repr(value))
        if value is not None:
            expected = repr(value).replace("{", "{{").replace("}", "}}")
            message = f"{name} is {{}}, but it was compiled for {expected}"
            self.checks.append(self.refusal(f"{source} != {self.constant(value)}", message, source))

    def take_array(self, name: str, source: str, typ: Any, model: np.ndarray) -> None:
        if not isinstance(typ, types.Array) or (str(typ.dtype), typ.ndim) != (model.dtype.name, model.ndim):
            _mismatch(name, typ, describe(model))
        slot, shape = len(self.slots), self.read(f"{source}.shape")
        if slot in self.program.written and not typ.mutable:
            fail(ValueError, "{} is written to, but it is read-only, as Numba makes a global array", name)
        if model.ndim:
            differs = " | ".join(f"({shape}[{axis}] != {length})" for axis, length in enumerate(model.shape))
            message = f"{name} has shape {{}}, but it was compiled for shape {model.shape}"
            self.checks.append(self.refusal(differs, message, shape))
        self.arrays[slot] = source
        if typ.is_c_contig and typ.aligned:
            self.slots.append(self.read(f"address_of({source})"))
            return
        copy = self.allocate(f"clean({source}, {self.constant(model.dtype.type)})")
        self.copied.append(slot)
        if slot in self.program.written:
            self.endings.append(f"deliver({copy}, {source})")

    def take_number(self, name: str, source: str, typ: Any, model: Any) -> None:
        dtype = np.asarray(model).dtype
        if not isinstance(typ, (types.Integer, types.Float) if dtype.kind == "f" else types.Integer):
            _mismatch(name, typ, describe(model))
        if is_half(dtype):
            _mismatch(name, typ, f"{dtype}, which @njit code lacks")
        value = self.read(f"{self.constant(dtype.type)}({source})")
        if dtype.kind != "f" and not np.can_cast(str(typ), dtype):
            message = f"{name} does not fit in {dtype}, which it was compiled for"
            self.checks.append(self.refusal(f"{value} != {source}", message))
        if isinstance(model, np.generic):
            self.slots.append(f"address_of_copy({value})")
        else:
            self.slots.append(
                f"np.float64({value}).view(np.int64)" if dtype.kind == "f" else f"np.int64({value})"
            )

    def take_hidden(self, x: np.ndarray) -> None:
        """An array that the function closes over. Its address is a constant."""
        slot = len(self.slots)
        name = self.program.names[slot]
        if not (x.flags.c_contiguous and x.flags.aligned):
            fail(TypeError, "it closes over {}, which is strided. For @njit, make that an argument", name)
        if slot in self.program.written and not x.flags.writeable:
            fail(ValueError, "{} is written to, but it is read-only", name)
        self.arrays[slot] = f"array_at({x.ctypes.data}, {x.nbytes}, np.uint8)"
        self.slots.append(str(x.ctypes.data))

    def allocate(self, source: str) -> str:
        """Put a new array in the next slot."""
        name = f"y{len(self.slots)}"
        self.allocations.append(f"{name} = {source}")
        self.slots.append(f"address_of({name})")
        self.endings.append(f"keep_alive({name})")
        return name

    # Results

    def finish(self, parameters: list[str], result: Any, kinds: list[Any]) -> Any:
        """`kinds` has one entry for each leaf of `result`."""
        outputs, written = [], self.program.written
        for k, (shape, dtype) in enumerate(self.program.results):
            if is_half(dtype):
                fail(TypeError, "it returns {}, which @njit code lacks", dtype)
            typ = self.constant(dtype.type)
            on_stack = f"array_at(address_of_copy(0), 1, {typ})"
            outputs.append(
                self.allocate(on_stack if ("scalar", k) in kinds else f"empty({shape}, None, {typ})")
            )
        for k in self.copied:  # the replay sees only their copies
            for other, x in self.arrays.items():
                if other != k and (k in written or other in written):
                    self.checks.append(self.refusal(f"share_memory({self.arrays[k]}, {x})", OVERLAPS))
        count = len(self.slots) + 1
        lines = [
            f"def call({', '.join(['table', *parameters])}):",
            *self.reads,
            *self.checks,
            *self.allocations,
            f"slots = array_at(address_of_copy({self.constant((0,) * count)}), {count}, np.int64)",
            *[f"slots[{k}] = {slot}" for k, slot in enumerate(self.slots)],
            self.refusal("replay(table, address_of(slots))", OVERLAPS),
            *self.endings,
            f"return {self.returned(result, iter(kinds), outputs)}",
        ]
        exec("\n    ".join(lines), self.scope)
        return self.scope["call"]

    def returned(self, tree: Any, kinds: Iterator[Any], outputs: list[str]) -> str:
        if (parts := children(tree)) is not None:
            if not isinstance(tree, tuple | list):
                fail(TypeError, "it returns a {}, but in @njit it must return tuples", type(tree).__name__)
            items = "".join(self.returned(part, kinds, outputs) + ", " for part in parts)
            return f"{self.constant(type(tree)) if hasattr(tree, '_fields') else ''}({items})"
        kind, detail = next(kinds)
        if kind in ("array", "scalar"):
            return outputs[detail] + "[0]" * (kind == "scalar")
        if kind == "argument" and self.arrays[detail].isidentifier():
            return self.arrays[detail]
        if kind == "constant" and (type(detail) in _STATIC_TYPES or isinstance(detail, np.number | np.bool_)):
            return self.constant(detail)
        found = self.program.names[detail] if kind == "argument" else f"a {type(detail).__name__}"
        fail(
            TypeError,
            "it returns {}, but in @njit it can return only arguments, new arrays and numbers",
            found,
        )
