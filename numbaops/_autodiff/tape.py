"""The list of steps that one differentiated call took, and the immutable values that it traces."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._compiler.halves import is_bfloat16
from .._dispatch.records import FUNCTIONS
from .libraries import library_of

Pullback = Callable[..., Sequence[Any]]
"""From the gradient of a step's result to those of its sources. None means zeros."""

SMALL = 4096
"""In elements: an array whose ops cost less than their calls."""

ON_HOST = frozenset([np.ndarray, np.float32, np.float64])

_levels = itertools.count()


class Ops:
    """The public ops, found by name on first use, each as `wrapped`."""

    def __init__(self, wrapped: Callable[[Any], Any] = lambda op: op) -> None:
        self._wrapped = wrapped

    def __getattr__(self, name: str) -> Any:
        if name not in FUNCTIONS:
            raise AttributeError(name)
        setattr(self, name, op := self._wrapped(FUNCTIONS[name].public))
        return op


ops = Ops()


def _operators(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return lambda a, b: getattr(ops, name)(a, b), lambda b, a: getattr(ops, name)(a, b)


class Abstract:
    """An immutable stand-in for an array. Users never hold one: they get a `mutable.Mutable` around it."""

    __slots__ = "dtype", "shape"
    __array_ufunc__ = None  # so that a NumPy array on the left defers to the operators here

    dtype: Any
    shape: tuple[int, ...]
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    requires_grad = property(lambda self: is_live(self))

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")

    def __neg__(self) -> Any:
        return ops.negative(self)


class Traced(Abstract):
    """A floating array whose uses a tape records. `value` is itself traced when derivatives nest."""

    __slots__ = "slot", "tape", "value"

    def __init__(self, value: Any, tape: "Tape", slot: int) -> None:
        self.value, self.tape, self.slot = value, tape, slot
        self.dtype, self.shape = value.dtype, value.shape


class Batch:
    """One call of `vmap`. It nests with tapes, and the newer of two is the outer wrapper of a value."""

    def __init__(self, size: int) -> None:
        self.level, self.size = next(_levels), size


class Batched(Abstract):
    """An array for each sample of a `Batch`. `value` has them along its first axis, and may be traced."""

    __slots__ = "batch", "value"

    def __init__(self, value: Any, batch: Batch) -> None:
        self.value, self.batch = value, batch
        self.dtype, self.shape = value.dtype, tuple(value.shape[1:])

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)} for each sample of vmap"


def plain(x: Any) -> Any:
    """The array under the tapes that trace `x`. It may be `Batched`."""
    while type(x) is Traced:
        x = x.value
    return x


def base(x: Any) -> Any:
    """The array under all tapes and batches."""
    while type(x) is Traced or type(x) is Batched:
        x = x.value
    return x


def is_live(x: Any) -> bool:
    """Whether a tape that traces `x` is still recording."""
    while type(x) is Traced or type(x) is Batched:
        if type(x) is Traced and x.tape.recording:
            return True
        x = x.value
    return False


def is_floating(x: Any) -> bool:
    if type(x) in ON_HOST:
        return x.dtype.kind == "f" or is_bfloat16(x.dtype)
    return type(x) is Traced or (hasattr(x, "dtype") and library_of(x := base(x)).is_floating(x))


def full(shape: tuple[int, ...], value: float, like: Any) -> Any:
    """A constant with the dtype and device of `like`."""
    return library_of(like := base(like)).full(shape, value, like)


def upload(host: np.ndarray, like: Any) -> Any:
    """A NumPy array as a constant on the device of `like`."""
    return library_of(like := base(like)).upload(host, like)


def newest(values: Iterable[Any]) -> Any:
    """The newest `Tape` or `Batch` around any of `values`, or around an item of a tuple or list there."""
    owner = None
    found: Any
    for x in values:
        if type(x) is Traced:
            found = x.tape
        elif type(x) is Batched:
            found = x.batch
        elif not isinstance(x, (tuple, list)) or (found := newest(x)) is None:
            continue
        if owner is None or found.level > owner.level:
            owner = found
    return owner


def innermost(values: Iterable[Any]) -> "Tape | None":
    """The `newest`, if that is a tape. A batch is left to the `library_among` the values."""
    return owner if type(owner := newest(values)) is Tape else None


def hashes_of(operands: Iterable[Any]) -> list[int]:
    """For `Tape.constants`. A large array is sampled."""
    numbers = [np.asarray(x) for x in operands if isinstance(x, int | float | np.generic | np.ndarray)]
    return [hash(x.flat[:: 1 + x.size // 512].tobytes()) for x in numbers]


class Tape:
    """Steps refer to values by slot number, so nothing here recurses, not even to be freed."""

    def __init__(self) -> None:
        self.level = next(_levels)
        self.recording = True
        self.dtypes: list[Any] = []
        """Of the value in each slot."""
        self.steps: list[tuple[Any, ...]] = []
        """Each has the slots of its sources, the slot or slots of its result, and then what it saved."""
        self.pullbacks: list[Pullback] = []
        """Of each step. They are apart, since the garbage collector skips a tuple that holds only data."""
        self.constants: list[int] | None = None
        """While a `checkpoint` runs: a hash of each operand that is not traced."""

    def trace(self, x: Any) -> Any:
        if not is_floating(x):
            return x
        self.dtypes.append(x.dtype)
        return Traced(x, self, len(self.dtypes) - 1)

    def slot_of(self, x: Any) -> int | None:
        return x.slot if type(x) is Traced and x.tape is self else None

    def unwrap(self, x: Any) -> Any:
        return x.value if type(x) is Traced and x.tape is self else x

    def record(self, result: Any, sources: Sequence[int | None], pullback: Pullback, *saved: Any) -> Any:
        """Give `result`, an array or a tuple of them, as traced. Its step is ``pullback(grad, *saved)``."""
        if not self.recording:
            return result
        if type(result) is tuple:
            traced = tuple(map(self.trace, result))
            self.steps.append((sources, tuple(map(self.slot_of, traced)), *saved))
        elif (traced := self.trace(result)) is not result:
            self.steps.append((sources, len(self.dtypes) - 1, *saved))
        else:
            return result
        self.pullbacks.append(pullback)
        return traced
