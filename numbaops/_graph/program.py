"""A graph, optimised and ready to run on flat lists of arrays and numbers."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._compiler.objects import ALIGNED, C_CONTIGUOUS, WRITEABLE
from .._dispatch.convert import assign, in_dtype
from .._runtime.arrays import gpu
from .._runtime.device_array import DeviceArray
from .._runtime.memory import SMALL_BYTES, allocate
from . import planning
from .assembly import Table
from .freezing import frozen
from .fusion import fused
from .graph import Graph, Held, Variable
from .loops import with_sums_finished
from .lowering import lower
from .on_gpu import GpuSteps, is_on_gpu
from .products import with_products_rewritten
from .replay import FLOAT, INTEGER, NEEDS_COPY, OVERLAP, READ, RESULT, WRITTEN, replay_objects
from .simplify import simplified
from .steps import Loop, Step

_LARGEST_SCRATCH = 1 << 25
"""A larger arena comes from the pool of results, which keeps larger blocks than that of scratch."""

_BEFORE, _ON_GPU, _AFTER = range(3)


class Overlap(Exception):
    """An argument that the program writes to shares memory with another array that it reads."""


def _phase(step: Step) -> int:
    """The host's steps never wait for a GPU's, except to overwrite an argument that those read."""
    return _ON_GPU if is_on_gpu(step) else _AFTER if type(step) is Loop and step.is_final else _BEFORE


class Program:
    def __init__(self, graph: Graph, names: list[str], freeze: bool = False) -> None:
        """`names` are those of the inputs, for errors."""
        self.names, self.written = names, sorted(graph.updates)
        graph = simplified(graph)
        if freeze:
            graph = simplified(frozen(graph, lambda part: Program(part, []).run([])))
        lowered = lower(with_products_rewritten(graph))
        self.inputs, self.outputs = lowered.inputs, lowered.outputs
        self.steps = planning.in_place(sorted(with_sums_finished(fused(lowered.steps)), key=_phase))
        self.arena_size, self.gpu_steps = planning.place(self.steps), GpuSteps(self.steps, self.written)
        self.uses_gpu = any(x.memory.on_gpu for x in (*self.inputs, *self.outputs))
        self.results = [(y.shape, y.dtype) for y in self.outputs]
        self.slots = [self._slot(k, x) for k, x in enumerate(graph.inputs)]
        self.slots += [(INTEGER if y.memory.on_gpu else RESULT, 0, 0) for y in self.outputs]
        self.arena_slot = len(self.slots) if self.uses_gpu or self.arena_size > _LARGEST_SCRATCH else None
        if self.arena_slot is not None:
            self.slots.append((RESULT, 0, 0))
            self.results.append(((self.arena_size,), np.dtype(np.uint8)))
        self.table = self.assemble()
        self._final_table = self.assemble(phases=(_AFTER,)) if self.uses_gpu else self.table
        self._read_by_reference = [held.array for held in _held(self.steps) if not held.is_frozen]
        is_small = all(np.prod(shape) * dtype.itemsize < SMALL_BYTES for shape, dtype in self.results)
        self._empty = np.empty if is_small else allocate

    def _slot(self, position: int, x: Variable) -> tuple[int, int, int]:
        if x.is_weak or x.on_gpu:
            return FLOAT if x.dtype.kind == "f" and not x.on_gpu else INTEGER, 0, 0
        is_written = position in self.written
        flags = C_CONTIGUOUS | ALIGNED | WRITEABLE * is_written
        return WRITTEN if is_written else READ, x.size * x.dtype.itemsize, flags

    def assemble(self, between: Any = None, phases: tuple[int, ...] = ()) -> Table:
        phases = phases or ((_BEFORE,) if self.uses_gpu else (_BEFORE, _AFTER))
        steps = [step for step in self.steps if _phase(step) in phases]
        return Table(steps, self.slots, self.arena_size, self.arena_slot, between)

    def run(self, arguments: list[Any], table: Table | None = None) -> list[Any]:
        """The outputs, which may be followed by the arena."""
        if self.uses_gpu:
            return self._run_with_gpu(arguments)
        empty = self._empty
        results = [empty(shape, dtype) for shape, dtype in self.results]
        objects = *arguments, *results
        if replay_objects.entry((table or self.table).address, id(objects)):
            with self._contiguous(arguments) as clean:
                _replay(table or self.table, [*clean, *results])
        return results

    def _run_with_gpu(self, arguments: list[Any]) -> list[Any]:
        like = next((x for x in arguments if type(x) is DeviceArray), None)
        results = [
            gpu().allocate(y.shape, y.dtype, like) if y.memory.on_gpu else np.empty(y.shape, y.dtype)
            for y in self.outputs
        ]
        arena = np.empty(self.arena_size + 1, np.uint8)
        with self._contiguous(arguments) as clean:
            slots = [*clean, *results, arena]
            on_host = [0 if type(x) is DeviceArray else x for x in slots]
            _replay(self.table, on_host)
            self.gpu_steps.run([np.array(x) if type(x) in (int, float) else x for x in slots], arena, like)
            _replay(self._final_table, on_host)
        return [gpu().export(y) if type(y) is DeviceArray else y for y in results]

    @contextlib.contextmanager
    def _contiguous(self, arguments: list[Any]) -> Iterator[list[Any]]:
        """The arguments, with copies of the strided and unaligned ones, which are then written back."""
        for k in self.written:
            _check_written(
                self.names[k], arguments[k], [*arguments[:k], *arguments[k + 1 :], *self._read_by_reference]
            )
        clean = [x if type(x) in (int, float) else in_dtype(x, x.dtype) for x in arguments]
        yield clean
        for k in self.written:
            if clean[k] is not arguments[k]:
                assign(arguments[k], clean[k])


def _held(steps: list[Step]) -> set[Held]:
    return {memory.home.held for step in steps for memory in step.reads} - {None}


def _replay(table: Table, slots: list[Any]) -> None:
    objects = tuple(slots)
    status = replay_objects.entry(table.address, id(objects))
    assert status != NEEDS_COPY
    if status == OVERLAP:
        raise Overlap


def _check_written(name: str, y: Any, others: list[Any]) -> None:
    if not y.flags.writeable:
        raise ValueError(f"jit: {name} is written to, but it is read-only")
    if any(not stride and length > 1 for stride, length in zip(y.strides, y.shape)) and y.size:
        raise ValueError(f"jit: {name} is written to, but it is a broadcast view")
    shares: Any = np.shares_memory if type(y) is np.ndarray else DeviceArray.shares_elements
    if any(type(x) is type(y) and shares(y, x) for x in others):
        raise Overlap
