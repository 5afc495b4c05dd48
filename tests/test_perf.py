"""The benchmark harness refuses results that disagree, and reports losses."""

import numpy as np
import pytest

from perf import report
from perf.rows import all_rows
from perf.runner import check_agreement, summarize


@pytest.mark.parametrize("corrupt", [lambda x: x * 1.01, np.flip, np.atleast_2d, lambda x: x * np.nan])
def test_results_that_disagree_are_not_timed(corrupt):
    row, x = all_rows()["relu 2^16"], np.linspace(1, 2, 2**16)
    check_agreement(row, {"numbaops": [summarize(x)], "torch": [summarize(x.astype(np.float32))]})
    with pytest.raises(AssertionError, match="numbaops and torch disagree"):
        check_agreement(row, {"numbaops": [summarize(corrupt(x))], "torch": [summarize(x)]})


def test_publishing_shows_losses_and_keeps_the_rest_of_the_page(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.setattr(report, "DOCS", tmp_path)
    page = tmp_path / "benchmarks.md"
    page.write_text(f"before\n{report.MARKER}stale{report.MARKER}\nafter")
    rows = [
        {"name": name, "group": "core", "mode": "F+B", "limit": 1.0, "seconds": seconds}
        for name, seconds in [
            ("won", {"numbaops": 2.0, "torch": 16.0, "jax": 20.0, "numpy": 1.0}),
            ("lost", {"numbaops": 2.0, "torch": 3.0, "jax": 1.0}),
        ]
    ]
    report.publish({"machine": "a processor", "rows": rows, "startup": {}})
    text = page.read_text("utf-8")
    assert text.startswith("before") and text.endswith("after") and "stale" not in text
    assert "| core | 2 | 2.00 | 0.50 | 1 |" in text and "| 0.50 (loss) | 50% |" in text
    assert (tmp_path / "benchmarks.png").stat().st_size > 0
