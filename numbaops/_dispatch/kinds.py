"""The kinds of parameter. A front's annotations name them, and so say how each argument is converted."""

import math
import numbers
import operator
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np

from .._compiler.errors import fail
from .._compiler.signatures import Array
from .._lang import OpenSeed


@dataclass(frozen=True)
class ArrayKind:
    """An array parameter. It may be on any device, in any layout."""

    holds: Literal["floats", "indices", "targets", "mask", "fixed", "place", "group"]
    dtype: str = ""
    """What it is converted to, unless it is data."""
    contiguous: bool = True
    in_place: bool = False
    several: bool = False
    """Whether it is a tuple of arrays and Nones."""
    optional: bool = False


@dataclass(frozen=True, eq=False)  # `Annotated` is cached by equality, and would merge `Out` with `Saved`
class OptionKind:
    """A parameter that is not an input array: an option, ``out`` or ``saved``."""

    convert: Callable[[str, Any], Any]
    """Checks and converts ``(name, value)``. In compiled code it applies to constants."""
    clean: str = "False"
    """A Python condition on ``{0}`` under which `convert` would change nothing."""
    static: bool = False
    """Whether compiled code must know the value at compile time."""
    listed: Literal["", "pair", "integers", "reals"] = ""
    """The sort of tuple that compiled code converts a run-time value to, if any."""
    optional: bool = False
    accepts: str = "Any"
    """The type that callers see, in `help` and in the stubs."""


def _integer(name: str, value: Any) -> int:
    if type(value) is int and -(2**63) <= value < 2**63:
        return value
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__") or np.ndim(value):
        fail(TypeError, "{} must be an integer, not {!r}", name, value)
    try:
        number = operator.index(value)
    except TypeError:  # a 0-d array of floats
        fail(TypeError, "{} must be an integer, not {!r}", name, value)
    if not -(2**63) <= number < 2**63:
        fail(ValueError, "{} is {}, which does not fit in 64 bits", name, number)
    return number


def _seed(name: str, value: Any) -> Any:
    if type(value) is OpenSeed:  # from the front of another op
        return value
    number = int(value) if type(value) in (int, np.uint64) else _integer(name, value)
    if not 0 <= number < 2**64:
        fail(ValueError, "{} is {}, but must lie between 0 and 2**64 - 1", name, number)
    return number


def _real(name: str, value: Any) -> float:
    number: Any = value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value
    if not isinstance(number, numbers.Real | np.bool_):
        is_foreign = hasattr(value, "shape") and not isinstance(value, np.ndarray | np.generic)
        hint = f". An option has no gradient: pass float(stop_gradient({name}))" * is_foreign
        fail(TypeError, "{} must be a real number, not {!r}{}", name, value, hint)
    try:
        return float(number)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def _truth(name: str, value: Any) -> bool:
    if not isinstance(value, numbers.Integral | np.bool_):
        fail(TypeError, "{} must be True or False, not {!r}", name, value)
    return bool(value)


def _sequence(convert: Callable[[str, Any], Any]) -> Callable[[str, Any], tuple[Any, ...]]:
    def convert_each(name: str, value: Any) -> tuple[Any, ...]:
        if type(value) is int:
            return (convert(name, value),)
        listed = isinstance(value, tuple | list | range) or (isinstance(value, np.ndarray) and value.ndim)
        return tuple(convert(name, item) for item in (value if listed else (value,)))

    return convert_each


_integers = _sequence(_integer)


def _pair(name: str, value: Any) -> tuple[int, int]:
    items = _integers(name, value)
    if len(items) not in (1, 2):
        fail(ValueError, "{} must be an integer or (height, width), not {!r}", name, value)
    if max(map(abs, items)) >= 2**31:  # so that products of two never overflow
        fail(ValueError, "{} is too large: {!r}", name, value)
    return items[0], items[-1]


def _dtype(name: str, value: Any) -> Any:
    try:
        return np.dtype(value).type
    except TypeError:
        fail(TypeError, "{} must be a NumPy dtype, not {!r}", name, value)


def _choice(choices: tuple[str, ...]) -> OptionKind:
    def convert(name: str, value: Any) -> str:
        if not (isinstance(value, str) and value in choices):
            fail(ValueError, "{} must be one of {}, not {!r}", name, ", ".join(map(repr, choices)), value)
        return str(value)

    clean = f"type({{0}}) is str and {{0}} in {choices!r}"
    return OptionKind(convert, clean, static=True, accepts=f"Literal{list(choices)}")


def _unchanged(name: str, value: Any) -> Any:
    return value


INTEGER = OptionKind(_integer, "type({0}) is int and -0x3FFFFFFF < {0} < 0x3FFFFFFF", accepts="int")
REAL = OptionKind(_real, "type({0}) is float", accepts="float")
TRUTH = OptionKind(_truth, "type({0}) is bool", accepts="bool")
PAIR = OptionKind(_pair, listed="pair", accepts="int | Sequence[int]")
INTEGERS = OptionKind(_integers, listed="integers", accepts="int | Sequence[int]")
REALS = OptionKind(_sequence(_real), listed="reals", accepts="float | Sequence[float]")
OUT = OptionKind(_unchanged, "True")

Floats = Annotated[Array, ArrayKind("floats")]
"""Data. All of a call's data arrives C-contiguous, with one dtype: float32 or float64.

Only an op with ``halves=True`` also gets float16 and bfloat16: see `dtypes`.
"""
StridedFloats = Annotated[Array, ArrayKind("floats", contiguous=False)]
"""Data that keeps its strides, which are multiples of its item size."""
InPlace = Annotated[Array, ArrayKind("floats", in_place=True)]
"""Data that the op updates. It sets the call's dtype, and no other argument overlaps it."""
StridedInPlace = Annotated[Array, ArrayKind("floats", contiguous=False, in_place=True)]
"""`InPlace` data that keeps its strides."""
Grads = Annotated[Any, ArrayKind("floats", several=True)]
"""The upstream gradient of an op with several results: a tuple of `Floats` and Nones."""
Indices = Annotated[Array, ArrayKind("indices", "int64")]
"""C-contiguous int64."""
Targets = Annotated[Array, ArrayKind("targets", "int64")]
"""`Indices` if given integers, else `Floats`."""
Mask = Annotated[Array, ArrayKind("mask", "bool")]
"""C-contiguous booleans."""
MaskOrFloats = Annotated[Array, ArrayKind("targets", "bool", contiguous=False)]
"""`StridedFloats` if given floats, else booleans with any strides."""
Doubles = Annotated[Array, ArrayKind("fixed", "float64")]
"""C-contiguous float64, whatever the dtype of the data."""
Bytes = Annotated[Array, ArrayKind("fixed", "uint8")]
"""C-contiguous uint8: the memory of a packed weight."""
Group = Annotated[Any, ArrayKind("group")]
"""An array or nested containers of arrays, which arrives as it was given: see `groups`."""
Like = Annotated[Any, ArrayKind("place", optional=True)]
"""None, or any array, which only chooses the device and is never read. Pass it to `placed`."""

Flag = Annotated[bool, OptionKind(_truth, TRUTH.clean, static=True, accepts="bool")]
"""A bool that changes a result's rank. Like a ``Literal[...]`` string it is static: see `pick`."""
Pair = Annotated[Any, PAIR]
"""An int or ``(height, width)``, which arrives as the latter."""
Ints = Annotated[Any, INTEGERS]
"""An int or a sequence of ints, which arrives as a tuple: axes, or a shape."""
Reals = Annotated[Any, REALS]
"""A number or a sequence of numbers, which arrives as a tuple of floats."""
DType = Annotated[Any, OptionKind(_dtype, accepts="DTypeLike")]
"""Arrives as a NumPy scalar type."""
Seed = Annotated[int, OptionKind(_seed, "type({0}) is int and 0 <= {0} <= 0xFFFFFFFFFFFFFFFF", accepts="int")]
"""A seed or an offset, from 0 to 2⁶⁴ - 1. Kernels take the pair as a `philox.stream`."""
Reduction = Literal["mean", "sum", "none"]
Saved = Annotated[Any, OptionKind(_unchanged, "True", accepts="Saved | None")]
"""What ``op_forward`` kept. The backward checks it with `check_saved`."""
Out = Annotated[Any, OUT]
"""None, or arrays that are C-contiguous, writable and apart from the inputs. Pass it to `result`."""


def kind_of(annotation: Any) -> Any:
    """The `ArrayKind` or `OptionKind` that a front's annotation names."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return parts[1]
    if origin is Literal:
        return _choice(parts)
    if type(None) in parts:
        kind = kind_of(parts[0])
        return type(kind)(**{**vars(kind), "optional": True})
    return {int: INTEGER, float: REAL, bool: TRUTH}[annotation]
