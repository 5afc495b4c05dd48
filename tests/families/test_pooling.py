import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops import reference

from ..cases import normal

# Narrow rows are pooled one window at a time, and wide ones a vector at a time.
widths = pytest.mark.parametrize("width", [4, 40])


def image(rows):
    return np.float32(rows)[None, None]


@widths
@pytest.mark.parametrize("value", [1.0, -np.inf])
def test_the_first_of_equal_values_inside_the_image_wins(ops, width, value):
    x = image(np.full((4, width), value))
    y = ops.max_pool2d(x, 3, 2, 1)
    assert_array_equal(y, value)
    expected = np.zeros((4, width))
    expected[:2, [0, *range(1, width - 1, 2)]] = 1
    assert_array_equal(ops.max_pool2d_backward(np.ones_like(y), x, 3, 2, 1)[0, 0], expected)


@widths
@pytest.mark.parametrize("place", [(0, 0), (0, 1), (1, 1)])
def test_nan_comes_out_of_its_window_and_takes_the_gradient(ops, width, place):
    x = image(normal(2, width))
    x[0, 0][place] = np.nan
    y = ops.max_pool2d(x, 2)
    assert_array_equal(np.isnan(y).ravel(), np.arange(width // 2) == 0)
    assert_array_equal(ops.max_pool2d_backward(np.ones_like(y), x, 2)[..., :2], np.isnan(x[..., :2]))


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_ceil_mode_drops_a_window_that_would_start_outside(ops, name):
    x = image(normal(6, 7))
    assert_array_equal(getattr(ops, name)(x, 1, 2, ceil_mode=True), x[..., ::2, ::2])


def test_input_that_the_stride_leaves_unused_has_no_gradient(ops):
    dx = ops.avg_pool2d_backward(image([[3, 3]]), image(np.zeros((1, 6))), (1, 3), 2)
    assert_allclose(dx.ravel(), [1, 1, 2, 1, 1, 0], rtol=1e-6)


@pytest.mark.parametrize("stride", [2, 4])
def test_an_infinity_stays_in_its_own_windows(ops, stride):
    x = image(np.zeros((2, 40)))
    x[0, 0, 1, 0] = np.inf  # follows the first row's shortened last window in memory
    y = ops.avg_pool2d(x, (1, 3), (1, stride), (0, 1), ceil_mode=True)
    assert np.flatnonzero(y).tolist() == [y.shape[3]]


@pytest.mark.parametrize(("shape", "size"), [((1000, 1000), 1), ((10**6, 2), (1, 2)), ((2, 10**6), (2, 1))])
def test_a_long_mean_does_not_stall(shape, size):
    """The error is that of one run of 16 plain additions, however many runs there are."""
    assert_allclose(nb.adaptive_avg_pool2d(image(np.full(shape, 100)), size), 100, rtol=16 * 2.0**-24)


def test_a_window_too_large_for_one_byte_finds_its_maximum(ops):
    x = image(normal(20, 40))
    assert_array_equal(ops.max_pool2d_backward(image([[1]]), x, (20, 40)), x == x.max())
    assert_allclose(ops.avg_pool2d(x, (20, 40)), x.mean(dtype=float), rtol=1e-5)


def test_codes_saved_for_other_windows_never_write_outside_the_result():
    x = image(np.arange(64).reshape(8, 8))
    _, saved = nb.max_pool2d_forward(x, 9, 2, 4)
    memory = np.zeros((3, *x.shape), np.float32)
    nb.max_pool2d_backward(image(np.ones((4, 4))), x, 2, saved=saved, out=memory[1])
    assert memory.any((1, 2, 3, 4)).tolist() == [False, True, False]


def test_the_reference_takes_a_stride_that_is_an_array():
    x = np.arange(16.0).reshape(1, 1, 4, 4)
    assert reference.max_pool2d(x, 2, np.array([1, 2])).tolist() == [[[[5, 7], [9, 11], [13, 15]]]]


@pytest.mark.parametrize("kernel", [(1, 1), (2, 2), (3, 3), (2, 3), (3, 2)])
@pytest.mark.parametrize("shape", [(5, 16), (131, 33), (128, 70)])
def test_at_a_stride_of_two_each_pixel_gathers_its_gradient(kernel, shape):
    x = np.float32(np.round(normal(1, 2, *shape)))
    for padding in np.ndindex(kernel[0] // 2 + 1, kernel[1] // 2 + 1):
        for ceil_mode in False, True:
            options = {"stride": 2, "padding": padding, "ceil_mode": ceil_mode}
            places = nb.max_pool2d(x, kernel, return_indices=True, **options)[1]
            grad, expected = np.float32(normal(*places.shape)), np.zeros((2, x[0, 0].size))
            for plane in range(2):
                np.add.at(expected[plane], places[0, plane], grad[0, plane])
            assert_allclose(
                nb.max_pool2d_backward(grad, x, kernel, **options).reshape(2, -1), expected, atol=1e-6
            )
