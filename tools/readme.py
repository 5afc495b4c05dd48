"""Write the README's count of ops, and its tables of speeds from the results in docs/benchmarks.md."""

import re
from pathlib import Path

import numbaops  # noqa: F401  (importing it makes the records)
from numbaops._dispatch.records import OPS

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "README.md"

GROUPS = {
    "core": "Activations, reductions, products, losses",
    "vision": "Convolution, pooling, normalisation, ResNet-18",
    "sequence": "Embeddings, LSTMs, language models",
    "detection": "Boxes, suppression, RoI ops",
    "training": "Optimizers and distributions, some against SciPy",
    "awkward": "Primes, short axes, tiny images, transposes, float64",
}
"""The groups of benchmarks that the README shows, and what it calls them."""

PROGRAM_GROUPS = {
    "programs": "Whole programs under `jit`",
    "elementwise": "Your own ops with `elementwise`",
    "attention": "Attention",
    "science": "Science: higher derivatives, `vmap`, `einsum`, sorting",
    "tape": "Small programs without `jit`, against eager PyTorch",
}
"""The same for the groups that are published apart. They are shown once they have figures."""


def parts(text: str, name: str) -> list[str]:
    """What stands before, between and after the two markers called `name`."""
    found = text.split(f"<!-- {name} -->")
    if len(found) != 3:
        raise ValueError(f"<!-- {name} --> must stand twice, found it {len(found) - 1} times")
    return found


def times(ratio: str) -> str:
    value = float(ratio)
    return f"{value:.{2 if value < 1 else 1 if value < 10 else 0}f}×"


def summary(results: str, group: str, title: str) -> str | None:
    """A line of the README's table, from the summary that `perf.report` puts first in the results."""
    found = re.search(rf"^\| {group} \| (\d+) \| ([\d.]+) \| ([\d.]+) \|", results, re.MULTILINE)
    return found and f"| {title} ({found[1]}) | {times(found[2])} | {times(found[3])} |"


def speeds(benchmarks: str) -> str:
    """The README's table, and the chart of the programs."""
    programs = "\n".join(parts(benchmarks, name)[1] for name in ("programs", "attention", "science"))
    results = parts(benchmarks, "results")[1]
    first = [line for item in PROGRAM_GROUPS.items() if (line := summary(programs, *item))]
    lines = ["| Rows | Geometric mean | Worst row |", "|---|--:|--:|", *first]
    for group, title in GROUPS.items():
        if not (line := summary(results, group, title)):
            raise ValueError(f"the published results have no group {group}")
        lines.append(line)
    if first:
        lines += ["", "![The ratio of each program](docs/programs.png)"]
    return "\n".join(lines)


def page() -> str:
    text = PAGE.read_text("utf-8")
    table = speeds(benchmarks := (ROOT / "docs" / "benchmarks.md").read_text("utf-8"))
    rates = parts(benchmarks, "generation")[1].split("\n\n")[1]  # the first table, after the machine
    written = {"op count": str(len(OPS)), "speeds": f"\n\n{table}\n\n", "generation": f"\n\n{rates}\n\n"}
    for name, generated in written.items():
        before, _, after = parts(text, name)
        text = f"<!-- {name} -->".join([before, generated, after])
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
