"""Time and peak memory at ten times the size, where ten times the work is done."""

import ctypes
import re
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .bench_language import torch_output_loss
from .bench_recurrent import lstm_weights
from .calls import Call, available_libraries, in_new_process, prepare
from .lazy import F, nb
from .rows import Maker, Op, Row, Spelling, integers, normal, op

ROWS: list[Row] = []  # these are not compared by ratio
SCALES = 1, 10


def _row(inputs: list[Maker], ours: Op, peer: Spelling | None = None) -> Row:
    return Row(ours.name, "growth", inputs, ours, torch=peer)


GROWING: dict[str, Callable[[int], Row]] = {
    "gelu of 2^22·k": lambda k: _row([normal(k << 22)], op("gelu")),
    "softmax (400,10000·k)": lambda k: _row([normal(400, 10_000 * k)], op("softmax")),
    "var (4096·k,1024) over 0": lambda k: _row([normal(4096 * k, 1024)], op("var", axis=0)),
    "cumsum of 2^22·k": lambda k: _row([normal(k << 22)], op("cumsum")),
    "layer_norm (4096·k,768)": lambda k: _row([normal(4096 * k, 768), normal(768)], op("layer_norm")),
    "topk 5 of (400,10000·k)": lambda k: _row([normal(400, 10_000 * k)], op("topk", 5)),
    "embedding_bag 4096·k bags in (50000·k,100)": lambda k: _row(
        [integers(4096 * k, 20, high=50_000 * k), normal(50_000 * k, 100)], op("embedding_bag")
    ),
    "matmul (512,1024·k) by (1024·k,512)": lambda k: _row(
        [normal(512, 1024 * k), normal(1024 * k, 512)], op("matmul")
    ),
    "lstm (35·k,20,200,200)": lambda k: _row(
        [normal(35 * k, 20, 200), normal(20, 200), normal(20, 200), *lstm_weights(200, 200)], op("lstm")
    ),
    "conv2d 64→64 3×3 at 56², batch 8·k": lambda k: _row(
        [normal(8 * k, 64, 56, 56), normal(64, 64, 3, 3)],
        op("conv2d", padding=1),
        lambda x, weight: F.conv2d(x, weight, padding=1),
    ),
    "linear_cross_entropy (1400·k,400) to 10000": lambda k: _row(
        [
            normal(1400 * k, 400),
            normal(10_000, 400, scale=0.05),
            normal(10_000),
            integers(1400 * k, high=10_000),
        ],
        op("linear_cross_entropy"),
        torch_output_loss,
    ),
}


def resident_bytes(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return 1024 * int(found[1])


def peak_bytes(call: Call, library: str = "numbaops") -> int:
    """Return the most that a second call adds to this process's resident memory."""
    call()
    if library == "numbaops":
        nb.release_memory()
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse what the warm-up left resident
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from what is resident now
    before = resident_bytes("VmRSS")
    call()
    return resident_bytes("VmHWM") - before


def _measure_here(name: str, scale: int, library: str) -> tuple[float, int]:
    call = prepare(GROWING[name](scale), library)
    peak = peak_bytes(call, library)
    return statistics.median(timeit.repeat(call, number=1, repeat=7 if library == "numbaops" else 1)), peak


def measure_one(name: str, scale: int, library: str = "numbaops") -> tuple[float, int]:
    """Return the seconds of F+B, and the most bytes that it adds to a new process, its results included."""
    return in_new_process(_measure_here, name, scale, library)


def measure() -> dict[str, dict[str, Any]]:
    """Return `measure_one` at each scale, by row and library. It needs Linux and glibc."""
    return {
        name: {
            library: [measure_one(name, scale, library) for scale in SCALES]
            for library in available_libraries()
            if getattr(make(1), library)
        }
        for name, make in GROWING.items()
    }


class PeakMemory:
    params = tuple(name for name, make in GROWING.items() if make(1).torch)
    param_names = ("row",)
    unit = "bytes"
    timeout = 600

    def track_peak(self, name: str) -> int:
        return _measure_here(name, 1, "numbaops")[1]
