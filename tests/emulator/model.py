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

from ..cases import integers, normal, uniform
from ..devices import leaves, mapped
from . import cubins, install, kernels, libcuda, traffic

MULTIPROCESSORS, REGISTERS, SHARED_BYTES, WARPS = 132, 1 << 16, 227 << 10, 64
"""Of an H100, and then of each of its multiprocessors."""


def single(*shape, seed=0):
    return np.float32(normal(*shape, seed=seed))


def half(*shape):
    return np.float16(normal(*shape))


def _rois():
    corners = uniform(16, 2, high=12.0)
    return np.float32(np.hstack([np.zeros((16, 1)), corners, corners + uniform(16, 2, low=2.0, high=12.0)]))


class Call(NamedTuple):
    op: str
    arguments: tuple
    is_bound_by_memory: bool = True


MATRIX, IMAGES, ROW, CHANNELS = single(128, 256), single(4, 8, 32, 32), single(256), single(8)
CALLS = {
    "`gelu`": Call("gelu", (MATRIX,)),
    "`gelu` in float16": Call("gelu", (half(128, 256),)),
    "`multiply` by a row": Call("multiply", (MATRIX, ROW)),
    "`multiply` by channels": Call("multiply", (IMAGES, single(4, 8, 1, 1))),
    "`sum` over axis 0": Call("sum", (MATRIX, 0)),
    "`var` over axis 1": Call("var", (MATRIX, 1)),
    "`cumsum`": Call("cumsum", (MATRIX.ravel(),)),
    "`softmax`": Call("softmax", (MATRIX,)),
    "`cross_entropy`": Call("cross_entropy", (MATRIX, integers(128, high=256))),
    "`mse_loss`": Call("mse_loss", (MATRIX, single(128, 256, seed=1))),
    "`gaussian_kl`": Call("gaussian_kl", (MATRIX, single(128, 256, seed=1))),
    "`layer_norm`": Call("layer_norm", (MATRIX, ROW, ROW)),
    "`batch_norm`": Call("batch_norm", (single(16, 2, 32, 32), single(2), single(2))),
    "`max_pool2d`": Call("max_pool2d", (IMAGES, 3, 2, 1)),
    "`avg_pool2d`": Call("avg_pool2d", (IMAGES, 2)),
    "`resize`": Call("resize", (single(2, 8, 16, 16), (32, 32))),
    "`dropout`": Call("dropout", (MATRIX, 0.5, 1)),
    "`embedding`": Call("embedding", (np.arange(128)[::-1].copy(), MATRIX)),
    "`glu`": Call("glu", (MATRIX,)),
    "`adam_step`": Call("adam_step", (MATRIX, MATRIX, MATRIX, abs(MATRIX), 1, 0.1)),
    "`box_iou`": Call("box_iou", (np.float32(uniform(128, 4) + [0, 0, 1, 1]),) * 2),
    "`topk`": Call("topk", (single(16, 1000), 5), False),
    "`roi_align`": Call("roi_align", (single(1, 8, 24, 24), _rois(), (7, 7)), False),
    "`lstm_cell`": Call("lstm_cell", (MATRIX, single(128, 64))),
    "`conv2d`": Call("conv2d", (single(1, 16, 8, 8), single(32, 16, 3, 3), None, 1, 1), False),
    "`conv2d` in float16": Call("conv2d", (half(8, 8, 4, 4), half(64, 8, 3, 3), None, 1, 1), False),
    "Attention in float16": Call("scaled_dot_product_attention", (half(1, 1, 64, 32),) * 3, False),
}


class Figures(NamedTuple):
    least: int
    """The bytes of the arguments and results."""
    total: traffic.Traffic
    busiest: kernels.Launch


def _nbytes(tree):
    return sum(DeviceArray.wrap(x).nbytes for x in leaves(tree) if hasattr(x, "__cuda_array_interface__"))


def _observed(function, arguments, updated):
    found = []

    def observe(launch, run):
        spans = [range(start, start + size) for start, (_, size, _) in libcuda.blocks.items()]
        found.append((traffic.measured(run, spans), launch))

    with mock.patch.object(kernels, "observers", [observe]):
        results = function(*arguments)
    total = sum((figures for figures, _ in found), traffic.Traffic())
    busiest = max(found, key=lambda pair: pair[0].asked)[1]
    return results, Figures(_nbytes((arguments, results)) + updated, total, busiest)


def _with_full_grids(multiprocessors=1):
    """A reduced size fills one multiprocessor as a full one does all."""
    return mock.patch.multiple(launching, MAX_BLOCKS=8192, MULTIPROCESSORS=multiprocessors)


def figures(call):
    """Those of the forward, and of the backward if there is one. That gets what the forward saves."""
    op, arguments = getattr(nb, call.op), mapped(_on_device, call.arguments)
    with _with_full_grids(), mock.patch.object(gpu_calls, "_calls", {}):
        y, forward = _observed(op, arguments, 3 * MATRIX.nbytes * (call.op == "adam_step"))
        if not hasattr(op, "backward"):
            return [forward]
        grad = mapped(lambda y: _on_device(np.ones(y.shape, y.dtype)) if y.dtype.kind == "f" else None, y)
        saving = getattr(nb, f"{call.op}_forward", None)
        backward = functools.partial(op.backward, **{"saved": saving(*arguments)[1]} if saving else {})
        found = _observed(backward, (grad, *arguments), 0)[1]
    unread = _nbytes(arguments) * (call.op in ("sum", "cumsum", "avg_pool2d", "resize", "dropout", "topk"))
    unread += MATRIX.nbytes * (call.op == "embedding") + arguments[0].nbytes * (
        call.op == "max_pool2d" and bool(saving)
    )
    return [forward, found._replace(least=found.least - unread)]


def _on_device(x):
    return nb.to_device(x) if isinstance(x, np.ndarray) else x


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
