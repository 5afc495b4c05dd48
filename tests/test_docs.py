"""Every snippet in the README and the docs runs, and the op table is current."""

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


def test_the_op_table_is_what_the_records_give():
    table = runpy.run_path(str(ROOT / "tools" / "op_table.py"))
    assert table["PAGE"].read_text("utf-8") == table["page"](), "run tools/op_table.py"
