"""Write the list of NumPy's functions in docs/numpy.md, from the table that tests them."""

import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "numpy.md"
MARKER = "<!-- functions -->"


def page() -> str:
    table = runpy.run_path(str(ROOT / "tests" / "science" / "expressions.py"))
    lines, seen = ["| Group | Functions |", "|---|---|"], set()
    calls = {group: [table["names_in"](line) for line in found] for group, found in table["GROUPS"].items()}
    leading = {names[0] for found in calls.values() for names in found if names}
    for group, found in calls.items():
        own = {name for names in found for k, name in enumerate(names) if not k or name not in leading}
        shown = sorted(own - seen, key=lambda name: (name.startswith("special"), name.count("."), name))
        lines.append(f"| {group} | `{'`, `'.join(name.removeprefix('np.') for name in shown)}` |")
        seen |= own
    before, _, after = PAGE.read_text("utf-8").split(MARKER)
    return MARKER.join([before, "\n\n" + "\n".join(lines) + "\n\n", after])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
