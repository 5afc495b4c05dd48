"""A graph, optimised and ready to run on flat lists of arrays and numbers."""

from typing import Any

import numpy as np

from .._compiler.objects import ALIGNED, C_CONTIGUOUS, WRITEABLE
from .._dispatch.convert import assign, in_dtype
from .._runtime.arrays import gpu
from .._runtime.device_array import DeviceArray, geometry_at
from .._runtime.memory import SMALL_BYTES, allocate
from . import planning
from .assembly import Table
from .freezing import frozen
from .fusion import fused
from .graph import Graph, RunTime, Variable, replaced
from .interpreter import run_call, run_on_gpu
from .loops import with_sums_finished
from .lowering import lower
from .products import with_small_layers_rewritten
from .replay import FLOAT, INTEGER, NEEDS_COPY, OVERLAP, READ, RESULT, WRITTEN, replay_objects
from .simplify import simplified
from .steps import Loop, Step
from .views import View

_LARGEST_SCRATCH = 1 << 25
"""A larger arena comes from the pool of results, which keeps larger blocks than that of scratch."""


class Overlap(Exception):
    """An argument that the program writes to shares memory with another array that it reads."""


def _on_gpu(step: Step) -> bool:
    return any(memory.on_gpu for memory in step.writes)


class Program:
    def __init__(self, graph: Graph, names: list[str], freeze: bool = False) -> None:
        """`names` are those of the inputs, for errors."""
        self.names, self.written = names, sorted(graph.updates)
        graph = simplified(graph)
        if freeze:
            graph = simplified(frozen(graph, lambda part: Program(part, []).run([])))
        lowered = lower(with_small_layers_rewritten(graph))
        self.inputs, self.outputs = lowered.inputs, lowered.outputs
        steps = planning.in_place(with_sums_finished(fused(lowered.steps)))
        self.steps = sorted(steps, key=_on_gpu)  # the host's steps never wait for a GPU's
        self.arena_size, self.gpu_arena_size = planning.place(self.steps), planning.place(self.steps, True)
        self.uses_gpu = any(x.memory.on_gpu for x in (*self.inputs, *self.outputs))
        self.results = [(y.shape, y.dtype) for y in self.outputs]
        self.slots = [self._slot(k, x) for k, x in enumerate(graph.inputs)]
        self.slots += [(INTEGER if y.memory.on_gpu else RESULT, 0, 0) for y in self.outputs]
        self.arena_slot = len(self.slots) if self.uses_gpu or self.arena_size > _LARGEST_SCRATCH else None
        if self.arena_slot is not None:
            self.slots.append((RESULT, 0, 0))
            self.results.append(((self.arena_size,), np.dtype(np.uint8)))
        self.table = self.assemble()
        is_small = all(np.prod(shape) * dtype.itemsize < SMALL_BYTES for shape, dtype in self.results)
        self._empty = np.empty if is_small else allocate

    def _slot(self, position: int, x: Variable) -> tuple[int, int, int]:
        if x.is_weak or x.on_gpu:
            return FLOAT if x.dtype.kind == "f" and not x.on_gpu else INTEGER, 0, 0
        is_written = position in self.written
        flags = C_CONTIGUOUS | ALIGNED | WRITEABLE * is_written
        return WRITTEN if is_written else READ, x.size * x.dtype.itemsize, flags

    def assemble(self, between: Any = None) -> Table:
        steps = [step for step in self.steps if not _on_gpu(step)]
        return Table(steps, self.slots, self.arena_size, self.arena_slot, between)

    def run(self, arguments: list[Any], table: Table | None = None) -> list[Any]:
        """The outputs, which may be followed by the arena."""
        if self.uses_gpu:
            return self._run_on_gpu(arguments, table or self.table)
        empty = self._empty
        results = [empty(shape, dtype) for shape, dtype in self.results]
        objects = *arguments, *results
        if replay_objects.entry((table or self.table).address, id(objects)):
            self._run_on_copies(arguments, results, table or self.table)
        return results

    def _run_on_copies(self, arguments: list[Any], results: list[Any], table: Table) -> None:
        """For arguments that are strided or unaligned."""
        self._check_written(arguments)
        clean = [in_dtype(x, x.dtype) if type(x) is np.ndarray else x for x in arguments]
        objects = *clean, *results
        status = replay_objects.entry(table.address, id(objects))
        assert status != NEEDS_COPY
        if status == OVERLAP:
            raise Overlap
        for k in self.written:
            if clean[k] is not arguments[k]:
                assign(arguments[k], clean[k])

    def _check_written(self, arguments: list[Any]) -> None:
        arrays = [(k, x) for k, x in enumerate(arguments) if hasattr(x, "strides")]
        for k in self.written:
            if not hasattr(y := arguments[k], "strides"):
                continue
            if not y.flags.writeable:
                raise ValueError(f"jit: {self.names[k]} is written to, but it is read-only")
            if any(not stride and length > 1 for stride, length in zip(y.strides, y.shape)) and y.size:
                raise ValueError(f"jit: {self.names[k]} is written to, but it is a broadcast view")
            shares = np.shares_memory if type(y) is np.ndarray else DeviceArray.shares_elements
            if any(other != k and type(x) is type(y) and shares(y, x) for other, x in arrays):
                raise Overlap

    def _run_on_gpu(self, arguments: list[Any], table: Table) -> list[Any]:
        """The host's steps run natively. Then each of the others is launched."""
        self._check_written(arguments)
        like = next((x for x in arguments if type(x) is DeviceArray), None)
        slots = [gpu().astype(x, x.dtype) if type(x) is DeviceArray else x for x in arguments]
        slots += [
            gpu().allocate(*y[2::2], like) if y.memory.on_gpu else np.empty(*y[2::2]) for y in self.outputs
        ]
        slots.append(np.empty(self.arena_size + 1, np.uint8))
        on_host = [0 if type(x) is DeviceArray else x for x in slots]
        self._run_on_copies(on_host[: len(arguments)], on_host[len(arguments) :], table)
        arena = gpu().allocate((self.gpu_arena_size + 1,), np.uint8, like)

        def array(x: View) -> Any:
            home = x.memory.home
            base = home.held.array if home.held else slots[home.slot] if home.slot is not None else None
            if home.on_gpu:
                return (arena if base is None else base).restride(
                    x.shape, x.numpy_strides, x.dtype, x.offset + home.offset
                )
            base = np.require(slots[-1] if base is None else base, requirements=None if home.held else "C")
            address = base.ctypes.data + x.offset + home.offset
            return np.array(geometry_at(address, x.shape, x.strides, x.dtype, False))

        for step in filter(_on_gpu, self.steps):
            if isinstance(step, Loop):
                run_on_gpu(
                    step,
                    [
                        array(x._replace(shape=(), strides=())) if not x.memory.on_gpu else array(x)
                        for x in step.inputs
                    ],
                    list(map(array, step.outputs)),
                )
            else:
                given = replaced(View, array, step.arguments)
                uploaded = [
                    x if type(x) is RunTime else replaced(np.ndarray, lambda x: gpu().upload(x, arena), x)
                    for x in given
                ]
                run_call(step.routine, tuple(uploaded), replaced(View, array, step.results))
        for k in self.written:
            if type(arguments[k]) is DeviceArray and slots[k] is not arguments[k]:
                gpu().assign(arguments[k], slots[k])
        return [gpu().export(y) if type(y) is DeviceArray else y for y in slots[len(arguments) : -1]]
