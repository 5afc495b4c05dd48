import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ..cases import normal, uniform

# With few channels each lane takes a point, and with many a channel.
channels = pytest.mark.parametrize("channels", [2, 17])


def sampled(ops, channels, coordinate, which):
    """The result and gradients, where the first of some points has this coordinate; and those without it."""
    x, grid = np.float32(normal(1, channels, 3, 4)), np.float32(uniform(1, 1, 6, 2, low=-1))
    grid[0, 0, 0, which] = coordinate
    grad = np.ones((1, channels, 1, 6), np.float32)
    dx, dgrid = ops.grid_sample_backward(grad, x, grid)
    assert_array_equal(dx, ops.grid_sample_backward(grad[..., 1:], x, grid[:, :, 1:])[0])
    y = ops.grid_sample(x, grid)
    assert_array_equal(y[..., 1:], ops.grid_sample(x, grid[:, :, 1:]))
    return y[..., 0], dgrid[0, 0, 0]


@channels
@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize("coordinate", [3.0, 2.0**31, -1e30, np.inf, -np.inf])
def test_a_distant_point_reads_zero_and_has_no_gradient(ops, channels, coordinate, which):
    y, dpoint = sampled(ops, channels, coordinate, which)
    assert_array_equal(y, 0)
    assert_array_equal(dpoint, 0)


@channels
@pytest.mark.parametrize("which", [0, 1])
def test_a_nan_coordinate_gives_nan_and_leaves_the_rest_alone(ops, channels, which):
    y, dpoint = sampled(ops, channels, np.nan, which)
    assert np.isnan(y).all()
    assert np.isnan(dpoint).any()


@channels
def test_points_in_one_cell_all_add_to_its_pixels(ops, channels):
    x, grid = np.zeros((1, channels, 2, 2), np.float32), np.zeros((1, 5, 8, 2), np.float32)
    assert_array_equal(ops.grid_sample_backward(np.ones((1, channels, 5, 8), np.float32), x, grid)[0], 10)


@pytest.mark.parametrize("align_corners", [False, True])
def test_the_identity_transform_samples_the_image_itself(ops, align_corners):
    x = np.float32(normal(1, 2, 5, 19))
    grid = ops.affine_grid(np.eye(2, 3, dtype=np.float32)[None], (5, 19), align_corners)
    assert_allclose(ops.grid_sample(x, grid, align_corners), x, atol=1e-5)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_resizing_to_the_same_size_copies_even_beside_infinities(ops, mode):
    x = np.float32(normal(1, 1, 3, 20))
    x[0, 0, 1, 3:5] = np.inf, np.nan
    assert_array_equal(ops.resize(x, (3, 20), mode), x)
