"""Every snippet in the README and the docs runs, and the generated text is current."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if SNIPPET.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run_in_order(page, tmp_path):
    source = "\n".join(SNIPPET.findall(page.read_text("utf-8")))
    for peer in re.findall(r"^import (torch|jax|dask)\b", source, re.MULTILINE):
        pytest.importorskip(peer)
    (tmp_path / "page.py").write_text(source, "utf-8")
    runpy.run_path(str(tmp_path / "page.py"))


@pytest.mark.parametrize("tool", ["op_table.py", "numpy_table.py", "examples.py", "readme.py"])
def test_a_generated_page_is_current(tool):
    generator = runpy.run_path(str(ROOT / "tools" / tool))
    assert generator["PAGE"].read_text("utf-8") == generator["page"](), "run `make generate`"
