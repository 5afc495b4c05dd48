"""`PackedWeight`, and the calls that hold one.

Such a call goes to the op's *packed form*: another function, which takes the weight's bytes as an array, and
its ``format`` and ``shape`` as options. So the tape, `jit` and the bridges meet nothing new.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numba.extending import (
    NativeValue,
    box,
    make_attribute_wrapper,
    models,
    overload_attribute,
    register_model,
    typeof_impl,
    unbox,
)

from .._algorithms.packed import portable
from .._algorithms.packed.formats import FORMATS
from .._compiler.nested import children
from .._compiler.numba_compat import lower_constant
from .._runtime.arrays import Shape, gpu
from .._runtime.device_array import DeviceArray
from .._runtime.memory import aligned_empty

PICKLE_VERSION = 1


@dataclass(init=False, repr=False, eq=False, frozen=True)
class PackedWeight:
    """An ``(out, in)`` weight in the order that products read it. `pack` makes one, and it never changes.

    Attributes
    ----------
    shape : tuple of int
    format : str
        ``"float32"``, ``"float16"``, ``"bfloat16"``, ``"int8"`` or ``"int4"``.
    nbytes : int
        Its size in memory, where the outputs are padded to a multiple of 64.
    """

    __module__ = "numbaops"  # where pickle looks for it

    _data: Any
    """The one field, so `jit` takes it as a run-time array, and the other attributes as static."""

    def __init__(self) -> None:
        raise TypeError("PackedWeight: make one with pack(weight, format)")

    @property
    def shape(self) -> tuple[int, int]:
        return vars(self)["_shape"]

    @property
    def format(self) -> str:
        return vars(self)["_format"]

    @property
    def nbytes(self) -> int:
        return int(np.prod(FORMATS[self.format].memory_shape(self.shape)))

    def __repr__(self) -> str:
        return f"PackedWeight(shape={self.shape}, format={self.format!r})"

    def __array__(self, *args: Any, **options: Any) -> Any:
        raise TypeError("only linear, linear_cross_entropy and embedding take a PackedWeight: unpack it")

    def __copy__(self) -> "PackedWeight":
        return assembled(self._data, self.format, self.shape)

    def __deepcopy__(self, memo: Any) -> "PackedWeight":
        return self

    def __getstate__(self) -> dict[str, Any]:
        """GGUF's rows of bytes, which do not depend on the layout in memory."""
        on_gpu = hasattr(self._data, "__cuda_array_interface__")
        data = gpu().download(DeviceArray.wrap(self._data)) if on_gpu else self._data
        rows = portable.to_rows(data, self.shape[0], FORMATS[self.format])
        return {"version": PICKLE_VERSION, "format": self.format, "shape": self.shape, "rows": rows.tobytes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != PICKLE_VERSION:
            raise ValueError(
                f"this PackedWeight has format version {state['version']}, which needs a newer numbaops"
            )
        name, shape = state["format"], state["shape"]
        row_bytes = FORMATS[name].memory_shape(shape)[1] * FORMATS[name].block_bytes
        rows = np.frombuffer(state["rows"], np.uint8).reshape(shape[0], row_bytes)
        vars(self).update(vars(from_rows(rows, name, shape)))


def assembled(data: Any, format: str, shape: Shape) -> PackedWeight:
    weight = object.__new__(PackedWeight)
    vars(weight).update(_data=data, _format=format, _shape=tuple(shape))
    return weight


def holds_packed_weight(tree: Any) -> bool:
    return type(tree) is PackedWeight or any(map(holds_packed_weight, children(tree) or ()))


def blank_strips(format: str, shape: Shape) -> np.ndarray:
    """Host memory to fill and then `seal`."""
    return aligned_empty(FORMATS[format].memory_shape(shape), np.dtype(np.uint8))


def seal(data: Any) -> np.ndarray:
    """Make `blank_strips` read-only. The tape and `jit` then neither copy nor checksum them."""
    data.flags.writeable = data.base.flags.writeable = False
    return data


def from_rows(rows: np.ndarray, format: str, shape: Shape) -> PackedWeight:
    data = blank_strips(format, shape)
    portable.from_rows(rows, data, FORMATS[format])
    return assembled(seal(data), format, shape)


def packed_parameter(function: Any) -> str:
    """The parameter of a `Function` that may be a `PackedWeight`, or ""."""
    arrays = function.packed.arrays if function.packed else {}
    return next((name for name, kind in arrays.items() if kind.dtype == "uint8"), "")


def refuse(function: Any, name: str) -> TypeError:
    if "grad" in function.kinds and name in ("weight", "table"):
        return TypeError(f"{function.name}: {name} is a PackedWeight, which has no gradient")
    return TypeError(f"{function.name}: {name} is a PackedWeight, but must be an array: unpack it")


def call_packed_form(function: Any, arguments: dict[str, Any]) -> Any:
    """The `Handler` of a call that holds a `PackedWeight`."""
    name = packed_parameter(function)
    for other in function.arrays:
        if other != name and type(arguments[other]) is PackedWeight:
            raise refuse(function, other)
    weight = arguments[name]
    return function.packed.public(
        **arguments | {name: weight._data}, format=weight.format, shape=weight.shape
    )


# Compiled code

DATA, SHAPE = types.Array(types.uint8, 3, "C", readonly=True), types.UniTuple(types.int64, 2)
_MEMBERS = {"_data": DATA, "shape": SHAPE}


class PackedType(types.Type):
    def __init__(self, format: str) -> None:
        self.format = format
        super().__init__(f"PackedWeight({format})")


@register_model(PackedType)
class _PackedModel(models.StructModel):
    def __init__(self, manager: Any, typ: PackedType) -> None:
        super().__init__(manager, typ, [("data", DATA), ("shape", SHAPE)])


make_attribute_wrapper(PackedType, "data", "_data")
make_attribute_wrapper(PackedType, "shape", "shape")
overload_attribute(PackedType, "nbytes")(lambda weight: lambda weight: weight._data.size)
overload_attribute(PackedType, "format")(lambda weight: _returning(weight.format))


def _returning(name: str) -> Any:
    return lambda weight: name


@typeof_impl.register(PackedWeight)
def _typeof(weight: PackedWeight, context: Any) -> Any:
    return PackedType(weight.format) if type(weight._data) is np.ndarray else None


def _struct(context: Any, builder: Any, typ: PackedType, members: list[Any]) -> Any:
    struct = context.get_constant_null(typ)
    for index, member in enumerate(members):
        struct = builder.insert_value(struct, member, index)
    return struct


@unbox(PackedType)
def _unbox(typ: PackedType, obj: Any, c: Any) -> NativeValue:
    members = []
    for name, member in _MEMBERS.items():
        attribute = c.pyapi.object_getattr_string(obj, name)
        members.append(c.unbox(member, attribute))
        c.pyapi.decref(attribute)
    struct = _struct(c.context, c.builder, typ, [member.value for member in members])
    return NativeValue(struct, is_error=c.builder.or_(*[member.is_error for member in members]))


@box(PackedType)
def _box(typ: PackedType, struct: Any, c: Any) -> Any:
    data, shape = (
        c.box(member, c.builder.extract_value(struct, k)) for k, member in enumerate(_MEMBERS.values())
    )
    make, name = (c.pyapi.unserialize(c.pyapi.serialize_object(x)) for x in (assembled, typ.format))
    weight = c.pyapi.call_function_objargs(make, (data, name, shape))
    for temporary in data, shape, make, name:
        c.pyapi.decref(temporary)
    return weight


@lower_constant(PackedType)
def _constant(context: Any, builder: Any, typ: PackedType, weight: PackedWeight) -> Any:
    members = [
        context.get_constant_generic(builder, t, getattr(weight, name)) for name, t in _MEMBERS.items()
    ]
    return _struct(context, builder, typ, members)
