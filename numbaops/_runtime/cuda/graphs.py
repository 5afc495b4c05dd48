"""Replaying plans as one CUDA graph."""

import collections
import functools
import weakref
from collections.abc import Hashable, Sequence
from typing import Any

from cuda.bindings.driver import CUstream_flags, CUstreamCaptureMode

from .driver import DriverError, Gpu, call
from .plans import Plan

MOST_GRAPHS = 4
"""Results that are still in use make a program's addresses alternate."""


class _Executable:
    def __init__(self, gpu: Gpu, graph: Any) -> None:
        self.handle = call("cuGraphInstantiate", graph, 0)
        self.plans: list[Plan] = []
        """They keep the tables alive that its kernels read."""
        weakref.finalize(self, _destroy, gpu, "cuGraphExecDestroy", self.handle).atexit = False

    def update(self, graph: Any) -> bool:
        """Take the parameters of a `graph` of the same structure, for later launches."""
        try:
            call("cuGraphExecUpdate", self.handle, graph)
        except DriverError:
            return False
        return True


def _destroy(gpu: Gpu, function: str, handle: Any) -> None:
    with gpu:
        call(function, handle)


class Graphs:
    """The recent graphs of one program. It is for one thread at a time, with its GPU current."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._recent: collections.OrderedDict[Hashable, _Executable] = collections.OrderedDict()

    @functools.cached_property
    def _stream(self) -> int:
        """Only for capturing, which the default stream cannot do."""
        stream = call("cuStreamCreate", int(CUstream_flags.CU_STREAM_NON_BLOCKING))
        weakref.finalize(self, _destroy, self.gpu, "cuStreamDestroy", stream).atexit = False
        return int(stream)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._recent

    def capture(self, key: Hashable, plans: list[Plan], addresses: Sequence[int], guard: int) -> None:
        """Make the graph of these `plans` in turn. It first clears the word at `guard`, if there is one."""
        for plan in plans:
            plan.load()
        call("cuStreamBeginCapture", self._stream, CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        try:
            if guard:
                call("cuMemsetD8Async", guard, 0, 8, self._stream)
            for plan in plans:
                plan.queue(addresses, self._stream, guard)
        finally:
            graph = call("cuStreamEndCapture", self._stream)
        try:
            oldest = self._recent.popitem(last=False)[1] if len(self._recent) == MOST_GRAPHS else None
            self._recent[key] = oldest if oldest and oldest.update(graph) else _Executable(self.gpu, graph)
            self._recent[key].plans = plans
        finally:
            call("cuGraphDestroy", graph)

    def launch(self, key: Hashable, stream: int) -> None:
        self._recent.move_to_end(key)
        call("cuGraphLaunch", self._recent[key].handle, stream)
