"""The phases of a transposed convolution share one launch, and each block reads the sweeps of its own."""

from typing import Any

from ..._lang import Array
from ..._runtime.cuda import constant, cuda, divide
from .geometry import Sweep, Window, phase_count, sweep_of

Sweeps = tuple[Sweep, Sweep]
Phases = tuple[Array, Array] | None
"""A table of the sweeps along each axis, unless both have only one."""


def phases_of(window: Window, transposed: bool, y: Array) -> tuple[Sweeps, Phases]:
    """With the first phase, than which none has more pixels."""
    down, across = (
        [sweep_of(axis, transposed, phase, size) for phase in range(phase_count(axis, transposed, size))]
        for axis, size in zip(window[:2], y.shape[2:])
    )
    if len(down) == len(across) == 1:
        return (down[0], across[0]), None
    return (down[0], across[0]), (constant(down, y), constant(across, y))


def count_of(phases: Phases) -> int:
    return 1 if phases is None else len(phases[0]) * len(phases[1])


@cuda.jit(device=True)
def _sweep(row: Array) -> Any:
    return Sweep(row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8])


@cuda.jit(device=True)
def sweeps_in(first: Sweeps, phases: Phases, phase: int) -> Sweeps:
    if phases is None:
        return first
    down, across = divide(phase, len(phases[1]))
    return _sweep(phases[0][down]), _sweep(phases[1][across])
