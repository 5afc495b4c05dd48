"""Products, running products and running log-sums."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops import reference

from ..cases import normal

INF, NAN = np.inf, np.nan


def down_columns(x):
    return np.repeat(np.float32(x)[:, None], 3, 1)


@pytest.mark.parametrize(
    ("x", "y", "dx"),
    [
        ([0, 2, 3], 0, [6, 0, 0]),
        ([0, 2, 0], 0, [0, 0, 0]),
        ([-INF, 2, 3], -INF, [6, -INF, -INF]),
        ([0, 2, INF], NAN, [INF, NAN, 0]),
        ([NAN, 2, 3], NAN, [6, NAN, NAN]),
        ([2.0**-140, 2.0**100, 2.0**100], 2.0**60, [INF, 2.0**-40, 2.0**-40]),
        ([2.0**-100, 2.0**-100], 0, [2.0**-100, 2.0**-100]),
    ],
)
def test_the_slope_of_a_product_is_the_product_of_the_others(ops, x, y, dx):
    assert_array_equal(ops.prod(np.float32(x)), y)
    assert_array_equal(ops.prod_backward(np.float32(1), np.float32(x)), dx)


@pytest.mark.parametrize(
    ("x", "y", "dx"),
    [
        ([2, 0, 3], [2, 0, 0], [1, 8, 0]),
        ([2, 0, 3, 0], [2, 0, 0, 0], [1, 8, 0, 0]),
        ([2, -INF], [2, -INF], [-INF, 2]),
        ([2, NAN], [2, NAN], [NAN, 2]),
        ([0, 2.0**100, 2.0**100], [0, 0, 0], [INF, 0, 0]),
        ([2.0**-100, 2.0**-100, 2.0**120], [2.0**-100, 0, 2.0**-80], [2.0**20 + 1, 2.0**20, 0]),
    ],
)
def test_a_running_product_at_special_values(ops, x, y, dx):
    for form in np.float32, down_columns:
        assert_array_equal(ops.cumprod(form(x), 0), form(y))
        assert_array_equal(ops.cumprod_backward(np.ones_like(form(x)), form(x), 0), form(dx))


def test_a_product_comes_back_from_far_out_of_range(ops):
    x = np.float32([2.0**100] * 300 + [-3] + [2.0**-100] * 300)
    assert ops.prod(x) == ops.cumprod(x)[-1] == -3
    assert ops.prod_backward(np.float32(1), x)[300] == 1


@pytest.mark.parametrize(
    ("x", "y", "dx"),
    [
        ([-INF, -INF, 0, 0], [-INF, -INF, 0, np.log(2)], [0, 0, 1.5, 0.5]),
        ([0, -INF, INF, 1, INF], [0, 0, INF, INF, INF], [2, 0, 2.5, 0, 0.5]),
        ([0, -40, 1e30], [0, np.exp(-40), 1e30], [2, np.exp(-40), 1]),
        ([-INF, NAN, 1], [-INF, NAN, NAN], [NAN, NAN, NAN]),
    ],
)
def test_a_running_log_sum_at_special_values(ops, x, y, dx):
    for form in np.float32, down_columns:
        assert_allclose(ops.logcumsumexp(form(x), 0), form(y), 1e-6)
        for grad in np.ones_like(form(x)), form(np.not_equal(y, -INF)):
            assert_allclose(ops.logcumsumexp_backward(grad, form(x), 0), form(dx), 1e-6)


@pytest.mark.parametrize("form", [np.float32, down_columns])
def test_a_long_running_log_sum_does_not_drift(form):
    x = form(np.linspace(0, 1, 10**6))
    assert_allclose(nb.logcumsumexp(x, 0), np.log(np.cumsum(np.exp(x, dtype=float), 0)), 1e-6)


@pytest.mark.parametrize("name", ["cumprod", "logcumsumexp"])
def test_scans_join_the_chunks_of_a_line(ops, name):
    x, grad = np.float32(1 + normal(2, 101, 3) / 20), np.float32(normal(2, 101, 3, seed=1))
    assert_allclose(getattr(ops, name)(x, 1), getattr(reference, name)(x, 1), 1e-5)
    wide = getattr(nb, name).backward(np.float64(grad), np.float64(x), 1)
    assert_allclose(getattr(ops, f"{name}_backward")(grad, x, 1), wide, 1e-4, 1e-5)
