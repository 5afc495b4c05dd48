"""The CPU's paths for maps that are narrow, too large for the caches, or of large views."""

import itertools

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numbaops as nb
from numbaops._lang.streaming import STREAMING_BYTES

from .cases import integers


def summed_to(x, shape):
    return x.sum(tuple(axis for axis, length in enumerate(shape) if length == 1), keepdims=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shape",
    [
        (3, 64, 2),
        (2, 257, 3),
        (2, 5003, 7),
        (3, 128, 15),
        (2, 97, 19),
        (2, 70, 48),
        (2001, 3, 4),
        (2, 65, 5, 2),
    ],
)
def test_every_way_to_repeat_an_operand_counts_each_element_once(shape, dtype):
    smaller = list(itertools.product(*((1, length) for length in shape)))
    for shapes in itertools.product(smaller, repeat=2):
        a, b = (integers(*own, high=9, seed=seed).astype(dtype) for seed, own in enumerate(shapes))
        assert_array_equal(nb.multiply(a, b), a * b)
        grad = integers(*(a * b).shape, high=9, seed=2).astype(dtype)
        da, db = nb.multiply_backward(grad, a, b)
        assert_array_equal(da, summed_to(grad * b, a.shape))
        assert_array_equal(db, summed_to(grad * a, b.shape))


@pytest.mark.parametrize("where", [nb.where, numba.njit(lambda condition, a, b: nb.where(condition, a, b))])
def test_a_mask_repeats_as_numbers_do(where):
    a, b = (np.float32(integers(301, 3, high=99, seed=seed)) for seed in range(2))
    for shape in (301, 1), (1, 3):
        condition = integers(*shape, high=2) == 1
        assert_array_equal(where(condition, a, b), np.where(condition, a, b))


@pytest.mark.parametrize("width", [1024, 1021])
def test_results_that_bypass_the_caches_are_whole(width):
    x = nb.uniform((STREAMING_BYTES // 4000 + 1, width), seed=0)
    for other in x, x[0], x[:, :1].copy():
        assert_array_equal(nb.multiply(x, other), x * other)


@pytest.mark.parametrize(
    "view", [np.transpose, lambda x: x[:, 3:-5], lambda x: x[::-2], lambda x: x.reshape(-1, 5, 101).mT]
)
def test_a_large_view_is_copied_whole(view):
    x = view(nb.uniform((333, 505), seed=0))
    assert_array_equal(nb.negative(x), -x)
