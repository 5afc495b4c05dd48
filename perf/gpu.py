"""On a GPU: run the test suite, time the benchmark rows against PyTorch and CuPy, and write one report."""

import argparse
import dataclasses
import importlib
import importlib.util
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .calls import Call, leaves, prepare
from .lazy import nb, torch
from .report import duration, table
from .rows import Row, all_rows
from .runner import check_agreement, summarize

GROUPS = "core", "vision", "sequence", "detection", "training", "more ops", "attention"
TITLES = {"numbaops": "numbaops", "torch": "PyTorch", "torch_compile": "`torch.compile`", "numpy": "CuPy"}
"""CuPy runs a row's NumPy code on its own arrays."""
ROUNDS, ROUND_SECONDS = 5, 0.01
LEAST_RATIO, LEAST_MEAN = 0.8, 1.2


def _driver() -> Any:
    return importlib.import_module("numbaops._runtime.cuda.driver")


def seconds_of(call: Call, count: int) -> float:
    """Return the time of one of `count` calls, between two events on the default stream, which all use."""
    driver = _driver()
    with driver.gpu_holding(0):
        start, end = (driver.call("cuEventCreate", 0) for _ in range(2))
        driver.call("cuEventRecord", start, driver.DEFAULT_STREAM)
        for _ in range(count):
            call()
        driver.call("cuEventRecord", end, driver.DEFAULT_STREAM)
        driver.call("cuEventSynchronize", end)
        milliseconds = driver.call("cuEventElapsedTime", start, end)
        for event in start, end:
            driver.call("cuEventDestroy", event)
    return milliseconds / 1e3 / count


def _prepared(row: Row, library: str, dtype: str) -> Call:
    def placed(x: np.ndarray) -> Any:
        x = x.astype(dtype) if x.dtype.kind == "f" else x
        return torch.from_numpy(x).cuda() if library.startswith("torch") else nb.to_device(x)

    if library == "torch_compile" and not row.torch_compile and row.mode != "step":
        row = dataclasses.replace(row, torch_compile=torch.compile(row.torch))
    return prepare(row, library, placed)


def _on_host(y: Any) -> Any:
    if isinstance(y, np.ndarray):
        raise TypeError("a result was computed on the host")
    return y.detach().cpu() if hasattr(y, "detach") else nb.to_numpy(y)


def measure(row: Row, libraries: list[str], dtype: str) -> tuple[dict[str, float], list[str]]:
    """Return each library's time, and what kept any from having one."""
    calls, results, counts, faults = {}, {}, {}, []
    for library in libraries:
        if getattr(row, library) or (library == "torch_compile" and row.torch and row.mode != "step"):
            try:
                calls[library] = _prepared(row, library, dtype)
                results[library] = [summarize(_on_host(y)) for y in leaves(calls[library]())]
                check_agreement(row if dtype == "float32" else _loosened(row), results)
                counts[library] = 1 + int(ROUND_SECONDS / seconds_of(calls[library], 3))
            except Exception as error:  # the report names it
                faults.append(f"{row.name}, {TITLES[library]}: {type(error).__name__}: {str(error)[:200]}")
                calls.pop(library, None)
                results.pop(library, None)
    rounds = [[seconds_of(call, counts[library]) for library, call in calls.items()] for _ in range(ROUNDS)]
    return dict(zip(calls, map(statistics.median, zip(*rounds)))), faults


def _loosened(row: Row) -> Row:
    return dataclasses.replace(row, rtol=row.rtol and max(row.rtol, 1e-2))


def benchmarks(options: argparse.Namespace) -> tuple[str, bool]:
    """Return this part of the report, and whether each of our rows ran."""
    packages = {"torch": "torch", "torch_compile": "torch", "numpy": "cupy"}
    libraries = [name for name in options.libraries if importlib.util.find_spec(packages[name])]
    if {"torch", "torch_compile"} & set(libraries):
        torch.set_default_device("cuda")
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = _allows_tf32()
    rows = [row for row in all_rows().values() if row.group in options.group]
    lines, faults, ratios, is_whole = [], [], [], True
    for row in [row for row in rows if not options.k or any(text in row.name for text in options.k)]:
        print(row.name, file=sys.stderr, flush=True)
        seconds, found = measure(row, ["numbaops", *libraries], options.dtype)
        ratio = seconds["torch"] / seconds["numbaops"] if {"torch", "numbaops"} <= seconds.keys() else None
        lines.append(
            [row.name, *(duration(seconds.get(name)) for name in TITLES), f"{ratio:.2f}" if ratio else ""]
        )
        faults, ratios = faults + found, ratios + [ratio] * bool(ratio)
        is_whole &= "numbaops" in seconds
    parts = [f"In {options.dtype}, timed with events. The ratio is PyTorch's time divided by ours."]
    if ratios:
        mean, losses = statistics.geometric_mean(ratios), sum(ratio < LEAST_RATIO for ratio in ratios)
        parts.append(
            f"Geometric mean: {mean:.2f} (goal: {LEAST_MEAN}). Rows below {LEAST_RATIO}: {losses} (goal: 0)."
        )
    parts += [table(["Row", *TITLES.values(), "Ratio"], lines), "\n".join(f"- {fault}" for fault in faults)]
    return "\n\n".join(filter(None, parts)), is_whole


def _allows_tf32() -> bool:
    return importlib.import_module("numbaops._runtime.cuda").allows_tf32()


def tests(options: argparse.Namespace) -> tuple[str, bool]:
    """Return this part of the report, and whether the suite passed."""
    settings = {"NUMBAOPS_REQUIRE_GPU": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    chosen = ["-k", " or ".join(options.k)] if options.k else []
    command = [sys.executable, "-m", "pytest", "-q", "-n", "auto", "--tb=line", *chosen]
    run = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=False)
    lines = [line for line in run.stdout.splitlines() if not line.endswith("%]")]
    return "\n".join(["```text", *lines[-200:], "```"]), run.returncode == 0


PARTS: dict[str, Callable[[argparse.Namespace], tuple[str, bool]]] = {
    "tests": tests,
    "benchmarks": benchmarks,
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m perf.gpu", description=__doc__)
    add = parser.add_argument
    add("--part", nargs="+", choices=PARTS, default=list(PARTS), help="only these")
    add("--group", nargs="+", choices=GROUPS, default=GROUPS, help="only these rows")
    add("-k", nargs="+", metavar="TEXT", help="only tests and rows whose name holds any of these")
    add("--libraries", nargs="*", choices=list(TITLES)[1:], default=list(TITLES)[1:], help="numpy means CuPy")
    add("--dtype", choices=["float32", "float16"], default="float32", help="of the rows' data")
    add("--output", type=Path, default=Path("gpu-report.md"))
    options = parser.parse_args(arguments)
    try:
        sections, has_passed = [f"# {_driver().describe_device()}"], True
    except (ImportError, RuntimeError) as error:
        parser.exit(1, f"{error}\n")
    for name in options.part:
        text, is_sound = PARTS[name](options)
        sections, has_passed = [*sections, f"## {name.capitalize()}", text], has_passed and is_sound
        options.output.write_text("\n\n".join(sections) + "\n", "utf-8")
    parser.exit(not has_passed, f"The report is in {options.output}\n")


if __name__ == "__main__":
    main()
