"""Launching a program's steps on a GPU, one at a time."""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import gpu
from .._runtime.device_array import DeviceArray, geometry_at
from .graph import RunTime, replaced
from .interpreter import run_call, run_on_gpu
from .steps import Loop, Step
from .views import View


def is_on_gpu(step: Step) -> bool:
    return any(memory.on_gpu for memory in step.writes)


class Frame(NamedTuple):
    """The memory of one call."""

    slots: list[Any]
    """Each is a C-contiguous array."""
    host_arena: np.ndarray
    gpu_arena: DeviceArray

    def run(self, step: Step) -> None:
        if isinstance(step, Loop):
            return run_on_gpu(step, list(map(self._array, step.inputs)), list(map(self._array, step.outputs)))
        given = replaced(View, self._array, step.arguments)
        arguments = [x if type(x) is RunTime else replaced(np.ndarray, self._uploaded, x) for x in given]
        run_call(step.routine, tuple(arguments), replaced(View, self._array, step.results))

    def _array(self, x: View) -> Any:
        home = x.memory.home
        if home.held is not None:
            base = home.held.array
        elif home.slot is not None:
            base = self.slots[home.slot]
        else:
            base = self.gpu_arena if home.on_gpu else self.host_arena
        if home.on_gpu:
            return base.restride(x.shape, x.numpy_strides, x.dtype, x.offset + home.offset)
        address = base.ctypes.data + x.offset + home.offset
        return np.asarray(geometry_at(address, x.shape, x.numpy_strides, x.dtype, False))

    def _uploaded(self, x: np.ndarray) -> DeviceArray:
        return gpu().upload(x, self.gpu_arena)
