"""Fixed costs: the import, the first call, and a call on 8 values."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from .calls import asv_suite
from .lazy import torch
from .rows import Row, normal, op

ROWS = [
    Row(f"{name} of 8 values, {mode}", "calls", [normal(8)] * arity, op(name), torch=peer, mode=mode)
    for name, arity, peer in [
        ("sigmoid", 1, lambda x: x.sigmoid()),
        ("add", 2, lambda a, b: torch.add(a, b)),
        ("sum", 1, lambda x: x.sum()),
        ("softmax", 1, lambda x: x.softmax(-1)),
    ]
    for mode in ("forward", "F+B")
]
Suite = asv_suite(ROWS)

PRELUDE = "import numpy as np, numbaops; x = np.ones((64, 64), np.float32); target = np.zeros(64, np.int64)"
FIRST_CALLS = {"sigmoid": "x", "softmax": "x", "sum": "x", "cross_entropy": "x, target", "matmul": "x, x"}


def seconds_in_new_process(statement: str, setup: str = "pass", **environment: str) -> float:
    """Time one run of a statement in a fresh interpreter."""
    code = f"import timeit; print(timeit.timeit({statement!r}, {setup!r}, number=1))"
    root = Path(__file__).parent.parent
    return float(
        subprocess.check_output([sys.executable, "-c", code], cwd=root, env=os.environ | environment)
    )


def first_call(name: str) -> tuple[float, float]:
    """Return the time of an op's first call with an empty compile cache, and then with a filled one."""
    statement = f"numbaops.{name}({FIRST_CALLS[name]})"
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (seconds_in_new_process(statement, PRELUDE, NUMBA_CACHE_DIR=cache) for _ in range(2))
    return cold, warm


def measure(rounds: int) -> dict[str, float]:
    """Return the median import times, and the first calls, which are measured once."""
    times = {
        statement: statistics.median(seconds_in_new_process(statement) for _ in range(rounds))
        for statement in ("import numba", "import numbaops")
    }
    for name in FIRST_CALLS:
        times[f"first {name}, cold cache"], times[f"first {name}, warm cache"] = first_call(name)
    return times


class Import:
    params = ("numba", "numbaops")
    param_names = ("module",)
    unit = "seconds"

    def track_import(self, module: str) -> float:
        return seconds_in_new_process(f"import {module}")


class FirstCall:
    params = tuple(FIRST_CALLS)
    param_names = ("op",)
    unit = "seconds"
    timeout = 600

    def setup_cache(self) -> dict[str, tuple[float, float]]:
        return {name: first_call(name) for name in FIRST_CALLS}

    def track_cold(self, times: dict[str, tuple[float, float]], name: str) -> float:
        return times[name][0]

    def track_warm(self, times: dict[str, tuple[float, float]], name: str) -> float:
        return times[name][1]
