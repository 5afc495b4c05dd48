"""Hypothesis profiles, and the fixtures that run a test over every case or on both devices."""

import functools
import gc
import os
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import numbaops as nb
from numbaops._graph.program import Program

from .cases import all_cases

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=20, derandomize=True, **_COMMON)
settings.register_profile("thorough", max_examples=300, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_collection_finish():
    """Compiling makes many objects, and each collection would scan all that the imports made too."""
    gc.freeze()
    gc.set_threshold(100_000, 20, 50)


def pytest_generate_tests(metafunc):
    """A test that takes `case` runs on each one that its ``applies`` attribute accepts."""
    if "case" in metafunc.fixturenames:
        cases = [case for case in all_cases() if getattr(metafunc.function, "applies", bool)(case)]
        # One worker takes all the tests of an op, and so compiles its kernels once.
        params = [pytest.param(case, marks=pytest.mark.xdist_group(case.family)) for case in cases]
        metafunc.parametrize("case", params, ids=[f"{case.family}-{case.name}" for case in cases])


@pytest.fixture(scope="session", autouse=True)
def poisoned_results():
    """Fill a program's results with NaN first: reused memory often holds the right values already."""

    def poisoned(shape, dtype, empty):
        result = empty(shape, dtype)
        result.reshape(-1).view(np.uint8).fill(0xFF)
        return result

    def initialize(program, *args, original=Program.__init__):
        original(program, *args)
        program._empty = functools.partial(poisoned, empty=program._empty)

    with mock.patch.object(Program, "__init__", initialize):
        yield


@pytest.fixture(scope="session")
def gpu():
    """A real GPU if there is one, else the emulator."""
    pytest.importorskip("numba_cuda")
    from . import emulator

    emulator.install()


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["cpu", "cuda"])
def ops(request):
    """The package, or a stand-in whose functions move their NumPy arrays to the GPU and back."""
    if request.param == "cpu":
        return nb
    request.getfixturevalue("gpu")
    from .devices import OnDevice

    return OnDevice()
