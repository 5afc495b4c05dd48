"""Time the host's share of GPU calls, through the real bindings, on a driver that does no work."""

import argparse
import ctypes
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .lazy import nb
from .publish import DOCS, replace_part
from .report import describe_machine, duration, table

COUNTED = "Allocations", "Uploads", "Waits", "Launches", "Graphs"
ROUNDS, CALLS = 15, 200


class IdleDriver:
    """Once made, it is this process's CUDA driver and cuBLAS. It needs a C compiler."""

    def __init__(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            library, source = Path(folder) / "libcuda.so.1", Path(__file__).with_name("idle_driver.c")
            build = ["cc", "-shared", "-fPIC", "-O1", "-Wl,-soname,libcuda.so.1", "-o", library, source]
            subprocess.run(build, check=True)  # type: ignore[arg-type]
            self._library = ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
        self.next_word = ctypes.c_long.in_dll(self._library, "next_word")
        sys.modules["cupy"] = None  # type: ignore[assignment]

    def count(self, call: Callable[[], Any]) -> dict[str, int]:
        """Return what one `call` asks of the driver."""
        counted = (ctypes.c_long * len(COUNTED)).in_dll(self._library, "counted")
        before = list(counted)
        call()
        return {name: after - earlier for name, after, earlier in zip(COUNTED, counted, before)}


def calls(driver: IdleDriver) -> dict[str, Callable[[], Any]]:
    """Return the calls to time, of which the first is the yardstick."""
    from numba import cuda

    @cuda.jit
    def bare(x: Any, y: Any) -> None:
        y[0, 0] = x[0, 0]

    def checked(word: int, function: Callable[..., Any], *args: Any) -> Callable[[], Any]:
        def call() -> Any:
            driver.next_word.value = word
            return function(*args)

        return call

    @nb.jit
    def step(w: Any, x: Any, labels: Any) -> Any:
        loss, grad = nb.value_and_grad(lambda w: nb.cross_entropy(nb.gelu(nb.linear(x, w)), labels))(w)
        w -= 0.1 * grad
        return loss

    shapes = (32, 32), (32, 32), (32,), (2, 4, 8, 8)
    x, y, row, image = (nb.to_device(np.zeros(shape, np.float32)) for shape in shapes)
    m, v = nb.relu(x), nb.relu(x)
    labels, seeds = nb.to_device(np.zeros(32, np.int64)), itertools.count()
    return {
        "A bare launch by numba-cuda, of two arrays": lambda: bare[1, 32](x, y),
        "`relu`": lambda: nb.relu(x),
        "`relu` into `out`": lambda: nb.relu(x, out=y),
        "`multiply` by a number": lambda: nb.multiply(x, 2.0),
        "`add` of a row": lambda: nb.add(x, row),
        "`softmax`": lambda: nb.softmax(x),
        "`layer_norm`": lambda: nb.layer_norm(x, row, row),
        "`avg_pool2d`": lambda: nb.avg_pool2d(image, 2),
        "`matmul`": lambda: nb.matmul(x, y),
        "`cross_entropy`": checked(32, nb.cross_entropy, x, labels),
        "`dropout` with a new seed each time": lambda: nb.dropout(x, 0.5, next(seeds)),
        "`sgd_step`": lambda: nb.sgd_step(x, y, None, 0.1),
        "`adam_step` with a new step each time": lambda: nb.adam_step(x, y, m, v, 1 + next(seeds)),
        "A training step under `jit`": checked(0, step, y, x, labels),
    }


def _seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - start) / CALLS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m perf.gpu_host", description=__doc__)
    parser.add_argument("--publish", action="store_true", help="write the table into docs/gpu.md")
    options, driver = parser.parse_args(), IdleDriver()
    warnings.filterwarnings("ignore", "Grid size")
    timed = calls(driver)
    for call in 3 * list(timed.values()):
        call()
    rounds = [list(map(_seconds, timed.values())) for _ in range(ROUNDS)]
    times = list(map(statistics.median, zip(*rounds)))
    lines = [
        [name, duration(seconds), f"{seconds / times[0]:.1f}", *map(str, driver.count(call).values())]
        for (name, call), seconds in zip(timed.items(), times)
    ]
    header = ["Call", "Host time", "In bare launches", *COUNTED]
    written = f"{describe_machine(1, ROUNDS, False)}\n\n{table(header, lines)}"
    print(written)
    if options.publish:
        replace_part("host", written, DOCS / "gpu.md")


if __name__ == "__main__":
    main()
