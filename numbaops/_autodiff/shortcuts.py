"""Elementwise steps on small NumPy arrays, for which the general path would cost ten times the kernel.

Each operand is copied to the result's shape unless it has that already. So one kernel serves, for a number
and for broadcasting too, and a constant needs no other guard.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import empty, ndarray

from .._algorithms.elementwise.cpu import same_shape_kernel
from .._compiler.host import LANES
from .._dispatch.convert import interceptors
from .._dispatch.dtypes import FLOAT32, FLOAT64
from .._dispatch.function import Function
from .._lang.expressions import as_formula
from .mutable import Mutable
from .rules import rule_for
from .tape import ON_HOST, SMALL, Traced, hashes_of, ops


@functools.cache
def shortcut_for(function: Function) -> Callable[..., Any] | None:
    """A function of users' arrays that gives the traced result, or None if they do not suit it."""
    record, forward = function.record, function.kernel
    if forward is None or function is not record.forward or record.derivative is None:
        return None
    backward = record.backward.kernel or same_shape_kernel(
        as_formula(record.derivative, record.backward.name)
    )
    names = tuple(function.arrays)

    def pullback(grad: Any, values: Any, inputs: Any, slots: Any, is_broadcast: bool) -> Any:
        if type(grad) not in ON_HOST:
            given = [copy if slot is None else x for x, copy, slot in zip(values, inputs, slots)]
            wanted = [name for name, slot in zip(names, slots) if slot is not None]
            return rule_for(function).backward(grad, dict(zip(names, given)), None, wanted)
        if type(grad) is not ndarray or not grad.flags.carray:
            grad = np.array(grad, order="C")
        found = tuple(map(np.empty_like, inputs))
        backward.over(grad.size // LANES + 1, LANES, (grad, *inputs), (), found)
        if not is_broadcast:
            return found
        return [
            y if slot is None or x.shape == y.shape else ops.sum(y, tuple(range(y.ndim - x.ndim)))
            for x, y, slot in zip(values, found, slots)
        ]

    def call(*operands: Any) -> Any:
        tape = dtype = None
        shape: tuple[int, ...] = ()
        values, slots = [], []
        for x in operands:
            slot = None
            if type(x) is Mutable.kind:
                if len(x._shape) > 1 and not x.is_c_ordered:
                    return None
                if type(x := x.read()) is Traced:
                    if tape is not None and x.tape is not tape:
                        return None
                    tape, slot, x = x.tape, x.slot, x.value
            if type(x) in ON_HOST:
                if dtype is not None and x.dtype is not dtype:
                    return None
                dtype, own = x.dtype, x.shape
                if own != shape and own:
                    if slot is None and len(own) > 1 and not x.flags.c_contiguous:
                        return None
                    if not shape or shape == own[len(own) - len(shape) :]:
                        shape = own
                    elif own != shape[len(shape) - len(own) :]:
                        return None
            elif type(x) is not float and (type(x) is not int or abs(x) > 2**53):
                return None
            values.append(x)
            slots.append(slot)
        if (
            tape is None
            or (dtype is not FLOAT64 and dtype is not FLOAT32)
            or interceptors
            or not tape.recording
        ):
            return None
        if math.prod(shape) >= SMALL:
            return None
        if tape.constants is not None:
            tape.constants += hashes_of([x for x, slot in zip(values, slots) if slot is None])
        y = empty(shape, dtype)
        items, filled, is_broadcast = y.size // LANES + 1, [], False
        for x, slot in zip(values, slots):
            if slot is None or type(x) is not ndarray or x.shape != shape or not x.flags.carray:
                is_broadcast = is_broadcast or (slot is not None and x.shape != shape)
                copy = empty(shape, dtype)
                copy[...], x = x, copy
            filled.append(x)
        inputs = tuple(filled)
        forward.over(items, LANES, inputs, (), (y,))
        slot = len(tape.dtypes)
        tape.dtypes.append(dtype)
        # A closure would be a dozen objects, and collecting garbage would cost more than the step.
        sources = tuple(slots)
        tape.steps.append((sources, slot, tuple(values), inputs, sources, is_broadcast))
        tape.pullbacks.append(pullback)
        return Mutable.kind(Traced(y if shape else y[()], tape, slot), not shape)

    return call
