"""Render the runner's records as Markdown."""

import platform
import re
import statistics
from importlib import metadata
from pathlib import Path
from typing import Any

from .rows import LIBRARIES, PEERS, PROGRAM_GROUPS

Record = dict[str, Any]

TITLES = {
    "numbaops": "numbaops",
    "torch": "PyTorch",
    "torch_compile": "`torch.compile`",
    "jax": "JAX",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "scipy": "SciPy",
    "numpy": "NumPy",
}


def describe_machine(threads: int, rounds: int, peers: bool = True) -> str:
    """Name the processor, the settings and the versions."""
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    model = re.search(r"model name\s*: (.*)", text)
    vectors = " with AVX-512" if " avx512f " in text else " with AVX2" if " avx2 " in text else ""
    versions = [f"Python {platform.python_version()}"]
    for package in (
        "numba",
        "numpy",
        *("scipy", "torch", "torchvision", "jax", "onnxruntime", "openvino") * peers,
    ):
        versions += [f"{package} {found.version}" for found in metadata.distributions(name=package)][:1]
    processor = model[1] if model else platform.machine()
    return f"{processor}{vectors}, {threads} threads, medians of {rounds} rounds. {', '.join(versions)}."


def ratio(record: Record) -> float | None:
    """Return the fastest peer's time divided by ours, if both ran."""
    seconds = record["seconds"]
    peers = [seconds[peer] for peer in PEERS if peer in seconds]
    return min(peers) / seconds["numbaops"] if peers and "numbaops" in seconds else None


def duration(seconds: float | None) -> str:
    """Write a time with three digits and a unit."""
    if seconds is None:
        return ""
    units = [("s", 1, 0.9995), ("ms", 1e3, 0.9995e-3), ("µs", 1e6, 1e-7), ("ns", 1e9, 0.0)]
    unit, scale = next((unit, scale) for unit, scale, least in units if seconds >= least)
    return f"{seconds * scale:.3g} {unit}"


def table(header: list[str], lines: list[list[str]]) -> str:
    """Return a Markdown table with all but the first column aligned right."""
    rule = ["---"] + ["--:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *lines])


def _groups(records: list[Record]) -> list[str]:
    """Return the records' groups, with the main ones first."""
    present = [record["group"] for record in records]
    main = [*PROGRAM_GROUPS, "core", "vision", "sequence", "detection", "training"]
    return [group for group in dict.fromkeys(main + present) if group in present]


def markdown(results: dict[str, Any]) -> str:
    """Return the summary of the groups, a table for each, the start-up, the growth and the costs."""
    summary, sections = [], []
    for group in _groups(results.get("rows", [])):
        records = [record for record in results["rows"] if record["group"] == group]
        shown = [name for name in LIBRARIES if any(name in record["seconds"] for record in records)]
        header = ["Row", "Timed", *(TITLES[name] for name in shown), "Ratio", "Share of limit"]
        sections += [f"### {group}", table(header, [_cells(record, shown) for record in records])]
        if ratios := [value for value in map(ratio, records) if value]:
            mean, losses = statistics.geometric_mean(ratios), sum(value < 1 for value in ratios)
            summary.append([group, str(len(ratios)), f"{mean:.2f}", f"{min(ratios):.2f}", str(losses)])
    if summary:
        sections.insert(0, table(["Group", "Rows", "Geometric mean", "Minimum", "Losses"], summary))
    if results.get("startup"):
        lines = [[name, duration(seconds)] for name, seconds in results["startup"].items()]
        sections += ["### start-up", table(["In a new process", "Time"], lines)]
    if results.get("growth"):
        header = [
            "F+B",
            "Time at k = 1",
            "At k = 10",
            "Growth",
            "Peak memory at k = 1",
            "At k = 10",
            "Growth",
        ]
        lines = [_growth_cells(name, found) for name, found in results["growth"].items()]
        sections += ["### ten times the size", table([*header, "PyTorch's peaks"], lines)]
    if results.get("jit"):
        header = ["Cost", "numbaops", "Compared with", "Its figure", "Ratio"]
        sections.append(table(header, [_cost_cells(cost) for cost in results["jit"]]))
    return "\n\n".join([results["machine"], *sections])


def _cells(record: Record, libraries: list[str]) -> list[str]:
    seconds = record["seconds"]
    share = f"{record['limit'] / seconds['numbaops']:.0%}" if record["limit"] else ""
    return [
        record["name"],
        record["mode"],
        *(duration(seconds.get(name)) for name in libraries),
        _verdict(ratio(record)),
        share,
    ]


def _growth_cells(name: str, found: dict[str, Any]) -> list[str]:
    def megabytes(count: int) -> str:
        return f"{count / 2**20:.0f} MB"

    cells = [name]
    for (small, large), written in zip(zip(*found["numbaops"]), (duration, megabytes)):
        cells += [written(small), written(large), f"{large / small:.1f}"]
    return [*cells, ", ".join(megabytes(peak) for _, peak in found.get("torch", []))]


def _cost_cells(cost: Record) -> list[str]:
    ours, theirs = cost["ours"], cost["theirs"]
    if cost["unit"] == "bytes":  # the system counts resident memory too roughly for less
        figures = [f"{count / 2**20:.1f} MB" if count >= 2**20 else "under 1 MB" for count in (ours, theirs)]
        has_ratio = min(ours, theirs) >= 2**20
    else:
        figures, has_ratio = [duration(ours), duration(theirs)], theirs is not None
    return [
        cost["name"],
        figures[0],
        cost["other"],
        figures[1],
        _verdict(theirs / ours if has_ratio else None),
    ]


def _verdict(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}" + " (loss)" * (value < 1)
