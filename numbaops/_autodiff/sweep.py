"""The backward pass over a tape."""

from typing import Any

import numpy as np

from .primitives import Buffer, Overwritten, Part, astype
from .tape import ON_HOST, Tape, full, ops

Totals = dict[int, Any]
"""Gradients by slot. One that is built up in parts is a `Buffer`."""


def accumulate(tape: Tape, totals: Totals, slot: int, gradient: Any) -> None:
    """Add an array, a `Part` or a `Buffer` to the total of a slot."""
    total = totals.get(slot)
    if type(gradient) is Part:
        shape, key, values = gradient
        buffer = totals[slot] = Buffer(full(shape, 0, values), True) if total is None else _as_buffer(total)
        if type(values) in ON_HOST and type(buffer.value) is np.ndarray:
            if not buffer.private:
                buffer.value, buffer.private = buffer.value.copy(), True
            buffer.value[key] = values if total is None else _added(buffer.value[key], values)
        else:
            buffer.write_part(key, values if total is None else ops.add(buffer.read_part(key), values))
        return
    if type(gradient) is not Buffer:
        dtype = tape.dtypes[slot]
        if gradient.dtype is not dtype and gradient.dtype != dtype:
            gradient = astype(gradient, dtype)
    totals[slot] = gradient if total is None else _added(as_value(total), as_value(gradient))


def _added(a: Any, b: Any) -> Any:
    """Python adds two numbers to the same bits as the op does, and far sooner."""
    if type(a) in ON_HOST and type(b) in ON_HOST and not a.ndim and abs(total := float(a) + float(b)) < 1e38:
        return a.dtype.type(total)
    return ops.add(a, b)


def _as_buffer(total: Any) -> Buffer:
    return total if type(total) is Buffer else Buffer(total)


def as_value(total: Any) -> Any:
    return total.read() if type(total) is Buffer else total


def sweep(tape: Tape, totals: Totals, keep: bool) -> None:
    """Turn `totals` from the gradients of the results into those of the inputs.

    Unless we `keep` them, each step is dropped once it has run, and with it what it saved.
    """
    steps, pullbacks = (tape.steps.copy(), tape.pullbacks.copy()) if keep else (tape.steps, tape.pullbacks)
    while steps:
        (sources, slots, *saved), pullback = steps.pop(), pullbacks.pop()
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
        for slot, gradient in zip(sources, pullback(grad, *saved)):
            if slot is not None and gradient is not None:
                accumulate(tape, totals, slot, gradient)
