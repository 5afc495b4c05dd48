"""Combining the elements that share an id or an index."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops import reference
from numbaops._algorithms.reduce import SUM

from ..cases import integers, normal
from ..cases.indexing import REDUCTIONS
from ..contracts import assert_same_bits

WIDTHS = pytest.mark.parametrize("width", [1, 5], ids=["scattered", "gathered"])


def rows(values, width):
    return np.repeat(np.float32(values)[:, None], width, 1)


@pytest.mark.parametrize(
    ("include_self", "dx", "dsource"), [(False, [0, 6], [0, 3, 3]), (True, [2, 6], [0, 2, 2])]
)
def test_only_included_ties_share_the_gradient(ops, include_self, dx, dsource):
    grad, x, source = np.float32([6, 6]), np.float32([3, 3]), np.float32([1, 3, 3])
    gradients = ops.scatter_reduce_backward(grad, x, np.zeros(3, int), source, 0, "max", include_self)
    assert_same_bits(gradients, (np.float32(dx), np.float32(dsource)))


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_an_untouched_element_is_kept_and_an_excluded_one_is_never_read(ops, reduce):
    x = np.float32([-0.0, np.nan, 1e-44, -np.inf, np.nan])
    y = ops.scatter_reduce(x, np.array([4]), np.float32([7]), 0, reduce, False)
    assert_same_bits(y, np.float32([*x[:4], 7]))


def test_reducers_that_differ_in_the_sign_of_a_zero_share_no_kernel():
    assert len({SUM, SUM._replace(), SUM._replace(identity=(-0.0,))}) == 2


@WIDTHS
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_an_empty_segment_gives_zero_and_special_values_carry(ops, reduce, width):
    x, ids = rows([-np.inf, 1, np.nan, 2, np.inf], width), np.array([0, 2, 2, 2, 3])
    assert_same_bits(ops.segment_reduce(x, ids, 4, reduce), rows([-np.inf, 0, np.nan, np.inf], width))


@WIDTHS
def test_a_segments_product_is_right_at_zeros(ops, width):
    x, ids = rows([0, 2, 0, 3, 5, 0], width), np.array([0, 0, 1, 0, 1, 1])
    dx = ops.segment_reduce_backward(rows([1, 1], width), x, ids, 2, "prod")
    assert_array_equal(dx, rows([6, 0, 0, 0, 0, 0], width))


@WIDTHS
def test_a_segments_mean_does_not_overflow(ops, width):
    assert_array_equal(
        ops.segment_reduce(rows([3e38] * 2, width), np.zeros(2, int), 1, "mean"), np.float32(3e38)
    )


@pytest.mark.parametrize("width", [1, 5, 50], ids=["scattered", "streamed", "gathered"])
@pytest.mark.parametrize(("reduce", "expected"), [("sum", 3e4), ("mean", 0.1)])
def test_a_long_segment_does_not_stall(width, reduce, expected):
    x = rows(np.full(300_000, 0.1), width)
    assert_allclose(nb.segment_reduce(x, np.zeros(len(x), int), 1, reduce), expected, 1e-6)


@WIDTHS
def test_segment_softmax_at_infinities(ops, width):
    x, ids = rows([-np.inf, np.inf, -np.inf, 1, np.inf, 1e30, 1e30], width), np.array([0, 1, 0, 1, 1, 2, 2])
    assert_array_equal(ops.segment_softmax(x, ids, 3), rows([0, 0.5, 0, 0, 0.5, 0.5, 0.5], width))
    assert_array_equal(ops.segment_softmax_backward(np.ones_like(x), x, ids, 3), 0)


@WIDTHS
def test_a_small_probability_survives_beside_a_dominant_one(ops, width):
    dx = ops.segment_softmax_backward(rows([1, 0], width), rows([30, 0], width), np.zeros(2, int), 1)
    assert_allclose(dx, rows([np.exp(-30), -np.exp(-30)], width), 1e-5)


@pytest.mark.parametrize("count", [30_000, 131_072], ids=["streamed", "gathered"])
def test_many_rows_in_many_segments(count):
    """Some segments are long and some empty. The gradient is large enough to be stored past the caches."""
    x, grad = np.float32(normal(270_001, 32)), np.float32(normal(count, 32))
    ids = integers(len(x), high=count) // integers(len(x), low=1, high=9, seed=1) ** 4
    assert_allclose(nb.segment_reduce(x, ids, count), reference.segment_reduce(x, ids, count), 1e-6, 1e-4)
    assert_array_equal(nb.segment_reduce_backward(grad, x, ids, count), grad[ids])
