import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops import reference
from numbaops.testing import assert_close

from ..cases import normal

# Each way of holding one group of values: the op, the group's shape, and the options.
CENTERED = {
    "layer": ("layer_norm", (1, -1), {}),
    "batch_planes": ("batch_norm", (-1, 1, 2), {}),
    "batch_columns": ("batch_norm", (-1, 1), {}),
    "group": ("group_norm", (1, -1, 2), {"num_groups": 1}),
}
UNIT_LENGTH = {
    "rows": ("normalize", (1, -1), {"eps": 0.0}),
    "columns": ("normalize", (1, -1, 1), {"axis": 1, "eps": 0.0}),
    "weight": ("weight_norm", (-1, 1, 2), {"axis": 1}),
}


def on_one_group(ops, name, shape, options):
    def run(values, grad=None, dtype=np.float32, **more):
        arrays = [np.array(a, dtype).reshape(shape) for a in (grad, values) if a is not None]
        if name == "normalize" and len(shape) == 3:
            arrays = [a.repeat(2, axis=2) for a in arrays]
        if name == "weight_norm":
            arrays.append(np.ones(1, dtype))
        found = getattr(ops, name if grad is None else f"{name}_backward")(*arrays, **options, **more)
        found = found[0] if isinstance(found, tuple) else found
        return found.reshape(len(values), -1)[:, 0]

    return run


@pytest.fixture(params=CENTERED)
def standardize(request, ops):
    return on_one_group(ops, *CENTERED[request.param])


@pytest.fixture(params=UNIT_LENGTH)
def unit_length(request, ops):
    return on_one_group(ops, *UNIT_LENGTH[request.param])


def test_a_large_mean_does_not_cancel_the_variance(standardize):
    x = [40000, 40001, 40002, 40003]
    assert_allclose(standardize(x), [-1.34163542, -0.44721181, 0.44721181, 1.34163542], rtol=1e-6)
    assert_allclose(standardize(x, [1, 0, 0, 0]), [0.2683303, -0.35776837, -0.08944343, 0.1788815], rtol=3e-6)


def test_a_mean_between_two_floats_keeps_its_digits(standardize):
    assert_allclose(standardize([2**24 - 1, 2**24], eps=0.0), [-1, 1], rtol=1e-6)


@pytest.mark.parametrize(("size", "dtype"), [(1e30, "f4"), (3e38, "f4"), (1e-30, "f4"), (1e300, "f8")])
def test_a_variance_neither_overflows_nor_vanishes(standardize, size, dtype):
    x, grad, eps = np.array([1, -1, 0.5, 0.25]), [1, 0, 0, 0], 1e-5 * (size > 1)
    assert_allclose(standardize(x * size, dtype=dtype, eps=eps), standardize(x, eps=0.0), rtol=1e-5)
    expected = standardize(x, grad, eps=0.0)
    assert_allclose(standardize(x * size, grad, dtype, eps=eps).astype(float) * size, expected, rtol=1e-4)


@pytest.mark.parametrize("value", [0.0, 0.1, 12345.678, 3e38])
def test_a_constant_group_gives_exact_zeros(standardize, value):
    assert_array_equal(standardize([value] * 6), 0)
    assert_array_equal(standardize([value] * 6, eps=0.0), 0)
    assert_allclose(standardize([value] * 2, [1, 0]), np.array([0.5, -0.5]) / np.sqrt(1e-5), rtol=1e-6)


@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_a_value_that_is_not_finite_makes_its_group_nan(standardize, odd):
    assert np.isnan(standardize([1, odd, 2, 3])).all()


@pytest.mark.parametrize(("size", "dtype"), [(1e20, "f4"), (1e-30, "f4"), (1e200, "f8"), (1e-200, "f8")])
def test_a_norm_neither_overflows_nor_vanishes(unit_length, size, dtype):
    x = [3 * size, 4 * size]
    assert_allclose(unit_length(x, dtype=dtype), [0.6, 0.8], rtol=1e-6)
    assert_allclose(unit_length(x, [1, 0], dtype) * size, [0.128, -0.096], rtol=1e-5)


def test_a_root_mean_square_does_not_overflow(ops):
    assert_allclose(ops.rms_norm(np.float32([1e30, -7e30])), [0.2, -1.4], rtol=1e-6)


def test_zeros_have_no_direction(unit_length):
    assert_array_equal(unit_length([0, 0]), 0)
    assert_array_equal(unit_length([0, 0], [1, 1]), 0)


def test_a_row_shorter_than_eps_is_divided_by_eps(ops):
    x = np.float32([[0, 0], [3e-14, 4e-14]])
    assert_allclose(ops.normalize(x), [[0, 0], [0.03, 0.04]], rtol=1e-6)
    assert_allclose(ops.normalize_backward(np.ones_like(x), x), 1e12, rtol=1e-6)


def test_columns_that_need_other_passes_do_not_affect_each_other(ops):
    x = np.float32(normal(40, 5) * [1, 1e30, 1, 1, 1] + [0, 0, 1e4, 0, 0])
    x[3, 3] = np.nan
    assert_close(ops.batch_norm(x), reference.batch_norm(x))
    assert_array_equal(ops.batch_norm(x)[:, 0], ops.batch_norm(x[:, :1])[:, 0])


def test_given_statistics_keep_an_infinite_input_out_of_the_gradient(ops):
    x, one = np.float32([[np.inf]]), np.float32([1])
    assert_array_equal(ops.batch_norm_backward(x**0, x, mean=one, var=4 * one, eps=0.0)[0], 0.5)


@pytest.mark.parametrize("shape", [(10**6, 2), (2, 1, 10**6)])
def test_statistics_of_a_long_channel_do_not_drift(shape):
    x = np.float32(normal(*shape) + 100)
    mean, var = np.zeros((2, shape[1]), np.float32)
    nb.update_running_stats(mean, var, x, momentum=1.0)
    channels = np.moveaxis(x, 1, 0).reshape(shape[1], -1).astype(np.float64)
    assert_allclose((mean, var), (channels.mean(1), channels.var(1, ddof=1)), rtol=1e-6)


def test_saved_statistics_give_the_same_running_averages():
    x = np.float32(normal(4, 3, 5) * 1e18 + 1e19)
    direct, reused = np.ones((2, 2, 3), np.float32)
    nb.update_running_stats(*direct, x)
    nb.update_running_stats(*reused, np.zeros_like(x), saved=nb.batch_norm_forward(x)[1])
    assert_array_equal(reused, direct)
    assert_allclose(direct[1], 0.1 * x.astype(np.float64).var((0, 2), ddof=1), rtol=1e-5)


@pytest.mark.parametrize("shape", [(2, 2100), (70, 3, 2)])
def test_long_groups_agree_between_the_devices(ops, shape):
    x, weight = np.float32(normal(*shape) + 5), np.float32(normal(shape[1]))
    name = "layer_norm" if len(shape) == 2 else "batch_norm"
    assert_close(getattr(ops, name)(x, weight), getattr(reference, name)(x, weight))
    grad, backward = np.float32(normal(*shape, seed=1)), f"{name}_backward"
    assert_close(
        getattr(ops, backward)(grad, x, weight), getattr(nb, backward)(grad, x.astype(float), weight)
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"mean": np.zeros(2)}, "mean and var must be given together"),
        ({"var": np.ones(2)}, "mean and var must be given together"),
        ({"mean": np.zeros(3), "var": np.ones(2)}, r"mean has shape \(3,\)"),
    ],
)
def test_given_statistics_are_checked_beside_saved_ones(given, message):
    x = np.arange(6.0).reshape(3, 2)
    _, saved = nb.batch_norm_forward(x)
    with pytest.raises(ValueError, match=f"batch_norm_backward: {message}"):
        nb.batch_norm_backward(x, x, **given, saved=saved)
