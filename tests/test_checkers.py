"""The checkers pass right kernels and catch planted faults."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from numbaops.testing import LAYOUTS, assert_close, check_against, check_backward, strategies

pytestmark = pytest.mark.quick

few = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def normal(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def planted(y, index, value):
    y = y.copy()
    y.flat[index] = value
    return y


FAULTS = {
    "sign": (lambda y: -y, "worst at"),
    "scale": (lambda y: y * 1.01, "worst at"),
    "element": (lambda y: planted(y, y.size // 3, y.flat[y.size // 3] + 0.5), "worst at"),
    "nan": (lambda y: planted(y, y.size // 3, np.nan), "got nan"),
    "inf": (lambda y: planted(y, y.size // 3, np.inf), "got inf"),
    "zeros": (np.zeros_like, "worst at"),
    "shape": (lambda y: y[None], "shape"),
    "dtype": (lambda y: y.astype(np.float16), "dtype"),
    "missing": (lambda y: None, "None|missing"),
}


def sin_backward(grad, x):
    return grad * np.cos(x)


def relu(x):
    return np.maximum(x, 0)


def linear(x, weight, bias=None):
    return x @ weight.T + (0 if bias is None else bias)


def linear_backward(grad, x, weight, bias=None):
    return grad @ weight, grad.T @ x, None if bias is None else grad.sum(0)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (200, 300)])
def test_right_kernels_pass(shape, dtype):
    x = normal(*shape, dtype=dtype)
    check_against(np.sin, np.sin, x)
    check_backward(np.sin, sin_backward, x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [7, 30_000])
@pytest.mark.parametrize("fault", FAULTS)
def test_planted_faults_are_caught(fault, size, dtype):
    corrupt, message = FAULTS[fault]
    x = normal(size, dtype=dtype)
    with pytest.raises(AssertionError, match=message):
        check_against(lambda x: corrupt(np.sin(x)), np.sin, x)
    with pytest.raises(AssertionError, match=message):
        check_backward(np.sin, lambda grad, x: corrupt(sin_backward(grad, x)), x)


def test_the_message_locates_one_wrong_element_of_a_reduction():
    def backward(grad, x):
        return planted(grad * 2 * x / x.size, 123 * 300 + 45, 0.0)

    with pytest.raises(AssertionError, match=r"gradient of x .* worst at \(123, 45\): got 0.0, expected"):
        check_backward(lambda x: np.mean(x * x), backward, normal(200, 300) + 3)


def test_a_modified_input_is_caught():
    with pytest.raises(AssertionError, match="modified its argument 0"):
        check_against(lambda x: np.sin(x, out=x), np.sin, normal(5))
    with pytest.raises(AssertionError, match="modified its grad"):
        check_backward(np.sin, lambda grad, x: np.multiply(grad, np.cos(x), out=grad), normal(5))


def test_a_result_promoted_to_float64_is_caught():
    with pytest.raises(AssertionError, match="got dtype float64, expected float32"):
        check_against(lambda x: np.sin(x.astype(float)), np.sin, normal(5, dtype=np.float32))


def test_special_values_integers_and_tuples_must_match():
    special = np.array([np.nan, np.inf, -np.inf, 1])
    assert_close((special, None, np.arange(3)), (special, None, np.arange(3)))
    assert_close(np.float32(np.inf), 1e39)
    for actual, expected in [
        (special, -special),
        (np.ones(4), special),
        (np.array([2**60]), np.array([2**60 + 1])),
        (np.array([True]), np.array([False])),
        ((special,), (special, special)),
        (special, None),
    ]:
        with pytest.raises(AssertionError):
            assert_close(actual, expected)


@pytest.mark.parametrize("size", [12, 20_000])
def test_kinks_pass_without_hiding_faults(size):
    x = normal(size)
    x[::2], x[1], x[size // 3 | 1] = 0.0, 1e-6, 1.0
    for slope_at_zero in (0.0, 0.5, 1.0):
        check_backward(relu, lambda grad, x, s=slope_at_zero: grad * np.heaviside(x, s), x)
    check_backward(np.sign, lambda grad, x: 0 * grad, x)
    check_backward(lambda x: np.abs(x).sum(), lambda grad, x: grad * np.sign(x), x)
    for wrong in [
        lambda grad, x: grad * np.heaviside(x, 2.0),
        lambda grad, x: grad * (x > 0) * 1.01,
        lambda grad, x: planted(grad * (x > 0), size // 3 | 1, 0.0),
    ]:
        with pytest.raises(AssertionError, match="worst at"):
            check_backward(relu, wrong, x)


@pytest.mark.parametrize("size", [3, 100])
def test_a_gradient_that_no_difference_could_judge_is_reported(size):
    def wrong(grad, x):
        return 7 * grad

    with pytest.warns(UserWarning, match="wrong: the gradient of x was not checked"):
        check_backward(lambda x: np.floor(x), wrong, np.arange(float(size)))
    with warnings.catch_warnings(action="error"):
        check_backward(np.floor, lambda grad, x: 0 * grad, np.arange(size) + np.eye(size)[0] / 2)


@pytest.mark.parametrize("size", [20, 2000])
def test_ties_in_overlapping_windows_pass(size):
    def backward(grad, x):
        winners = sliding_window_view(x, 3).argmax(1) + np.arange(grad.size)
        return np.bincount(winners, grad, x.size)

    check_backward(lambda x: sliding_window_view(x, 3).max(1), backward, normal(size).round())


def test_several_inputs_follow_the_calling_rule():
    x, weight, bias = normal(9, 4), normal(3, 4, seed=1), normal(3, seed=2)
    check_backward(linear, linear_backward, x, weight)
    check_backward(linear, linear_backward, x, bias=bias, weight=weight)
    check_backward(linear, lambda *a: linear_backward(*a)[1], x, weight, wrt="weight")
    check_backward(lambda a, b: a * b, lambda g, a, b: ((g * b).sum(), g * a), 2.0, x)
    with pytest.raises(AssertionError, match="gradient of bias is missing"):
        check_backward(linear, lambda g, x, w, b: linear_backward(g, x, w), x, weight, bias)
    with pytest.raises(AssertionError, match="got 2 gradients for 3 inputs"):
        check_backward(linear, lambda *a: linear_backward(*a)[:2], x, weight, bias, wrt=(0, 1, "bias"))
    with pytest.raises(ValueError, match="wrt holds 'w'"):
        check_backward(linear, linear_backward, x, weight, wrt="w")


def test_integer_results_get_none_and_keywords_reach_the_op():
    def forward(x, seed, eps):
        return x * seed + eps, x.argsort()

    def backward(grad, x, seed, eps):
        assert grad[1] is None
        return grad[0] * seed

    check_backward(forward, backward, normal(5), seed=3, eps=0.1)


def test_a_large_input_takes_few_forward_calls():
    calls = []
    check_backward(lambda x: calls.append(1) or np.sin(x), sin_backward, normal(50_000))
    assert len(calls) <= 20


def test_the_checkers_import_without_hypothesis():
    code = "import sys; sys.modules['hypothesis'] = None; import numbaops.testing"
    subprocess.run([sys.executable, "-c", code], check=True)


@few
@given(strategies.arrays(strategies.shapes(0, min_side=0, max_size=500), st.sampled_from(["f4", "i8", "?"])))
def test_layouts_keep_the_values(x):
    assert x.size <= 500
    for layout in LAYOUTS.values():
        assert isinstance(layout(x), np.ndarray)
        assert_close(layout(x), x, 0, 0)


def test_shapes_reach_empty_and_large_arrays():
    search = settings(few, max_examples=500, phases=["generate"])
    assert 0 in find(strategies.shapes(min_side=0), lambda shape: 0 in shape, settings=search)
    assert np.prod(find(strategies.shapes(), lambda shape: np.prod(shape) > 2**16, settings=search)) <= 2**17


@few
@given(st.data(), strategies.shapes(0), strategies.conv_geometry(), strategies.boxes(size=(10, 30)))
def test_drawn_arguments_are_valid(data, shape, conv, boxes):
    assert np.broadcast_shapes(*data.draw(strategies.broadcast_pairs(shape))) == shape
    assert np.zeros(shape).sum(data.draw(strategies.axes(len(shape)))).ndim <= len(shape)
    assert conv.x_shape[1] == conv.weight_shape[1] * conv.groups and min(conv.output_shape) > 0
    assert (boxes[:, :2] < boxes[:, 2:]).all() and (boxes >= 0).all() and (boxes <= [30, 10, 30, 10]).all()
