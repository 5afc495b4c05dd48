"""``python -m numbaops check`` passes sound ops, and names faulty ones."""

import pytest

import numbaops as nb
from numbaops import _selftest

from ..cases import only_if


@only_if(lambda case: not case.own)
def test_every_op_passes_on_the_cpu(case):
    assert _selftest.check_op(case.name, "float32", False) == ""


@pytest.mark.parametrize("name", ["softmax", "uniform", "axpy", "embedding"])
def test_ops_pass_on_the_gpu(gpu, name):
    assert _selftest.check_op(name, "float32", True) == ""


def test_a_wrong_forward_and_a_wrong_backward_are_named(monkeypatch):
    monkeypatch.setattr(nb.reference, "tanh", nb.reference.sin)
    monkeypatch.setattr(nb.sigmoid, "backward", nb.tanh_backward)
    assert "elements differ" in _selftest.check_op("tanh", "float32", False)
    assert "gradient of x" in _selftest.check_op("sigmoid", "float32", False)
