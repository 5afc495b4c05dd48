"""The native loop that runs a program, from the table that `assembly` writes.

A call's *slots* are the addresses of its arguments and results, or the values of its numbers. The loop
copies the steps' packed arguments to a frame of its own, adds the slots' addresses, and runs each task.
So any number of threads may run one table at once.
"""

import ctypes
import threading
from typing import Any

import numpy as np

from .._compiler.errors import name_error
from .._compiler.objects import float_bits
from .._compiler.system import call_c, raise_task_error, run_task
from .._lang import (
    CACHE_LINE,
    Array,
    address_of,
    array_at,
    array_fields,
    compiled,
    inline,
    scratch,
    tuple_items,
    view_as,
)
from .._runtime.threads import SHARE_WORK, distribute

SLOTS, FIXED, FRAME, POINTERS, LAUNCHES = range(5)
"""The sections. The table starts with the address and the rows of each, and then the arena's size."""
WIDTHS = 3, 2, 1, 2, 5
ARENA = 2 * len(WIDTHS)

KIND, BYTES, FLAGS = range(3)  # a row of SLOTS; FLAGS are those that NumPy must have set
READ, WRITTEN, RESULT, FLOAT, INTEGER = range(5)  # kinds
TASK, PACKED, ITEMS, WORK, NAME = range(5)  # a row of LAUNCHES
# A row of FIXED has the bounds of an array that the program reads by reference.
# A row of POINTERS has a word of the frame, and the slot to add to it. The last slot is the arena.

DONE, NEEDS_COPY, OVERLAP = range(3)
FROM_PYTHON = 1
"""A task's error, if it ran Python code that raised."""

PythonTask = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
raised = threading.local()


class _RaisedInPython(Exception):
    """Instantiating this gives the exception that a `PythonTask` left in `raised`."""

    def __new__(cls) -> Any:
        return raised.error


@inline
def _section(table: int, index: int, width: int) -> Array:
    words = array_at(table, ARENA, np.int64)
    rows = words[2 * index + 1]
    return view_as(array_at(words[2 * index], rows * width, np.int64), (rows, width))


@compiled
def _overlaps(table: int, slots: int) -> int:
    """Whether an argument that is written meets any other array that the program reads."""
    described, fixed = _section(table, SLOTS, 3), _section(table, FIXED, 2)
    addresses, spans, count = (
        array_at(slots, len(described), np.int64),
        scratch((len(described) + len(fixed), 3), np.int64),
        0,
    )
    for k in range(len(described)):
        if described[k, KIND] <= WRITTEN and described[k, BYTES]:
            spans[count, 0], spans[count, 1] = addresses[k], addresses[k] + described[k, BYTES]
            spans[count, 2], count = described[k, KIND], count + 1
    for k in range(len(fixed)):
        spans[count, 0], spans[count, 1], spans[count, 2], count = fixed[k, 0], fixed[k, 1], READ, count + 1
    gap = count
    while gap > 1:  # Shell's sort, by the start
        gap = gap // 3 + 1 if gap > 2 else 1
        for i in range(gap, count):
            while i >= gap and spans[i - gap, 0] > spans[i, 0]:
                for field in range(3):
                    spans[i - gap, field], spans[i, field] = spans[i, field], spans[i - gap, field]
                i -= gap
    end = written_end = 0
    for k in range(count):
        if spans[k, 0] < (end if spans[k, 2] == WRITTEN else written_end):
            return 1
        end = max(end, spans[k, 1])
        written_end = max(written_end, spans[k, 1] * (spans[k, 2] == WRITTEN))
    return 0


@compiled
def replay(table: int, slots: int) -> int:
    """Run the program on the words at `slots`. Gives `DONE`, or `OVERLAP` before anything is written."""
    described, template = _section(table, SLOTS, 3), _section(table, FRAME, 1)
    count, words = len(described), len(described) + 1 + len(template)
    memory = scratch(words + (array_at(table, ARENA + 1, np.int64)[ARENA] + CACHE_LINE) // 8, np.int64)
    given, bases, frame, writes = (
        array_at(slots, count, np.int64),
        memory[: count + 1],
        memory[count + 1 :],
        False,
    )
    for k in range(count):
        bases[k] = slots + 8 * k if described[k, KIND] >= FLOAT else given[k]
        writes |= described[k, KIND] == WRITTEN
    if writes and _overlaps(table, slots):
        return OVERLAP
    bases[count] = (address_of(memory) + 8 * words + CACHE_LINE - 1) & -CACHE_LINE
    for k in range(len(template)):
        frame[k] = template[k, 0]
    for pointer in _section(table, POINTERS, 2):
        frame[pointer[0]] += bases[pointer[1]]
    for launch in _section(table, LAUNCHES, 5):
        packed = address_of(frame) + 8 * launch[PACKED]
        if launch[WORK] < 2 * SHARE_WORK:
            error = run_task(launch[TASK], packed, 0, launch[ITEMS])
        else:
            error = distribute(launch[TASK], packed, launch[ITEMS], launch[WORK])
        if error == FROM_PYTHON:
            raise _RaisedInPython
        if error:
            name_error(launch[NAME])
            raise_task_error(error)
    return DONE


@compiled
def replay_objects(table: int, objects: int) -> int:
    """`replay` on the tuple whose ``id`` is `objects`, whose types and shapes have been checked."""
    described, items = _section(table, SLOTS, 3), tuple_items(objects)
    slots = scratch(len(described) + 1, np.int64)
    for k in range(len(described)):
        if described[k, KIND] == FLOAT:
            slots[k] = float_bits(items[k])
        elif described[k, KIND] == INTEGER:
            slots[k] = call_c("PyLong_AsUnsignedLongLongMask", items[k])  # it cannot fail, so needs no GIL
        else:
            slots[k], _, _, flags = array_fields(items[k])
            if flags & described[k, FLAGS] != described[k, FLAGS]:
                return NEEDS_COPY
    return replay(table, address_of(slots))
