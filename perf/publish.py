"""Write results into docs/benchmarks.md, and draw the charts of what that page then holds.

The page has several parts, each between two markers and each with its own machine. A run replaces
only the parts for which it has figures.
"""

import re
from pathlib import Path
from typing import Any

from .report import markdown
from .rows import PARTS, PROGRAM_GROUPS

DOCS = Path(__file__).parent.parent / "docs"

Ratios = dict[str, dict[str, float]]
"""By group, and then by row."""


def publish(results: dict[str, Any]) -> None:
    """Replace the parts of the page that `results` has figures for."""
    page = DOCS / "benchmarks.md"
    text = page.read_text("utf-8")
    programs = [record for record in results["rows"] if record["group"] in PROGRAM_GROUPS]
    others = [record for record in results["rows"] if record["group"] not in PROGRAM_GROUPS]
    figures = {
        **{name: {"rows": [row for row in programs if row["group"] in own]} for name, own in PARTS.items()},
        "jit": {"jit": results.get("jit")},
        "results": {"rows": others, "startup": results.get("startup"), "growth": results.get("growth")},
    }
    for name, part in figures.items():
        if any(part.values()):
            before, _, after = _split(text, name)
            written = markdown({"machine": results["machine"], **part})
            text = f"<!-- {name} -->".join([before, f"\n{written}\n", after])
    program_ratios = ratios("\n".join(_split(text, name)[1] for name in PARTS))
    other_ratios = ratios(_split(text, "results")[1])
    page.write_text(text, "utf-8")
    if programs and program_ratios:
        _draw(program_ratios, DOCS / "programs.png", row_inches=0.28, points=9)
    if results["rows"] and (charted := program_ratios | other_ratios):
        _draw(charted, DOCS / "benchmarks.png", row_inches=0.17, points=7)


def replace_part(name: str, written: str, page: Path | None = None) -> None:
    page = page or DOCS / "benchmarks.md"
    before, _, after = _split(page.read_text("utf-8"), name)
    page.write_text(f"<!-- {name} -->".join([before, f"\n{written}\n", after]), "utf-8")


def ratios(part: str) -> Ratios:
    """Read the ratios back from a part of the page, which is the only record of an earlier run."""
    found: Ratios = {}
    for group, table in re.findall(r"^### (.+)\n\n((?:\|.*\n)+)", part, re.MULTILINE):
        header, _, *lines = (line[2:-2].split(" | ") for line in table.splitlines())
        if "Ratio" in header and group != "extra":
            cells = {line[0]: line[header.index("Ratio")] for line in lines}
            found[group] = {name: float(cell.split()[0]) for name, cell in cells.items() if cell}
    return {group: rows for group, rows in found.items() if rows}


def _split(text: str, name: str) -> list[str]:
    parts = text.split(f"<!-- {name} -->")
    if len(parts) != 3:
        raise ValueError(f"the page must hold <!-- {name} --> twice, found it {len(parts) - 1} times")
    return parts


def _draw(groups: Ratios, path: Path, row_inches: float, points: int) -> None:
    from matplotlib.figure import Figure

    names = [name for rows in groups.values() for name in rows]
    figure = Figure(figsize=(9, 1.2 + row_inches * len(names)), layout="constrained")
    axes = figure.subplots()
    for group, rows in groups.items():
        widths = [value - 1 for value in rows.values()]
        axes.barh([names.index(name) for name in rows], widths, left=1, label=group)
    axes.set_yticks(range(len(names)), names, fontsize=points)
    axes.set_xscale("log", base=2)
    axes.use_sticky_edges = False
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set(xlabel="Fastest peer's time / ours (right of 1× is faster)", ylim=(len(names), -1))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.legend()
    figure.savefig(path, dpi=110)
