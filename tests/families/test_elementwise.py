import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import numbaops as nb
from numbaops._lang.streaming import STREAMING_BYTES

INF, NAN = np.inf, np.nan


def single(*values):
    return np.float32(values)


def test_tails_keep_their_precision(ops):
    assert_allclose(ops.softplus(single(100, -20)), [100, 2.06115362e-9], rtol=3e-7)
    assert_allclose(ops.elu(single(-1e-10)), -1e-10, rtol=3e-7)
    assert_allclose(ops.tanh_backward(single(1), single(20)), 4 * np.exp(-40), rtol=1e-6)


@pytest.mark.parametrize("name", ["silu", "gelu"])
def test_a_closed_gate_stops_an_infinity(ops, name):
    assert_array_equal(getattr(ops, name)(single(-INF, INF)), [0, INF])
    assert_array_equal(getattr(ops, f"{name}_backward")(single(1, 1), single(-INF, INF)), [0, 1])


def test_nan_is_not_hidden(ops):
    assert np.isnan([ops.relu(single(NAN)), ops.clip(single(NAN), 0, 1), ops.sign(single(NAN))]).all()
    for function in ops.maximum, ops.minimum:
        assert np.isnan(function(single(NAN, 1), single(1, NAN))).all()


def test_slopes_at_kinks(ops):
    ones = single(1, 1)
    assert_array_equal(ops.relu_backward(ones, single(0, 1)), [0, 1])
    assert_array_equal(ops.abs_backward(ones, single(0, -1)), [0, -1])
    assert_array_equal(ops.clip_backward(ones, single(0, 1), 0, 1), [1, 1])
    assert_array_equal(ops.maximum_backward(ones, single(2, 2), single(2, 3)), [[0.5, 0], [0.5, 1]])


def test_gradients_take_their_limits_where_the_formula_gives_nan(ops):
    assert_array_equal(ops.power_backward(single(1, 1), single(0, 0), single(0, 2)), [[0, 0], [0, 0]])
    both = ops.logaddexp_backward(single(1, 1, 1), single(-INF, INF, INF), single(-INF, 1, INF))
    assert_array_equal(both, [[0, 1, 0.5], [0, 0, 0.5]])
    assert_allclose(ops.divide_backward(single(1), single(1e30), single(1e25))[1], -1e-20, rtol=1e-6)


@pytest.mark.parametrize("name", ["gammaln", "digamma", "erfinv", "log_ndtr", "logit", "tan"])
def test_rare_arguments_among_usual_ones_give_the_references_result(ops, name):
    x = np.full(150, 0.25, np.float32)
    x[3::11] = 0, -0.0, 1, -1, -0.5, -7.25, -300.5, 0.9999, 1e-40, 3e7, 3e38, INF, -INF, NAN
    with np.errstate(all="ignore"):
        expected = getattr(nb.reference, name)(x).astype(np.float32)
    assert_allclose(getattr(ops, name)(x), expected, rtol=1e-6, atol=1e-44)


def test_slopes_at_poles_are_infinite(ops):
    for name, x in ("arcsin", 1), ("arccosh", 1), ("cbrt", 0), ("erfinv", -1), ("logit", 0), ("digamma", -2):
        assert_array_equal(getattr(ops, f"{name}_backward")(single(1), single(x)), [INF], name)


def test_gradients_of_polar_coordinates_take_their_limits(ops):
    ones, a, b = single(1, 1, 1, 1), single(0, -INF, INF, NAN), single(0, 1, INF, INF)
    assert_allclose(ops.hypot_backward(ones, a, b), [[0, -1, 0.5**0.5, NAN], [0, 0, 0.5**0.5, NAN]], 1e-6)
    assert_array_equal(ops.arctan2_backward(ones, a, b), [[0, 0, 0, NAN], [0, 0, 0, NAN]])


def test_xlogy_of_zero_is_zero(ops):
    a, b = single(0, 0, 0, 0, 2), single(0, -1, 1, NAN, 0)
    assert_array_equal(ops.xlogy(a, b), [0, 0, 0, NAN, -INF])
    assert_array_equal(ops.xlogy_backward(np.ones_like(a), a, b), [[0, 0, 0, NAN, -INF], [0, 0, 0, NAN, INF]])


def test_gammaln_has_derivatives_of_any_order():
    x = np.array([0.3, 1.0, 40.0, -2.2])
    derivative = nb.gammaln
    for order in range(3):
        derivative = nb.grad(lambda x, f=derivative: f(x).sum())
        assert_allclose(derivative(x), special.polygamma(order, x), rtol=1e-13)


def test_a_formula_with_a_polygamma_survives_a_pickle():
    op = nb.elementwise(lambda x: nb.digamma_backward(1.0, x))
    assert pickle.loads(pickle.dumps(op)).record is op.record


def test_the_curvature_of_log_ndtr_does_not_cancel():
    curvature = nb.grad(lambda x: nb.log_ndtr_backward(np.ones_like(x), x).sum())
    assert_allclose(curvature(single(-INF, -1e4, -100, 0, INF)), [-1, -1, -0.99990006, -2 / np.pi, 0], 1e-6)


def test_where_does_not_leak_the_other_branch(ops):
    chosen = np.array([True, False])
    assert_array_equal(ops.where(chosen, single(1, NAN), single(INF, 2)), [1, 2])
    assert_array_equal(ops.where_backward(single(INF, 1), chosen, single(1, 1), single(1, 1))[1], [0, 1])


def test_python_scalars_are_weak_and_integers_become_float64():
    assert nb.add(single(1), 2.5).dtype == np.float32
    assert nb.add(single(1), np.float64(2.5)).dtype == np.float64
    assert nb.sqrt(np.int8([4])).dtype == nb.negative([True]).dtype == np.float64
    assert type(nb.exp(0)) is np.float64
    assert type(nb.exp(np.zeros((), np.float32))) is np.float32


def test_a_long_broadcast_gradient_does_not_stall():
    grad = np.full((10**6, 2), 100, np.float32)
    assert_array_equal(nb.add_backward(grad, grad, single(0, 0))[1], [1e8, 1e8])
    assert nb.add_backward(grad, grad, np.float32(0))[1] == 2e8


def test_a_result_too_large_to_allocate_is_a_memory_error():
    with pytest.raises(MemoryError, match=r"^add: "):
        nb.add(np.ones((2**22, 1), np.float32), np.ones(2**22, np.float32))


@pytest.mark.slow
def test_more_elements_than_an_int32_counts():
    x = np.zeros(2**31 + 21, np.float32)
    x[-1] = 4
    nb.sqrt(x, out=x)
    assert x[-1] == 2
    nb.add(x, 1, out=x)
    assert (x[0], x[2**31], x[-1]) == (1, 1, 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_that_are_stored_past_the_caches_are_whole(dtype):
    x = np.arange(STREAMING_BYTES // np.dtype(dtype).itemsize + 21, dtype=dtype)
    assert_array_equal(nb.negative(x), -x)
    assert_array_equal(nb.negative(x[1:], out=np.empty_like(x)[1:]), -x[1:])


@pytest.mark.parametrize("order", [(0, 1, 3, 2), (0, 3, 1, 2), (3, 2, 1, 0), (2, 3, 0, 1)])
def test_large_transposed_arrays_give_the_result_of_their_copies(order):
    x = np.random.default_rng(0).standard_normal((2, 9, 131, 45), np.float32).transpose(order)
    assert_array_equal(nb.negative(x), -x)
    assert_array_equal(nb.negative(x[..., ::-1]), -x[..., ::-1])


@pytest.mark.parametrize(
    ("name", "values", "slopes"),
    [
        ("relu6", [0, 6], [0, 0]),
        ("hardsigmoid", [0, 1], [0, 0]),
        ("hardswish", [0, np.inf], [0, 1]),
        ("mish", [0, np.inf], [0, 1]),
    ],
)
def test_the_bounded_activations_have_their_limits_and_keep_nan(ops, name, values, slopes):
    x = np.float32([-np.inf, np.inf, np.nan])
    np.testing.assert_array_equal(getattr(ops, name)(x), [*values, np.nan])
    np.testing.assert_allclose(getattr(ops, f"{name}_backward")(np.ones(3, np.float32), x)[:2], slopes, 1e-6)
