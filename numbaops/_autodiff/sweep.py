"""The backward pass over a tape."""

from typing import Any

from .primitives import Buffer, Overwritten, Part, astype
from .tape import Tape, full, ops

Totals = dict[int, Any]
"""Gradients by slot. One that is built up in parts is a `Buffer`."""


def accumulate(tape: Tape, totals: Totals, slot: int, gradient: Any) -> None:
    """Add an array, a `Part` or a `Buffer` to the total of a slot."""
    total = totals.get(slot)
    if type(gradient) is Part:
        shape, key, values = gradient
        if total is None:
            total = Buffer(full(shape, 0, values), private=True)
        else:
            total = _as_buffer(total)
            values = ops.add(total.read_part(key), values)
        total.write_part(key, values)
        totals[slot] = total
        return
    if type(gradient) is not Buffer:
        dtype = tape.dtypes[slot]
        if gradient.dtype is not dtype and gradient.dtype != dtype:
            gradient = astype(gradient, dtype)
    totals[slot] = gradient if total is None else ops.add(as_value(total), as_value(gradient))


def _as_buffer(total: Any) -> Buffer:
    return total if type(total) is Buffer else Buffer(total)


def as_value(total: Any) -> Any:
    return total.read() if type(total) is Buffer else total


def sweep(tape: Tape, totals: Totals, keep: bool) -> None:
    """Turn `totals` from the gradients of the results into those of the inputs.

    Unless we `keep` them, each step is dropped once it has run, and with it what it saved.
    """
    steps = tape.steps.copy() if keep else tape.steps
    while steps:
        pullback, sources, slots = steps.pop()
        if type(slots) is tuple:
            if totals.keys().isdisjoint(slots):
                continue
            grad: Any = tuple([as_value(totals.pop(slot, None)) for slot in slots])
        elif (grad := totals.pop(slots, None)) is None:
            continue
        elif type(pullback) is Overwritten:
            grad = _as_buffer(grad)
        elif type(grad) is Buffer:
            grad = grad.read()
        for slot, gradient in zip(sources, pullback(grad)):
            if slot is not None and gradient is not None:
                accumulate(tape, totals, slot, gradient)
