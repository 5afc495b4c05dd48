"""The list of steps that one differentiated call took, and the sweep back through it."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._dispatch.records import FUNCTIONS
from .libraries import library_of

Pullback = Callable[[Any], Sequence[Any]]
"""From the gradient of a step's result to those of its sources. None means zeros."""


class _Ops:
    """The public ops, found by name on first use."""

    def __getattr__(self, name: str) -> Any:
        if name not in FUNCTIONS:
            raise AttributeError(name)
        setattr(self, name, FUNCTIONS[name].public)
        return FUNCTIONS[name].public


ops = _Ops()


class Traced:
    """A floating array whose uses a tape records. `value` is itself traced when derivatives nest.

    `tracer.Tracer` adds the manners of an array.
    """

    __slots__ = "dtype", "slot", "tape", "value"
    kind: type["Traced"]
    """The subclass that tapes make."""

    def __init__(self, value: Any, tape: "Tape") -> None:
        self.value, self.tape, self.dtype = value, tape, value.dtype
        self.slot = len(tape.dtypes)
        tape.dtypes.append(value.dtype)


def plain(x: Any) -> Any:
    """The array under all of the tracing of `x`."""
    while isinstance(x, Traced):
        x = x.value
    return x


def is_floating(x: Any) -> bool:
    if type(x) is np.ndarray:
        return x.dtype.kind == "f"
    return isinstance(x, Traced) or (hasattr(x, "dtype") and library_of(x).is_floating(x))


def full(shape: tuple[int, ...], value: float, like: Any) -> Any:
    """A constant with the dtype and device of `like`."""
    return library_of(like := plain(like)).full(shape, value, like)


def astype(x: Any, dtype: Any) -> Any:
    if not isinstance(x, Traced):
        return library_of(x).astype(x, dtype)
    return x.tape.record(astype(x.value, dtype), [x.slot], lambda grad: [grad])  # the sweep casts it back


def innermost(values: Iterable[Any]) -> "Tape | None":
    """The newest tape that traces any of `values`, or an item of a tuple or list among them."""
    tape = None
    for x in values:
        found = x.tape if isinstance(x, Traced) else innermost(x) if type(x) in (tuple, list) else None
        if found is not None and (tape is None or found.level > tape.level):
            tape = found
    return tape


class Tape:
    """Steps refer to values by slot number, so nothing here recurses, not even to be freed."""

    _levels = itertools.count()

    def __init__(self) -> None:
        self.level = next(self._levels)
        self.recording = True
        self.dtypes: list[Any] = []
        """Of the value in each slot."""
        self.steps: list[tuple[Pullback, Sequence[int | None], Any]] = []
        """Each has its pullback, the slots of its sources, and the slot or slots of its result."""

    def trace(self, x: Any) -> Any:
        return Traced.kind(x, self) if is_floating(x) else x

    def slot_of(self, x: Any) -> int | None:
        return x.slot if isinstance(x, Traced) and x.tape is self else None

    def unwrap(self, x: Any) -> Any:
        return x.value if isinstance(x, Traced) and x.tape is self else x

    def record(self, result: Any, sources: Sequence[int | None], pullback: Pullback) -> Any:
        """Add a step, and give its result, an array or a tuple of them, as traced."""
        if not self.recording:
            return result
        if type(result) is tuple:
            traced = tuple(map(self.trace, result))
            self.steps.append((pullback, sources, tuple(map(self.slot_of, traced))))
        elif (traced := self.trace(result)) is not result:
            self.steps.append((pullback, sources, len(self.dtypes) - 1))
        return traced

    def accumulate(self, totals: dict[int, Any], slot: int, gradient: Any) -> None:
        dtype = self.dtypes[slot]
        if gradient.dtype is not dtype and gradient.dtype != dtype:
            gradient = astype(gradient, dtype)
        totals[slot] = ops.add(totals[slot], gradient) if slot in totals else gradient

    def sweep(self, totals: dict[int, Any], keep: bool) -> None:
        """Turn `totals`, gradients by slot, from those of the results into those of the inputs.

        Unless we `keep` them, each step is dropped once it has run, and with it what it saved.
        """
        steps = self.steps.copy() if keep else self.steps
        while steps:
            pullback, sources, slots = steps.pop()
            if type(slots) is tuple:
                if totals.keys().isdisjoint(slots):
                    continue
                grad = tuple([totals.pop(slot, None) for slot in slots])
            elif (grad := totals.pop(slots, None)) is None:
                continue
            for slot, gradient in zip(sources, pullback(grad)):
                if slot is not None and gradient is not None:
                    self.accumulate(totals, slot, gradient)
