import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops import reference


@pytest.mark.parametrize("k", [1, 3, 16, 17, 70])
def test_topk_takes_nan_first_and_breaks_ties_by_position(ops, k):
    values = np.float32([np.inf, -np.inf, 0.0, -0.0, 1, 2, np.nan])
    x = np.random.default_rng(k).choice(values, (4, 75), p=[0.02, 0.3, 0.2, 0.2, 0.15, 0.1, 0.03])
    x[0], x[1] = -np.inf, np.nan
    for got, want in zip(ops.topk(x, k), reference.topk(x, k)):
        assert_array_equal(got, want)


def test_a_tie_in_topk_sends_the_gradient_to_the_first(ops):
    assert_array_equal(ops.topk_backward((np.float32([5]), None), np.float32([1, 2, 2]), 1), [0, 5, 0])


def test_changing_topks_indices_cannot_make_its_backward_write_outside():
    (_, indices), pullback = nb.vjp(nb.topk, np.float32([1, 2, 3]), 2)
    indices[0] = 2**40
    assert_array_equal(pullback((np.float32([1, 1]), None)), [0, 1, 0])


def test_repeated_picks_add_up_without_stalling():
    grad = np.float32([2**24] + [1] * 2**14)
    dx = nb.take_along_axis_backward(grad, grad[:2], np.full(grad.size, -1), 0)
    assert_allclose(dx, [0, 16793600], rtol=2e-6)


def test_take_along_axis_broadcasts_in_five_dimensions(ops):
    x = np.arange(24, dtype=np.float32).reshape(2, 1, 3, 2, 2)
    indices = np.array([2, -3, 1, 1]).reshape(1, 2, 2, 1, 1)
    assert_array_equal(ops.take_along_axis(x, indices, 2), np.take_along_axis(x, indices, 2))


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int64, np.bool_])
def test_one_hot_has_the_dtype_that_is_asked_for(ops, dtype):
    assert_array_equal(
        ops.one_hot(np.array([1, 0]), 2, dtype), np.array([[0, 1], [1, 0]], dtype), strict=True
    )
