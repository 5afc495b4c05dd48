"""Names for the docstrings' examples."""

import numpy as np
import pytest

import numbaops


@pytest.fixture(autouse=True)
def _names_for_doctests(doctest_namespace):
    doctest_namespace.update(np=np, numbaops=numbaops)
