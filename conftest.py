"""What is collected where a package is missing, and the names that docstrings' examples use."""

import re

import numpy as np
import pytest

import numbaops

OPTIONAL = {"numba_cuda", "cuda", "torch", "torchvision", "jax", "optax", "matplotlib", "mypy", "pyright"}
OPTIONAL |= {"sklearn", "tqdm", "chardet", "PIL", "huggingface_hub", "safetensors", "dask", "distributed"}


def pytest_ignore_collect(collection_path):
    """Import a module for its doctests only if it has some: many need a GPU library or a framework."""
    if collection_path.suffix == ".py" and not collection_path.name.startswith("test_"):
        return ">>>" not in collection_path.read_text("utf-8") or None
    return None


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Skip a module that imports, however indirectly, an optional package that is not installed."""
    report = yield
    missing = re.search(r"No module named '(\w+)'", report.longreprtext)
    if report.failed and missing and missing[1] in OPTIONAL:
        report.outcome, report.longrepr = "skipped", (str(collector.path), 1, f"Skipped: needs {missing[1]}")
    return report


@pytest.fixture(autouse=True)
def _names_for_doctests(doctest_namespace):
    doctest_namespace.update(np=np, numbaops=numbaops)
