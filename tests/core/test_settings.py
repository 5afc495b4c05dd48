"""A setting in the environment works, or its error names it."""

import pytest

from numbaops._compiler import host

from .scripts import run, start


@pytest.mark.parametrize(
    "setting, megabytes", [("", 512), (" ", 512), ("0", 0), ("-1", 0), ("0.5", 0.5), (" 1e3 ", 1000)]
)
def test_retained_megabytes(setting, megabytes, monkeypatch):
    monkeypatch.setenv("NUMBAOPS_RETAINED_MB", setting)
    assert host._retained_bytes() == megabytes * 2**20


@pytest.mark.parametrize("setting", ["1GB", "512 MB", "nan", "inf"])
def test_retained_megabytes_must_be_a_number(setting, monkeypatch):
    monkeypatch.setenv("NUMBAOPS_RETAINED_MB", setting)
    with pytest.raises(ValueError, match=f"NUMBAOPS_RETAINED_MB must be .* not '{setting}'"):
        host._retained_bytes()


def test_ops_and_scalar_functions_compile_though_the_jit_is_disabled(tmp_path):
    """The user's own function stays uncompiled, so that it can be debugged."""
    script = """
        @numba.njit
        def mine(x):
            return nb.tanh(x).sum() + nb.scalar.sigmoid(x[0])

        import numbaops.scalar
        print(mine(np.full(1 << 17, 50, np.float32)), type(mine).__name__, numba.config.DISABLE_JIT)
    """
    assert run(script, NUMBA_DISABLE_JIT=1, NUMBA_CACHE_DIR=tmp_path) == "131073.0 function 1"


def test_the_cuda_simulator_is_refused_by_name():
    pytest.importorskip("numba_cuda")
    errors = start("nb.to_device(np.ones(3))", NUMBA_ENABLE_CUDASIM=1).communicate()[1]
    assert "unset NUMBA_ENABLE_CUDASIM" in errors.splitlines()[-1]
