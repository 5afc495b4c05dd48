"""Write the arguments that ``python -m numbaops check`` uses: the tests' examples, to four digits."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "numbaops" / "examples.json"


def encoded(x: np.ndarray) -> dict[str, Any]:
    is_float = x.dtype.kind == "f"
    values = [float(f"{value:.4g}") if is_float else value for value in x.ravel().tolist()]
    return {"dtype": "float" if is_float else x.dtype.name, "shape": x.shape, "values": values}


def page() -> str:
    sys.path.insert(0, str(ROOT))
    from tests.cases import all_cases

    lines = [
        f'"{case.name}":{json.dumps(case.example, default=encoded, separators=(",", ":"))}'
        for case in all_cases()
        if not case.own
    ]
    return "{\n" + ",\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
