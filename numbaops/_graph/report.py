"""A program as text, with the time of each step."""

import collections
import statistics
import time
from typing import Any

import numpy as np

from .assembly import python_launch, runs_in_python
from .graph import instances
from .program import Program
from .steps import Loop, Step
from .views import Memory, View

_SHORT = {"float": "f", "uint": "u", "int": "i"}
_PROFILE_SECONDS, _LEAST_RUNS = 0.2, 5


def step_times(program: Program, arguments: list[Any]) -> list[float]:
    """The median seconds of each step. A clock is read between them, and its own cost taken off."""
    if program.uses_gpu:
        raise TypeError("profile: it times programs on the host. For a GPU, use NVIDIA's profiler")
    ticks: list[float] = []
    table = program.assemble(python_launch(lambda _: ticks.append(time.perf_counter()), 0))
    runs: list[Any] = []
    end = time.perf_counter() + _PROFILE_SECONDS
    while len(runs) < _LEAST_RUNS or time.perf_counter() < end:
        ticks.clear()
        program.run([x.copy() if k in program.written else x for k, x in enumerate(arguments)], table)
        runs.append(np.diff(ticks))
    *times, clock = map(statistics.median, zip(*runs))
    return [max(seconds - clock, 0.0) for seconds in times]


def explain(name: str, program: Program, times: list[float] | None = None) -> str:
    names = {x.memory: own for x, own in zip(program.inputs, program.names)}
    names |= {y.memory: f"result{k}" for k, y in enumerate(program.outputs)}
    lines = [_line(step, names) for step in program.steps]
    fused = sum(", " in step.label for step in program.steps)
    arena = program.arena_size + program.gpu_steps.arena_size
    head = f"{name}: {len(lines)} steps, {fused} of them fused, in an arena of {arena:,} bytes"
    if times is None:
        return "\n".join([head, *(f"{k:4}  {line}" for k, line in enumerate(lines))])
    timed = [f"{k:4} {1e6 * seconds:10.2f} µs  {line}" for k, (seconds, line) in enumerate(zip(times, lines))]
    totals: dict[str, float] = collections.Counter()  # type: ignore[assignment]
    for step, seconds in zip(program.steps, times):
        totals["elementwise" if isinstance(step, Loop) else step.label.partition(",")[0]] += seconds
    summary = ", ".join(
        f"{kind} {1e6 * totals[kind]:.1f}" for kind in sorted(totals, key=totals.__getitem__)[::-1]
    )
    return "\n".join([head, *timed, f"total {1e6 * sum(times):.1f} µs: {summary}"])


def _line(step: Step, names: dict[Memory, str]) -> str:
    def name(x: View) -> str:
        home = x.memory.home
        return names.setdefault(home, f"{'c' if home.held else 't'}{len(names)}")

    def typed(y: View) -> str:
        dtype = y.dtype.name.rstrip("0123456789")
        shape = [
            length if stride or not isinstance(step, Loop) else 1
            for length, stride in zip(y.shape, y.strides)
        ]
        return f"{name(y)}: {y.dtype.name.replace(dtype, _SHORT.get(dtype, dtype))}{shape}"

    if isinstance(step, Loop):
        inputs, outputs, note = step.inputs, step.targets, ""
    else:
        inputs, note = instances(View, step.arguments), "  (in Python)" * runs_in_python(step)
        updated = tuple([step.arguments[position] for position in step.routine.updates])
        outputs = instances(View, (step.results, updated))
    label = f"fused[{step.label}]" if ", " in step.label else step.label
    operands = ", ".join(map(name, inputs))
    return f"{', '.join(map(typed, dict.fromkeys(outputs)))} = {label}({operands}){note}"
