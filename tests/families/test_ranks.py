"""Convolution and pooling of signals and volumes, and without a batch."""

import tracemalloc

import numpy as np
import pytest

import numbaops as nb
from numbaops.testing import assert_close

from ..cases import normal

pytestmark = pytest.mark.xdist_group("conv")


def test_a_volume_takes_memory_of_the_order_of_its_input_and_output():
    x, weight = np.ones((1, 4, 128, 128, 128), np.float32), np.ones((4, 4, 5, 1, 1), np.float32)
    nb.conv3d_backward(nb.conv3d(x[:, :, :5], weight), x[:, :, :5], weight)
    nb.release_memory()
    tracemalloc.start()
    nb.conv3d_backward(nb.conv3d(x, weight), x, weight)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 1.9 * x.nbytes < peak < 3 * x.nbytes


def test_the_first_maximum_of_a_volume_takes_the_gradient(ops):
    x = np.float32([[[[0, 0], [0, 1]], [[1, 1], [1, 1]]]])
    assert (
        ops.max_pool3d_backward(np.ones((1, 1, 1, 1), np.float32), x, 2).ravel().tolist()
        == [0, 0, 0, 1] + [0] * 4
    )


def test_none_keeps_a_side(ops):
    x = np.float32(normal(2, 3, 4))
    assert_close(ops.adaptive_avg_pool2d(x, (None, 1)), x.mean(2, keepdims=True))
    assert_close(ops.adaptive_max_pool2d(x, (1, None)), x.max(1, keepdims=True))


def test_an_image_needs_no_batch_under_vmap_or_when_frozen():
    x, weight, gains = (np.float32(normal(*shape)) for shape in [(2, 4, 6, 6), (4, 4, 3, 3), (4, 1)])

    def f(image):
        return nb.adaptive_avg_pool2d(nb.max_pool2d(nb.conv2d(image, weight) * gains, 2), 1)

    assert_close(nb.vmap(f)(x), f(x))
    assert_close(nb.jit(f, freeze=True)(x[1]), f(x)[1])
