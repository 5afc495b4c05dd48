"""Convert a kernel's arguments to a few canonical types, so that it has few specialisations."""

from collections.abc import Iterator
from typing import Annotated, Any, Protocol, TypeAlias, get_args

import numpy as np
from numba import types

from .halves import element_type, is_bfloat16
from .numba_compat import cgutils, populate_array, struct_value


class _Array(Protocol):
    """What code may use of an array on either device.

    Indexing takes and gives `Any`: the result is a number, a vector or a view, according to the index.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def itemsize(self) -> int: ...
    @property
    def dtype(self) -> Any: ...
    @property
    def flags(self) -> Any: ...
    @property
    def T(self) -> "Array": ...
    def reshape(self, shape: Any, /, *lengths: Any) -> "Array": ...
    def transpose(self, *axes: Any) -> "Array": ...
    def ravel(self) -> "Array": ...
    def view(self, dtype: Any, /) -> "Array": ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __getitem__(self, index: Any, /) -> Any: ...
    def __setitem__(self, index: Any, value: Any, /) -> None: ...


Array: TypeAlias = _Array | Any
"""A NumPy array, or a `DeviceArray`. As a kernel's parameter it is C-contiguous.

Checkers hold every use of one to `_Array`. ``| Any`` lets callers pass None for an absent array, which
kernels resolve at compile time.
"""

Flat = Annotated[Array, "flat"]
"""A kernel's parameter that takes a C-contiguous array of any rank, and sees it as 1-D."""

Strided = Annotated[Any, "strided"]
"""A parameter that takes an array with any strides, or a named tuple that holds some."""


def view_of(annotation: Any) -> str:
    """The layout that a parameter asks for: ``"flat"``, ``"strided"`` or ``"contiguous"``.

    It is also found inside ``X | None`` and ``tuple[X, ...]``.
    """
    if isinstance(annotation, str) and annotation in ("flat", "strided"):
        return annotation
    return next((v for v in map(view_of, get_args(annotation)) if v != "contiguous"), "contiguous")


def plain(value: Any) -> Any:
    """`value` with NumPy's scalars and aliases of dtypes replaced by the plain ones."""
    if isinstance(value, tuple):
        items = [plain(item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if isinstance(value, np.ndarray):
        return np.asarray(value).view(value.dtype if is_bfloat16(value.dtype) else value.dtype.str)
    return value.item() if isinstance(value, np.generic) else value


def type_of_argument(value: Any) -> Any:
    """The Numba type of a `plain` value."""
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([type_of_argument(item) for item in value], type(value))
    if isinstance(value, np.ndarray):
        layout = "C" if value.flags.c_contiguous else "A"
        return types.Array(element_type(value.dtype), value.ndim, layout)
    if type(value) is int and not -(2**63) <= value < 2**63:
        raise ValueError(f"{value} does not fit in 64 bits")
    scalars = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}
    if type(value) not in scalars:
        raise TypeError(f"a kernel cannot take a {type(value).__name__}")
    return scalars[type(value)]


def canonical(typ: Any, view: str) -> Any:
    """The type that a parameter declared as `view` has, when it is given a `typ`."""
    if isinstance(typ, types.BaseTuple):
        items = [canonical(item, view) for item in typ]
        return types.BaseTuple.from_types(items, getattr(typ, "instance_class", tuple))
    if isinstance(typ, types.Array):
        if view == "strided":
            return types.Array(typ.dtype, typ.ndim, "A")
        if not typ.is_c_contig:
            raise TypeError(f"a kernel's contiguous parameter was given an {typ}")
        return types.Array(typ.dtype, 1 if view == "flat" else typ.ndim, "C")
    for family, widest in (types.Integer, types.int64), (types.Float, types.float64):
        if isinstance(typ, family):
            return widest
    if isinstance(typ, types.Boolean | types.NoneType):
        return types.unliteral(typ)
    raise TypeError(f"a kernel cannot take a {typ}")


def convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Emit the conversion of `value` to its `canonical` type."""
    if isinstance(source, types.BaseTuple):
        items = zip(cgutils.unpack_tuple(builder, value, len(source)), source, target)
        return context.make_tuple(builder, target, [convert(context, builder, *item) for item in items])
    if not isinstance(source, types.Array):
        return context.cast(builder, value, source, target)
    if source.ndim == target.ndim:
        return value
    array = context.make_array(source)(context, builder, value)
    return borrowed_array(context, builder, target, array.data, [array.nitems])


def borrowed_array(context: Any, builder: Any, typ: Any, data: Any, shape: Any, strides: Any = None) -> Any:
    """Emit an array over memory that something else owns; C-contiguous unless `strides` are given."""
    array = context.make_array(typ)(context, builder)
    itemsize = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(typ.dtype)))
    if strides is None:
        strides = [itemsize][: len(shape)]
        for length in reversed(shape[1:]):
            strides.insert(0, builder.mul(strides[0], length))
    populate_array(array, builder.bitcast(data, array.data.type), shape, strides, itemsize, meminfo=None)
    return struct_value(array)
