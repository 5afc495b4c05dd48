"""Which docstrings' examples can run here, and the names that they use."""

from importlib.util import find_spec

import numpy as np
import pytest

import numbaops

_BRIDGES = {"pytorch": "torch", "dynamo": "torch", "xla": "jax"}
collect_ignore = [f"numbaops/_interop/{name}.py" for name, needs in _BRIDGES.items() if not find_spec(needs)]


@pytest.fixture(autouse=True)
def _names_for_doctests(doctest_namespace):
    doctest_namespace.update(np=np, numbaops=numbaops)
