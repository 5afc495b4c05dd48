"""PyTorch's private API is reached through one module, which refuses a PyTorch that lacks a part of it."""

import importlib
import pkgutil
import re
import sys
from pathlib import Path

import pytest

import numbaops as nb
from numbaops._interop import torch_compat

pytestmark = pytest.mark.xdist_group("torch")


def test_no_other_module_reaches_into_pytorch():
    private = re.compile(r"\btorch(\.\w+)*(\.| import )_[a-zA-Z]|_torchdynamo|\._(base|version)\b")
    sources = Path(nb.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if private.search(path.read_text("utf-8"))] == ["torch_compat.py"]


@pytest.mark.parametrize(
    ("bridge", "owner", "name"),
    [
        ("pytorch", "torch._C", "_len_torch_dispatch_stack"),
        ("pytorch", "torch._C", "_AutoDispatchBelowAutograd"),
        ("pytorch", "torch._C:_functorch", "get_interpreter_stack"),
        ("dynamo", "torch._dynamo.eval_frame", "set_code_exec_strategy"),
        ("dynamo", "torch._dynamo.types", "FrameExecStrategy"),
    ],
)
def test_a_pytorch_that_is_too_new_is_refused_with_the_version_to_install(
    bridge, owner, name, torch, monkeypatch
):
    module = importlib.import_module(f"numbaops._interop.{bridge}").__name__
    monkeypatch.delitem(sys.modules, module)
    monkeypatch.delattr(pkgutil.resolve_name(owner), name)
    torch_compat._private.cache_clear()
    with pytest.raises(
        ImportError, match=rf"not support PyTorch 2.*{name}.* pip install 'torch==2\.\d+\.\*'"
    ):
        importlib.import_module(module)
