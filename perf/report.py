"""Render the runner's records as Markdown and as a chart."""

import platform
import re
import statistics
from importlib import metadata
from pathlib import Path
from typing import Any

from .rows import LIBRARIES, PEERS

Record = dict[str, Any]

DOCS = Path(__file__).parent.parent / "docs"
MARKER = "<!-- results -->"
TITLES = {"numbaops": "numbaops", "torch": "PyTorch", "jax": "JAX", "scipy": "SciPy", "numpy": "NumPy"}


def describe_machine(threads: int, rounds: int) -> str:
    """Name the processor, the settings and the versions."""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    versions = [f"Python {platform.python_version()}"]
    for package in ("numba", "numpy", "scipy", "torch", "torchvision", "jax"):
        versions += [f"{package} {found.version}" for found in metadata.distributions(name=package)][:1]
    processor = model[1] if model else platform.machine()
    return f"{processor}, {threads} threads, medians of {rounds} rounds. {', '.join(versions)}."


def ratio(record: Record) -> float | None:
    """Return the fastest peer's time divided by ours, if both ran."""
    seconds = record["seconds"]
    peers = [seconds[peer] for peer in PEERS if peer in seconds]
    return min(peers) / seconds["numbaops"] if peers and "numbaops" in seconds else None


def duration(seconds: float | None) -> str:
    """Write a time with three digits and a unit."""
    if seconds is None:
        return ""
    unit, scale = ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def table(header: list[str], lines: list[list[str]]) -> str:
    """Return a Markdown table with all but the first column aligned right."""
    rule = ["---"] + ["--:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *lines])


def _groups(records: list[Record]) -> list[str]:
    """Return the records' groups, with the main ones first."""
    present = [record["group"] for record in records]
    main = ["core", "vision", "sequence", "detection", "training"]
    return [group for group in dict.fromkeys(main + present) if group in present]


def markdown(results: dict[str, Any]) -> str:
    """Return the summary of the groups, a table for each, the start-up times and the growth."""
    summary, sections = [], []
    for group in _groups(results["rows"]):
        records = [record for record in results["rows"] if record["group"] == group]
        shown = [name for name in LIBRARIES if any(name in record["seconds"] for record in records)]
        header = ["Row", "Timed", *(TITLES[name] for name in shown), "Ratio", "Share of limit"]
        sections += [f"### {group}", table(header, [_cells(record, shown) for record in records])]
        if ratios := [value for value in map(ratio, records) if value]:
            mean, losses = statistics.geometric_mean(ratios), sum(value < 1 for value in ratios)
            summary.append([group, str(len(ratios)), f"{mean:.2f}", f"{min(ratios):.2f}", str(losses)])
    if summary:
        sections.insert(0, table(["Group", "Rows", "Geometric mean", "Minimum", "Losses"], summary))
    if results["startup"]:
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
    return "\n\n".join([results["machine"], *sections])


def publish(results: dict[str, Any]) -> None:
    """Replace the text between the markers of docs/benchmarks.md, and draw docs/benchmarks.png."""
    page = DOCS / "benchmarks.md"
    parts = (page.read_text("utf-8") if page.exists() else f"# Benchmarks\n\n{MARKER}{MARKER}\n").split(
        MARKER
    )
    if len(parts) != 3:
        raise ValueError(f"{page} must hold {MARKER} twice, found it {len(parts) - 1} times")
    DOCS.mkdir(exist_ok=True)
    page.write_text(MARKER.join([parts[0], f"\n{markdown(results)}\n", parts[2]]), "utf-8")
    if charted := [record for record in results["rows"] if record["group"] != "extra" and ratio(record)]:
        _draw(charted, DOCS / "benchmarks.png")


def _cells(record: Record, libraries: list[str]) -> list[str]:
    seconds, value = record["seconds"], ratio(record)
    verdict = "" if value is None else f"{value:.2f}" + " (loss)" * (value < 1)
    share = f"{record['limit'] / seconds['numbaops']:.0%}" if record["limit"] else ""
    return [
        record["name"],
        record["mode"],
        *(duration(seconds.get(name)) for name in libraries),
        verdict,
        share,
    ]


def _growth_cells(name: str, found: dict[str, Any]) -> list[str]:
    def megabytes(count: int) -> str:
        return f"{count / 2**20:.0f} MB"

    cells = [name]
    for (small, large), written in zip(zip(*found["numbaops"]), (duration, megabytes)):
        cells += [written(small), written(large), f"{large / small:.1f}"]
    return [*cells, ", ".join(megabytes(peak) for _, peak in found.get("torch", []))]


def _draw(records: list[Record], path: Path) -> None:
    from matplotlib.figure import Figure

    groups = _groups(records)
    records = sorted(records, key=lambda record: groups.index(record["group"]))
    figure = Figure(figsize=(9, 1.2 + 0.17 * len(records)), layout="constrained")
    axes = figure.subplots()
    for group in groups:
        members = {i: value for i, r in enumerate(records) if r["group"] == group and (value := ratio(r))}
        axes.barh(list(members), [value - 1 for value in members.values()], left=1, label=group)
    axes.set_yticks(range(len(records)), [record["name"] for record in records], fontsize=7)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set(xlabel="Fastest peer's time / ours (right of 1× is faster)", ylim=(len(records), -1))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.legend()
    figure.savefig(path, dpi=110)
