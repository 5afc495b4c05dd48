"""The kernels' traffic and occupancy, for docs/gpu.md: ``python -m tests.emulator.model``."""

import functools
import math
import sys
from typing import NamedTuple
from unittest import mock

import numpy as np

import numbaops as nb
from numbaops._dispatch import gpu_calls
from numbaops._runtime import cuda as runtime
from numbaops._runtime.cuda import commands, launching
from numbaops._runtime.device_array import DeviceArray
from numbaops._runtime.placeholders import NeedsValues
from perf.calls import call_of
from perf.publish import DOCS, replace_part
from perf.report import table
from perf.rows import Op

from ..devices import leaves, mapped
from . import cubins, install, kernels, libcuda, traffic
from .modelled import CALLS

MULTIPROCESSORS, REGISTERS, SHARED_BYTES, WARPS = 132, 1 << 16, 227 << 10, 64
"""Of an H100, and then of each of its multiprocessors."""


class Figures(NamedTuple):
    least: int
    """The bytes of the arguments and results."""
    total: traffic.Traffic
    busiest: kernels.Launch


def _nbytes(tree):
    arrays = [x for x in leaves(tree) if hasattr(x, "__cuda_array_interface__")]
    packed = [x for x in leaves(tree) if isinstance(x, nb.PackedWeight)]
    return sum(x.nbytes for x in (*map(DeviceArray.wrap, arrays), *packed))


def _observed(function, arguments, extra_bytes):
    found = []

    def observe(launch, run):
        spans = [range(start, start + size) for start, (_, size, _) in libcuda.blocks.items()]
        found.append((traffic.measured(run, spans), launch))

    with mock.patch.object(kernels, "observers", [observe]):
        results = function(*arguments)
    total = sum((figures for figures, _ in found), traffic.Traffic())
    busiest = max(found, key=lambda pair: pair[0].asked)[1]
    return results, Figures(_nbytes((arguments, results)) + extra_bytes, total, busiest)


def _with_full_grids(multiprocessors=2):
    """A reduced size fills two multiprocessors as a full one does all."""
    return mock.patch.multiple(launching, MAX_BLOCKS=8192, MULTIPROCESSORS=multiprocessors)


def figures(call):
    """Those of the forward, and of the backward if there is one. That gets what the forward saves."""
    op, arguments = getattr(nb, call.op), mapped(_on_device, call.arguments)
    with _with_full_grids(), mock.patch.object(gpu_calls, "_calls", {}):
        y, forward = _observed(op, arguments, _nbytes([arguments[k] for k in call.updated]))
        if not hasattr(op, "backward"):
            return [forward]
        grad = mapped(lambda y: _on_device(np.ones(y.shape, y.dtype)) if y.dtype.kind == "f" else None, y)
        saving = getattr(nb, f"{call.op}_forward", None)
        backward = functools.partial(op.backward, **{"saved": saving(*arguments)[1]} if saving else {})
        unread = _nbytes([arguments[k] for k in call.unread])
        return [forward, _observed(backward, (grad, *arguments), -unread)[1]]


def _on_device(x):
    return nb.to_device(x) if isinstance(x, np.ndarray | nb.PackedWeight) else x


def occupancy(launch):
    """The share of a multiprocessor's warps that the kernel's registers and shared memory allow."""
    used, warps = cubins.resources(launch.kernel, launch.signature, (9, 0)), -(-math.prod(launch.block) // 32)
    by_registers = REGISTERS // (-(-used.registers // 8) * 256) // 4 * 4 // warps
    return min(by_registers, SHARED_BYTES // (used.shared + 1024), WARPS // warps, 32) * warps / WARPS


def grids(row):
    """The bytes of the arrays, the kernel and the blocks of each launch of a benchmark row, at full size.

    It is only recorded. None if its launches depend on values.
    """
    recording, rng = runtime.Recording(runtime.place_of(None)), np.random.default_rng(0)

    def without_memory(x):
        return recording.allocate(x.shape, x.dtype, x.nbytes, None) if isinstance(x, np.ndarray) else x

    def both_ways(op, args, kwargs):
        y = op(*args, **kwargs)
        if row.mode == "F+B":
            op.backward(mapped(lambda y: y if y.dtype.kind == "f" else None, y), *args, **kwargs)

    assert isinstance(row.numbaops, Op)
    try:
        with _with_full_grids(MULTIPROCESSORS):
            recording.run(
                both_ways, *call_of(row.numbaops, mapped(without_memory, [make(rng) for make in row.inputs]))
            )
    except NeedsValues:
        return None
    launches = [command for command in recording.commands if isinstance(command, commands.Launch)]
    sizes = [sum(np.ptp(x.bounds) for x in launch.arrays.values() if x.size) for launch in launches]
    return [(size, launch.kernel.__name__, launch.extents[0]) for size, launch in zip(sizes, launches)]


def _cells(passes):
    def each(figure):
        return ", ".join(map(figure, passes))

    return [
        each(lambda f: f"{f.total.moved / f.least:.2f}"),
        each(lambda f: f"{f.total.asked / f.least:.1f}"),
        each(
            lambda f: (
                f"{f.total.sectors / f.total.accesses:.1f} ({f.total.least_sectors / f.total.accesses:.1f})"
            )
        ),
        each(lambda f: f"{f.total.passes / f.total.least_passes:.1f}" if f.total.passes else "none"),
        each(lambda f: f"{occupancy(f.busiest):.0%}"),
    ]


def main():
    assert install(), "the model needs the emulator: hide the GPU with CUDA_VISIBLE_DEVICES="
    lines = []
    for name, call in CALLS.items():
        lines.append([name + " †" * (not call.is_bound_by_memory), *_cells(figures(call))])
        print(*lines[-1], sep=" | ", file=sys.stderr, flush=True)
    header = ["Forward, backward", "Moved", "Asked", "Sectors (least)", "Bank passes", "Occupancy"]
    replace_part("model", table(header, lines), DOCS / "gpu.md")


if __name__ == "__main__":
    main()
