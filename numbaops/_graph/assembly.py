"""Writing planned steps as the table that `replay` runs."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .._runtime.device_array import geometry_at
from .._runtime.placeholders import Launch
from . import fronts, loops
from .graph import instances, replaced
from .interpreter import run_call
from .replay import FROM_PYTHON, WIDTHS, PythonTask, raised
from .steps import Call, Loop, Step
from .views import View


def launches_of(step: Step) -> tuple[Sequence[Launch], list[View]]:
    """A step's launches, and the views that they number."""
    if isinstance(step, Call) and step.launches is not None:
        return step.launches, step.operands
    launch_of: Any = (
        loops.launch_of
        if isinstance(step, Loop)
        else _in_python
        if runs_in_python(step)
        else fronts.launch_of
    )
    launch, views = launch_of(step)
    return [launch], views


def runs_in_python(step: Step) -> bool:
    return (
        isinstance(step, Call) and step.launches is None and (step.routine.in_python or not step.routine.op)
    )


def python_launch(function: Callable[[int], None], words: int) -> Launch:
    """A launch that takes the GIL and calls ``function(packed)``, with the address of so many operands."""

    def task(packed: int, lo: int, hi: int) -> int:
        try:
            function(packed)
        except BaseException as error:  # ctypes would print and drop it
            raised.error = error
            return FROM_PYTHON
        return 0

    callback = PythonTask(task)

    def address() -> int:
        return ctypes.cast(callback, ctypes.c_void_p).value or 0

    return Launch(address, bytes(8 * words + 8), tuple(zip(range(words), range(words))), 1, 0)


def _in_python(call: Call) -> tuple[Launch, list[View]]:
    views = instances(View, (call.arguments, call.results))

    def run(packed: int) -> None:
        addresses = iter((ctypes.c_int64 * len(views)).from_address(packed))

        def array(x: View) -> np.ndarray:
            return np.asarray(geometry_at(next(addresses), x.shape, x.numpy_strides, x.dtype, True))

        run_call(call.routine, *replaced(View, array, (call.arguments, call.results)))

    return python_launch(run, len(views)), views


class Table:
    """It keeps alive all that its words point to."""

    def __init__(
        self,
        steps: Sequence[Step],
        slots: list[tuple[int, int, int]],
        arena: int,
        arena_slot: int | None = None,
        between: Launch | None = None,
    ) -> None:
        """`slots` are the rows of that section. `between` is launched before and after every step."""
        frame, pointers, rows = bytearray(), [], []
        patches: list[tuple[int, int]] = []
        self.kept: dict[int, Any] = {}
        fixed: dict[int, tuple[int, int]] = {}
        last = len(slots) if arena_slot is None else arena_slot

        def add(launch: Launch, views: Sequence[View], name: str) -> None:
            start = len(frame) // 8
            frame.extend(launch.packed)
            for word, operand in launch.pointers:
                x = views[operand]
                home = x.memory.home
                if home.held is None:
                    pointers.append((start + word, last if home.slot is None else home.slot))
                    patches.append((start + word, x.offset + home.offset))
                else:
                    self.kept[id(home.held)] = array = home.held.array
                    patches.append((start + word, x.offset + array.ctypes.data))
                    fixed.update({} if home.held.is_frozen else {id(array): byte_bounds(array)})
            self.kept[id(launch)] = launch
            rows.append((launch.task(), start, launch.items, launch.work, ctypes.addressof(_text(name))))

        for step in steps:
            launches, views = launches_of(step)
            for launch in [between, *launches] if between else launches:
                add(launch, views, step.label.partition(",")[0])
        for launch in [between] * 2 if between else []:  # the last interval is empty
            add(launch, [], "")
        words = np.frombuffer(frame, np.int64).copy()
        places, offsets = np.array(patches, np.int64).reshape(-1, 2).T
        words[places] += offsets
        sections: Any = slots, list(fixed.values()), words, pointers, rows
        self.sections = [np.array(rows, np.int64).reshape(-1, width) for rows, width in zip(sections, WIDTHS)]
        header = [word for section in self.sections for word in (section.ctypes.data, len(section))]
        self.header = np.array([*header, arena if arena_slot is None else 0], np.int64)
        self.address: int = self.header.ctypes.data


@functools.cache
def _text(name: str) -> Any:
    return ctypes.create_string_buffer(name.encode())
