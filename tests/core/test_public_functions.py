"""What a public function looks like from Python."""

import inspect
import pickle
import pydoc
import re

import numpy as np
import pytest

import numbaops as nb
from numbaops import reference, scalar
from numbaops._dispatch.front import Array, Floats, Out
from numbaops._dispatch.function import Function
from numbaops._dispatch.records import FUNCTIONS


def test_a_signature_has_public_types_and_the_true_result():
    parameters = "(x: ArrayLike, axis: int = -1, *, out: Array | None = None)"
    assert str(inspect.signature(nb.softmax)) == f"{parameters} -> Array"
    assert str(inspect.signature(nb.softmax_forward)) == f"{parameters} -> tuple[Array, Saved]"
    assert str(inspect.signature(nb.linear_backward)).endswith("-> tuple[Array, Array, Array | None]")


def test_help_shows_no_internals():
    for name, function in FUNCTIONS.items():
        heading = pydoc.plaintext.document(function.public).split("\n    ")[0]
        assert heading.startswith(f"{name}(")
        assert not any(word in heading for word in ("Annotated", "Any", "Kind", " at 0x")), heading


def test_help_on_references_and_scalar_functions_shows_no_internals():
    assert str(inspect.signature(scalar.elu)) == "(x: float, alpha: float) -> float"
    for module in reference, scalar:
        for name, function in inspect.getmembers(module, inspect.isfunction):
            assert not re.search(r"\._|Value", str(inspect.signature(function))), name


def test_help_on_the_package_lists_every_function():
    page = pydoc.plaintext.document(nb)
    for name in *FUNCTIONS, "grad", "reshape", "to_numpy", "set_num_threads":
        assert f"\n    {name}(" in page


def test_functions_pickle_by_name():
    for function in FUNCTIONS.values():
        assert pickle.loads(pickle.dumps(function.public)) is function.public


def test_a_function_made_at_run_time_converts_and_names_itself():
    def front(body: Floats, times: int = 2, *, out: Out = None) -> Array:
        return np.multiply(body, times, out=out)

    scaled = Function(front, "scaled").public
    code = scaled.__code__
    with pytest.raises(TypeError, match=r"scaled\(\) got an unexpected keyword argument 'time'"):
        scaled([1.0], time=3)
    assert scaled([1.0]).tolist() == [2.0]
    assert scaled(np.ones(1), times=np.int8(3)).tolist() == [3.0]
    with pytest.raises(TypeError, match="scaled: times must be an integer"):
        scaled(np.ones(1), 0.5)
    assert scaled.__code__ is code
