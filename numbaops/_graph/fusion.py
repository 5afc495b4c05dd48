"""Merging loops of one shape into one pass, and loops into the routine that they follow.

Two passes over the steps form the groups. The first sinks a loop into its earliest reader, and the second
hoists a group into its latest source. Neither moves a step past one that it depends on.
"""

import dataclasses
import functools
from collections import defaultdict
from typing import Any

import numpy as np

from .._algorithms.elementwise.epilogue import epilogue_of
from .._compiler.halves import working
from .._lang.expressions import Expression, Symbol, capture
from .lowering import call_step
from .steps import Call, Loop, Step
from .views import Memory, View

MOST_OPERANDS, MOST_INSTRUCTIONS = 24, 160
NEARBY = 4  # steps: moving a loop no further keeps few arrays alive that would be dead


class _Group:
    """Steps that run as one, at the `position` of one of them."""

    def __init__(self, position: int, step: Step) -> None:
        self.position, self.members = position, [position]
        self.loop = step if type(step) is Loop and not (step.initializes or step.is_final) else None
        self.inputs = set(self.loop.inputs) if self.loop else set()
        self.outputs = set(self.loop.outputs) if self.loop else set()
        self.instructions = len(self.loop.expression.instructions) if self.loop else 0

    def can_take(self, other: "_Group") -> bool:
        if not (self.loop and other.loop) or self.loop.shape != other.loop.shape:
            return False
        on_gpu = self.loop.outputs[0].memory.on_gpu
        views = self.inputs | other.inputs | self.outputs | other.outputs
        if on_gpu != other.loop.outputs[0].memory.on_gpu:
            return False
        if on_gpu and {np.dtype(np.float32), np.dtype(np.float64)} <= {working(x.dtype) for x in views}:
            return False  # a GPU's formulas compute in one of them
        inputs = len(views) - len(self.outputs) - len(other.outputs)
        return inputs < MOST_OPERANDS and self.instructions + other.instructions <= MOST_INSTRUCTIONS

    def take(self, other: "_Group", groups: list["_Group"]) -> None:
        self.members += other.members
        self.inputs |= other.inputs
        self.outputs |= other.outputs
        self.instructions += other.instructions
        for member in other.members:
            groups[member] = self


class _Dependencies:
    def __init__(self, steps: list[Step]) -> None:
        self.sources: list[dict[int, bool]] = []
        """For each step, the earlier ones that it needs, and whether their results can stay in registers."""
        self.readers: list[list[int]] = [[] for _ in steps]
        self.last_read: dict[Memory, int] = {}
        self.taken_over: dict[Memory, int] = {}
        """The step after which nothing should read this memory, so that it can be updated in place."""
        writers: dict[Memory, list[int]] = defaultdict(list)
        initializer: dict[Memory, int] = {}
        for position, step in enumerate(steps):
            sources = {initializer[m]: False for m in step.writes if m in initializer}
            for memory in step.reads:
                self.last_read[memory] = position
                for writer in writers[memory]:
                    direct = len(writers[memory]) == 1 and _passes_directly(steps[writer], step, memory)
                    sources[writer] = sources.get(writer, True) and direct
            for memory in step.writes:
                writers[memory].append(position)
            if type(step) is Loop and step.initializes:
                initializer[step.writes[0]] = position
                self.taken_over.update(dict.fromkeys(step.reads, position))
            self.sources.append(sources)
            for source in sources:
                self.readers[source].append(position)


def _passes_directly(writer: Step, reader: Step, memory: Memory) -> bool:
    if type(writer) is not Loop or type(reader) is not Loop:
        return False
    written = next(y for y in writer.outputs if y.memory is memory)
    return not writer.is_summed(written) and all(x == written for x in reader.inputs if x.memory is memory)


def without_dead_steps(steps: list[Step]) -> list[Step]:
    """Drop the steps, and the outputs of loops, that nothing reads."""
    needed: set[Memory] = set()
    kept = []
    for step in reversed(steps):
        used = [m in needed or m.home.slot is not None for m in step.writes]
        if any(used):
            if type(step) is Loop and not all(used):
                step = _merged([step], lambda y: y.memory in needed or y.memory.home.slot is not None)
            needed.update(step.reads)
            kept.append(step)
    return kept[::-1]


def fuse_loops(steps: list[Step]) -> list[Step]:
    graph = _Dependencies(steps)
    groups = [_Group(position, step) for position, step in enumerate(steps)]
    for position in reversed(range(len(steps))):
        if groups[position].loop and graph.readers[position]:
            _sink(position, steps, groups, graph)
    last_reader: dict[View, _Group] = {}
    for position in range(len(steps)):
        if groups[position].position == position and groups[position].loop:
            _hoist(groups[position], groups, graph, last_reader)

    def step_of(group: _Group) -> Step:
        if len(group.members) == 1:
            return steps[group.position]
        outside = {reader for member in group.members for reader in graph.readers[member]} - {*group.members}
        needed = {memory for reader in outside for memory in steps[reader].reads}
        members: Any = [steps[member] for member in sorted(group.members)]
        return _merged(members, lambda y: y.memory in needed or y.memory.slot is not None)

    return [step_of(group) for position, group in enumerate(groups) if group.position == position]


def _sink(position: int, steps: list[Step], groups: list[_Group], graph: _Dependencies) -> None:
    loop: Any = steps[position]
    target = min((groups[reader] for reader in graph.readers[position]), key=lambda group: group.position)
    if not all(graph.sources[r][position] for r in graph.readers[position] if groups[r] is target):
        return
    if any(position < graph.taken_over.get(memory, 0) < target.position for memory in loop.reads):
        return
    if target.position - position > NEARBY + len(target.members):
        dying = {
            m for m in loop.reads if graph.last_read[m] < target.position and m.slot is None and not m.held
        }
        if sum(memory.size for memory in dying) > sum(memory.size for memory in loop.writes):
            return
    if target.can_take(groups[position]):
        target.take(groups[position], groups)


def _hoist(
    group: _Group, groups: list[_Group], graph: _Dependencies, last_reader: dict[View, _Group]
) -> None:
    edges = [(groups[s], direct) for m in group.members for s, direct in graph.sources[m].items()]
    earliest = max((source.position for source, _ in edges if source is not group), default=-1)
    siblings = [last_reader[x] for x in group.inputs if x in last_reader]
    near = [
        sibling for sibling in siblings if group.position - sibling.position <= NEARBY + len(group.members)
    ]
    candidates = [source for source, _ in edges if source is not group] + near
    target = max(candidates, key=lambda candidate: candidate.position, default=None)
    if target is None or target.position < earliest or not target.can_take(group):
        target = group
    elif all(direct for source, direct in edges if source is target):
        target.take(group, groups)
    else:
        target = group
    last_reader.update(dict.fromkeys([x for x in group.inputs if 0 not in x.strides[-1:]], target))


def _merged(loops: list[Loop], is_needed: Any) -> Loop:
    """One loop that does the work of `loops`, and writes those of their outputs that `is_needed` accepts."""
    numbers: dict[View, int] = {}
    inputs: list[View] = []
    plan: list[tuple[Expression, tuple[int, ...]]] = []
    outputs, scales, chosen = [], [], []
    for loop in loops:
        for x in loop.inputs:
            if x not in numbers:
                numbers[x] = -1 - len(inputs)
                inputs.append(x)
        count = sum(len(expression.outputs) for expression, _ in plan)
        plan.append((loop.expression, tuple([numbers[x] for x in loop.inputs])))
        for number, (y, scale) in enumerate(zip(loop.outputs, loop.scales), count):
            numbers[y] = number
            if is_needed(y):
                chosen.append(number)
                outputs.append(y)
                scales.append(scale)
    expression, used = _composed(tuple(plan), tuple([x.dtype.name for x in inputs]), tuple(chosen))
    label = ", ".join(loop.label for loop in loops)
    return Loop(label, loops[0].shape, expression, [inputs[position] for position in used], outputs, scales)


@functools.lru_cache(maxsize=1024)
def _composed(plan: Any, dtypes: tuple[str, ...], chosen: tuple[int, ...]) -> tuple[Expression, list[int]]:
    """Each expression in `plan` reads results by their number, and input `k` as ``-1 - k``."""
    symbols = [Symbol(dtype) for dtype in dtypes]
    results: list[Symbol] = []
    for expression, operands in plan:
        results += expression(*[results[k] if k >= 0 else symbols[-1 - k] for k in operands], model=Symbol())
    outputs = [results[number] for number in chosen]
    used = capture(symbols, outputs).used_inputs
    return capture([symbols[position] for position in used], outputs), used


def fuse_epilogues(steps: list[Step]) -> list[Step]:
    """Hand a loop to the product or convolution that only it reads, to apply while that is in cache."""
    graph, fused = _Dependencies(steps), dict(enumerate(steps))
    for position, call in enumerate(steps):
        if type(call) is Call and call.routine.takes_epilogue and len(graph.readers[position]) == 1:
            reader = graph.readers[position][0]
            if (joined := _with_epilogue(call, fused[reader])) is not None:
                fused[reader] = joined
                del fused[position]
    return list(fused.values())


def _with_epilogue(call: Call, loop: Step) -> Call | None:
    memory = call.results.memory
    if type(loop) is not Loop or len(loop.outputs) != 1 or len(loop.inputs) > 2 or memory.slot is not None:
        return None
    (y,), own = loop.outputs, [x for x in loop.inputs if x.memory is memory]
    is_dense = y.size * y.dtype.itemsize == y.memory.size == memory.size and not loop.is_summed(y)
    if len(own) != 1 or not is_dense or loop.initializes or loop.is_final or y.dtype != call.results.dtype:
        return None
    if any(x[1:] != y[1:] or x.memory.size != memory.size for x in loop.inputs) or min(y.strides) < 0:
        return None
    others = [call.results._replace(memory=x.memory) for x in loop.inputs if x.memory is not memory]
    result, other = Symbol(y.dtype.name), Symbol(y.dtype.name)
    found = loop.expression(*[result if x.memory is memory else other for x in loop.inputs], model=result)
    epilogue = epilogue_of(capture([result, other], found), y.dtype)
    routine = dataclasses.replace(call.routine, name=f"{call.label}, {loop.label}")
    joined = call_step(
        routine, (*call.arguments[:-2], epilogue, [*others, call.arguments[-1]][0]), None, False
    )
    place = [x.memory for x in joined.operands].index(joined.results.memory)
    joined.operands[place] = joined.operands[place]._replace(memory=y.memory)
    joined.results = joined.results._replace(memory=y.memory)
    return joined


def fused(steps: list[Step]) -> list[Step]:
    return fuse_epilogues(fuse_loops(without_dead_steps(steps)))
