import sys

import pytest


@pytest.fixture
def libcuda(gpu, monkeypatch):
    """The mock driver, with nothing on record yet, and no CuPy."""
    from .. import emulator

    if not emulator.install():
        pytest.skip("the other tests use the real driver")
    monkeypatch.setitem(sys.modules, "cupy", None)
    emulator.libcuda.reset()
    return emulator.libcuda
