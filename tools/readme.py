"""Write the README's count of ops, and its table of speeds from the results in docs/benchmarks.md."""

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


def parts(text: str, name: str) -> list[str]:
    """What stands before, between and after the two markers called `name`."""
    found = text.split(f"<!-- {name} -->")
    if len(found) != 3:
        raise ValueError(f"<!-- {name} --> must stand twice, found it {len(found) - 1} times")
    return found


def times(ratio: str) -> str:
    value = float(ratio)
    return f"{value:.{2 if value < 1 else 1 if value < 10 else 0}f}×"


def speeds(benchmarks: str) -> str:
    """The README's table, from the summary that `perf.report` puts first in the results."""
    results = parts(benchmarks, "results")[1]
    lines = ["| Rows | Geometric mean | Worst row |", "|---|--:|--:|"]
    for group, title in GROUPS.items():
        found = re.search(rf"^\| {group} \| (\d+) \| ([\d.]+) \| ([\d.]+) \|", results, re.MULTILINE)
        if not found:
            raise ValueError(f"the published results have no group {group}")
        lines.append(f"| {title} ({found[1]}) | {times(found[2])} | {times(found[3])} |")
    return "\n".join(lines)


def page() -> str:
    text = PAGE.read_text("utf-8")
    table = speeds((ROOT / "docs" / "benchmarks.md").read_text("utf-8"))
    for name, generated in ("op count", str(len(OPS))), ("speeds", f"\n\n{table}\n\n"):
        before, _, after = parts(text, name)
        text = f"<!-- {name} -->".join([before, generated, after])
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
