"""The benchmark harness refuses results that disagree, and reports losses."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from perf import publish
from perf.bench_programs import SMALL
from perf.calls import leaves, prepare
from perf.rows import all_rows
from perf.runner import check_agreement, summarize


@pytest.mark.parametrize("corrupt", [lambda x: x * 1.01, np.flip, np.atleast_2d, lambda x: x * np.nan])
def test_results_that_disagree_are_not_timed(corrupt):
    row, x = all_rows()["relu 2^16"], np.linspace(1, 2, 2**16)
    check_agreement(row, {"numbaops": [summarize(x)], "torch": [summarize(x.astype(np.float32))]})
    with pytest.raises(AssertionError, match="numbaops and torch disagree"):
        check_agreement(row, {"numbaops": [summarize(corrupt(x))], "torch": [summarize(x)]})


def record(name, group, **seconds):
    return {"name": name, "group": group, "mode": "F+B", "limit": 1.0, "seconds": seconds}


@pytest.fixture
def page(tmp_path, monkeypatch):
    """A copy of the real page, to publish into."""
    pytest.importorskip("matplotlib")
    shutil.copy(publish.DOCS / "benchmarks.md", tmp_path)
    monkeypatch.setattr(publish, "DOCS", tmp_path)
    return tmp_path / "benchmarks.md"


def parts(page, name):
    return page.read_text("utf-8").split(f"<!-- {name} -->")


def test_publishing_shows_losses_and_keeps_the_rest_of_the_page(page):
    before = parts(page, "results")
    rows = [
        record("won", "core", numbaops=2.0, torch=16.0, jax=20.0, numpy=1.0),
        record("lost", "core", numbaops=2.0, torch=3.0, jax=1.0),
    ]
    publish.publish({"machine": "a processor", "rows": rows, "startup": {}})
    after = parts(page, "results")
    assert after[::2] == before[::2] and publish.ratios(after[1]) == {"core": {"won": 8.0, "lost": 0.5}}
    assert "| core | 2 | 2.00 | 0.50 | 1 |" in after[1] and "| 0.50 (loss) | 50% |" in after[1]
    assert page.with_suffix(".png").stat().st_size > 0


def test_publishing_programs_keeps_the_other_groups_in_the_page_the_chart_and_the_readme(page, monkeypatch):
    charts, (_, published, _) = {}, parts(page, "results")
    monkeypatch.setattr(publish, "_draw", lambda groups, path, **_: charts.update({path.name: groups}))
    rows = [
        record("net", "programs", numbaops=2.0, torch=16.0, torch_compile=8.0, onnxruntime=7.0, openvino=6.0),
        record("op", "elementwise", numbaops=2.0, torch_compile=1.0),
        record("no peer", "elementwise", numbaops=2.0),
    ]
    costs = [
        {"name": "call", "unit": "seconds", "ours": 2e-9, "other": "JAX", "theirs": 8e-6},
        {"name": "peak", "unit": "bytes", "ours": 2**22, "other": "tape", "theirs": 2**21},
        {"name": "tiny", "unit": "bytes", "ours": 0, "other": "tape", "theirs": 4096},
    ]
    publish.publish({"machine": "another processor", "rows": rows, "jit": costs})
    assert parts(page, "results")[1] == published and "another processor" in parts(page, "programs")[1]
    assert parts(page, "jit")[1].splitlines()[-3:] == [
        "| call | 2 ns | JAX | 8 µs | 4000.00 |",
        "| peak | 4.0 MB | tape | 2.0 MB | 0.50 (loss) |",
        "| tiny | under 1 MB | tape | under 1 MB |  |",
    ]
    new = {"programs": {"net": 3.0}, "elementwise": {"op": 0.5}}
    new |= publish.ratios(parts(page, "attention")[1]) | publish.ratios(parts(page, "science")[1])
    assert charts == {"programs.png": new, "benchmarks.png": new | publish.ratios(published)}
    assert "relu 2^16" in charts["benchmarks.png"]["core"]
    table = runpy.run_path(str(Path(__file__).parents[1] / "tools" / "readme.py"))["speeds"](
        page.read_text("utf-8")
    )
    assert "`jit` (1) | 3.0× | 3.0× |" in table and "RoI ops (" in table and "programs.png" in table


@pytest.mark.parametrize("name", [row.name for row in SMALL])
def test_a_small_program_agrees_with_pytorch(name):
    pytest.importorskip("torch")
    row = all_rows()[name]
    results = {library: leaves(prepare(row, library)()) for library in ("numbaops", "torch")}
    check_agreement(row, {library: list(map(summarize, found)) for library, found in results.items()})
