"""A program's steps on a GPU: each is recorded once, and together they are launched as one CUDA graph."""

import dataclasses
import threading
from typing import Any, NamedTuple

import numpy as np

from .._compiler.errors import Rejected
from .._runtime.arrays import gpu
from .._runtime.device_array import DeviceArray, geometry_at
from .._runtime.placeholders import NeedsValues
from . import planning
from .graph import RunTime, instances, replaced
from .interpreter import beside, run_call, run_on_gpu
from .steps import Call, Loop, Step
from .views import View

MOST_PLACES = 8


def is_on_gpu(step: Step) -> bool:
    return any(memory.on_gpu for memory in step.writes)


def _seeds_of(step: Step) -> dict[int, View]:
    """Those that it takes at run time, by their position among its arguments."""
    if isinstance(step, Loop) or (op := step.routine.op) is None:
        return {}
    given = {k: x.array for k, x in enumerate(step.arguments) if type(x) is RunTime}
    return {k: x for k, x in given.items() if list(op.kinds)[k] in op.seeds and x.dtype.kind in "iu"}


class Frame(NamedTuple):
    """The memory of one call."""

    slots: list[Any]
    """Each is a C-contiguous array."""
    host_arena: np.ndarray
    gpu_arena: DeviceArray

    def run(self, step: Step) -> None:
        if isinstance(step, Loop):
            return run_on_gpu(step, list(map(self.array, step.inputs)), list(map(self.array, step.outputs)))
        given = replaced(View, self.array, step.arguments)
        arguments = [x if type(x) is RunTime else replaced(np.ndarray, self._uploaded, x) for x in given]
        run_call(step.routine, tuple(arguments), replaced(View, self.array, step.results))

    def array(self, x: View) -> Any:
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
        return beside(x, self.gpu_arena)

    @property
    def on_gpu(self) -> list[DeviceArray]:
        return [*(x for x in self.slots if type(x) is DeviceArray), self.gpu_arena]

    def recorded(self, step: Step, place: Any, pinned: bool, seeds: list[View]) -> Any:
        """The plan of `step`, whose operands are the arrays `on_gpu` and then the program's `seeds`."""
        recording = gpu().Recording(place, pinned)
        slots = [recording.given(x) if type(x) is DeviceArray else x for x in self.slots]
        frame = Frame(slots, self.host_arena, recording.given(self.gpu_arena))
        opened = [recording.open_seed() for _ in seeds]
        if isinstance(step, Call) and (own := _seeds_of(step)):
            given = [opened[seeds.index(own[k])] if k in own else x for k, x in enumerate(step.arguments)]
            step = dataclasses.replace(step, arguments=tuple(given))
        recording.run(frame.run, step)
        return gpu().Plan(recording)


class _Recorded:
    """The plan of a step. It is made again when a number changes that the step takes from the host."""

    def __init__(self, step: Step, mark: int, seeds: list[View]) -> None:
        self.step, self.mark, self.seeds = step, mark, seeds
        given = step.inputs if isinstance(step, Loop) else instances(View, step.arguments)
        self.numbers = [x for x in given if not x.memory.on_gpu]
        for seed in _seeds_of(step).values():
            self.numbers.remove(seed)
        homes = {memory.home for memory in (*step.reads, *step.writes)}
        self.slots = sorted({home.slot for home in homes if home.on_gpu and home.slot is not None})
        self.pinned, self.is_recordable = False, isinstance(step, Loop) or not step.routine.is_users
        self.key: Any = None
        self.plan: Any = None
        self.checks: list[Any] = []

    def update(self, frame: Frame, place: Any) -> None:
        numbers = [frame.array(x)[(0,) * len(x.shape)].tobytes() for x in self.numbers if x.size]
        addresses = self.pinned and [frame.gpu_arena.address, *[frame.slots[k].address for k in self.slots]]
        if self.is_recordable and self.key != (key := (numbers, addresses)):
            self.key = self.plan = None
            try:
                self.plan, self.key = frame.recorded(self.step, place, self.pinned, self.seeds), key
            except gpu().NeedsAddresses:
                self.pinned = True
                return self.update(frame, place)
            except NeedsValues:
                self.is_recordable = False
            except (Rejected, ValueError, IndexError):
                pass  # it is raised in its turn, when the step runs
            self.checks = [c for c in self.plan.commands if type(c) is gpu().Check] if self.plan else []
            for check in self.checks:
                check.mark = self.mark


class GpuSteps:
    def __init__(self, steps: list[Step], written: list[int]) -> None:
        self.steps = list(filter(is_on_gpu, steps))
        self.arena_size = planning.place(steps, on_gpu=True)
        self._written = written
        self._seeds = list(dict.fromkeys(x for step in self.steps for x in _seeds_of(step).values()))
        self._places: dict[Any, tuple[list[_Recorded], Any]] = {}
        self._kept: set[Step] = set()
        self._lock = threading.RLock()

    def run(self, slots: list[Any], host_arena: np.ndarray, like: DeviceArray | None) -> None:
        cuda = gpu()
        with self._lock:
            place, size = cuda.place_of(like), self.arena_size
            frame = Frame(slots, host_arena, cuda.allocate(size + 1, np.uint8, like))
            arrays = frame.on_gpu
            try:
                addresses, streams = tuple([x.address for x in arrays]), cuda.other_streams(place, arrays)
            except Rejected as rejected:
                raise rejected.named("jit") from None
            addresses += tuple([frame.array(x).item() for x in self._seeds])
            if min(addresses) < 0:  # the step that takes this seed raises
                return self._run_fronts(frame)
            steps, graphs = self._at((place, frozenset(streams), *[x.flags.writeable for x in arrays]))
            for step in steps:
                if step.numbers or step.pinned or step.plan is None:
                    step.update(frame, place)
            if not self._is_one_graph(steps):
                return self._run_in_turn(steps, frame, place, addresses)
            if self._keep_inputs([step.step for step in steps if step.checks]):
                return self.run(slots, host_arena, like)
            if (failed := self._launch(steps, graphs, frame, place, addresses)) is None:
                return self._run_in_turn(steps, frame, place, addresses)
            if failed:
                frame.run(self.steps[failed - 1])  # it raises the error, from inputs that are still intact
                self._run_in_turn(steps[failed:], frame, place, addresses)

    def _run_fronts(self, frame: Frame) -> None:
        for step in self.steps:
            frame.run(step)

    def _at(self, key: Any) -> tuple[list[_Recorded], Any]:
        if key not in self._places:
            if len(self._places) == MOST_PLACES:
                del self._places[next(iter(self._places))]
            recorded = [_Recorded(step, mark, self._seeds) for mark, step in enumerate(self.steps, 1)]
            self._places[key] = recorded, gpu().Graphs(key[0].gpu)
        return self._places[key]

    def _is_one_graph(self, steps: list[_Recorded]) -> bool:
        """cuBLAS goes on after a failed check, so it must not then write to an argument."""
        has_checks = False
        for step in steps:
            has_checks = has_checks or bool(step.checks)
            if step.plan is None or (has_checks and not step.plan.obeys_guard and self._updates(step.step)):
                return False
        return any(step.plan.commands for step in steps)

    def _updates(self, step: Step) -> bool:
        return any(memory.home.slot in self._written for memory in step.writes)

    def _keep_inputs(self, checking: list[Step]) -> bool:
        """Give what these steps read memory that nothing reuses. Gives whether any moved."""
        if not (new := [step for step in checking if step not in self._kept]):
            return False
        self._kept.update(new)
        for home in dict.fromkeys(memory.home for step in new for memory in step.reads):
            if home.on_gpu and home.slot is None and home.held is None:
                home.offset = self.arena_size
                self.arena_size += home.size + -home.size % gpu().ALIGNMENT
        self._places.clear()
        return True

    def _launch(self, steps: list[_Recorded], graphs: Any, frame: Frame, place: Any, addresses: Any) -> Any:
        """Gives the mark of the step whose check failed, or 0. None if no graph could be made."""
        cuda, plans = gpu(), [step.plan for step in steps]
        scratch = cuda.allocate(
            cuda.ALIGNMENT + max(plan.scratch for plan in plans), np.uint8, frame.gpu_arena
        )
        guard = scratch.address if any(step.checks for step in steps) else 0
        addresses = *addresses, scratch.address + cuda.ALIGNMENT
        key = addresses, *[step.plan for step in steps if step.numbers or step.pinned]

        def launch() -> int | None:
            try:
                if key not in graphs:
                    graphs.capture(key, plans, addresses, guard)
            except Exception:  # as when another thread waits for the whole GPU. A real fault is raised again
                return None
            graphs.launch(key, place.stream)
            return guard and cuda.word_at(guard, place.stream)

        return cuda.in_order(place, set().union(*[plan.streams for plan in plans]), launch)

    def _run_in_turn(self, steps: list[_Recorded], frame: Frame, place: Any, addresses: Any) -> None:
        cuda = gpu()
        for step in steps:
            if (plan := step.plan) is not None:
                scratch = cuda.allocate(plan.scratch, np.uint8, frame.gpu_arena)
                if cuda.in_order(
                    place, plan.streams, plan.queue, (*addresses, scratch.address), place.stream
                ):
                    continue
            frame.run(step.step)
