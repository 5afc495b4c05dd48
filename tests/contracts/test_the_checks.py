"""The checks that the contracts share can fail."""

from types import SimpleNamespace

import numpy as np
import pytest

from numbaops import reference

from ..cases import only_if
from . import assert_mostly_judged, assert_same_bits, assert_same_parameters, check_forward, check_gradients

pytestmark = pytest.mark.quick


@only_if(lambda case: case.updates)
def test_an_in_place_op_is_held_against_its_references_parameters(case, monkeypatch):
    monkeypatch.setattr(reference, case.name, lambda misnamed: None)
    with pytest.raises(AssertionError):
        assert_same_parameters(case)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8"])
def test_zeros_of_different_sign_are_different_bits(dtype):
    x = np.array([0.0, -0.0, np.nan], dtype)
    assert_same_bits(np.array([0.0, -0.0, -np.nan], dtype), x)
    for actual, expected in (np.abs(x), x), (x, np.abs(x)), (x[0], x[1]):
        with pytest.raises(AssertionError, match="signs of zeros"):
            assert_same_bits(actual, expected)


def check_cancelling(function, truth, **arguments):
    case = SimpleNamespace(reference=truth, loosen=1)
    check_forward(case, function, arguments, np.float32, cancels=True)


def test_a_small_result_that_did_not_cancel_must_be_right():
    with pytest.raises(AssertionError, match="worst at"):
        check_cancelling(lambda x: 0 * x, lambda x: np.exp(x), x=np.float32([-20]))


@pytest.mark.parametrize("scale", [1.0, 2.0**-20])
def test_a_result_that_cancels_keeps_the_rounding_error_of_its_own_terms(scale):
    def product_and_difference(a, b):
        return 1000 * a, a * a - b

    def a_little_off(a, b):
        return 1000 * a, a * a - b * np.float32(1 + 1e-5)

    a = np.float32([0.7 * scale])
    arguments = {"a": a, "b": a * a}
    assert (a * a != a.astype(float) ** 2).all()
    check_cancelling(product_and_difference, product_and_difference, **arguments)
    with pytest.raises(AssertionError, match="worst at"):
        check_cancelling(a_little_off, product_and_difference, **arguments)


def test_draws_that_all_lie_on_jumps_check_no_gradient():
    floor = SimpleNamespace(
        reference=lambda x: np.floor(x),
        backward=lambda grad, x: 0 * grad,
        record=SimpleNamespace(gradients=("x",)),
    )
    on_jumps, between = (check_gradients(floor, {"x": np.arange(5) + shift}) for shift in (0.0, 0.5))
    assert_mostly_judged([on_jumps, between, between])
    with pytest.raises(AssertionError, match="only 0 of 10 elements of x"):
        assert_mostly_judged([on_jumps, on_jumps])
