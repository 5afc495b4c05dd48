import numpy as np
import pytest
from numpy.testing import assert_allclose

from numbaops import reference

f32 = np.float32


@pytest.mark.parametrize("length", [1e30, 1e-30])
def test_the_length_of_a_proxy_does_not_matter(ops, length):
    assert_allclose(ops.proxy_nca_loss(f32([[1, 0]]), f32(np.eye(2) * length), np.array([0])), -2, rtol=1e-6)


def test_a_point_far_from_the_proxies_loses_no_precision(ops):
    assert_allclose(ops.proxy_nca_loss(f32([[1, 0, 1e20]]), f32(np.eye(2, 3)), np.array([0])), -2, rtol=1e-6)


def test_a_zero_proxy_stays_at_the_origin_with_a_finite_gradient(ops):
    arguments = f32([[1, 2]]), f32([[0, 0], [3, 4]]), np.array([0])
    assert_allclose(ops.proxy_nca_loss(*arguments), reference.proxy_nca_loss(*arguments), rtol=1e-6)
    assert all(np.isfinite(gradient).all() for gradient in ops.proxy_nca_loss_backward(1.0, *arguments))


def test_well_separated_pairs_keep_their_tiny_loss(ops):
    points = f32(3 * np.eye(2))
    assert_allclose(ops.angular_loss(points, points), np.exp(-36), rtol=1e-5)
