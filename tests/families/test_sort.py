import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numbaops as nb

from .test_indexing import hard_lines


def assert_sorts_as_numpy(ops, x, axis=-1):
    order = np.argsort(x, axis, kind="stable")
    assert_array_equal(ops.argsort(x, axis), order)
    assert ops.sort(x, axis).tobytes() == np.take_along_axis(x, order, axis).tobytes()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zeros_and_nans_keep_their_order_and_their_bits(ops, dtype):
    x = np.random.default_rng(0).choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1, -1], (3, 40))
    for axis in 0, 1:
        assert_sorts_as_numpy(ops, x.astype(dtype), axis)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_way_to_fill_the_tiles(dtype):
    for length in *range(1, 70), *range(127, 1300, 32), 2048, 2049, 5000, 33_000:
        assert_sorts_as_numpy(nb, hard_lines(length).astype(dtype))


@pytest.mark.parametrize("length", [9, 300, 3000])
def test_keys_that_differ_in_their_last_bits_alone(length):
    rng = np.random.default_rng(0)
    close = rng.integers(0, 9, length) + rng.choice([-(2**62), 2**61, 2**62], length)
    for x in close, close.view(np.float64), close % 8, np.append(close, [2**63 - 1, -(2**63)]):
        assert_array_equal(nb.argsort(x), np.argsort(x, kind="stable"))


def test_tied_elements_get_their_gradients_in_order(ops):
    x, grad = np.float32([2, np.nan, 0.0, 2, -0.0]), np.float32([1, 2, 3, 4, 5])
    assert_array_equal(ops.sort_backward(grad, x), [3, 5, 1, 4, 2])
