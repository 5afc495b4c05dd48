"""Numba's private API is reached through one module, which refuses a Numba that lacks a part of it."""

import re
import subprocess
import sys

import pytest

from .scripts import ROOT


def test_no_other_module_reaches_into_numba():
    private = re.compile(r"\bnumba\.(core|np|misc)\b|\._(getvalue|engine|tm|reload_init|final_module)\b")
    found = [
        path.name for path in (ROOT / "numbaops").rglob("*.py") if private.search(path.read_text("utf-8"))
    ]
    assert found == ["numba_compat.py"]


@pytest.mark.parametrize("removal", ["ir_utils.guard", "codegen.CPUCodegen._pass_builder"])
def test_a_numba_that_is_too_new_is_refused_with_the_version_to_install(removal):
    script = f"import numba.core.ir_utils; del numba.core.{removal}; import numbaops"
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT).stderr
    assert re.search(
        r"ImportError: numbaops does not support Numba .* pip install 'numba==0\.\d+\.\*'", errors
    )
