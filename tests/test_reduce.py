"""The sums that fronts share."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numbaops as nb
from numbaops._algorithms.reduce import sum_axis
from numbaops._runtime.device_array import DeviceArray

from .cases import integers

SHAPES = [(3, 5, 19), (70, 3, 1), (3, 40, 1), (2, 20001, 1), (1, 600, 3), (2, 70001, 2), (9, 300, 1100)]
SHAPES += [(3, 257, 3), (2, 4099, 31), (2, 1, 3), (1, 1, 1), (2, 0, 3), (2, 0, 1), (0, 4, 3), (2, 4, 0)]


@numba.njit
def compiled_sum_axis(x, y):
    sum_axis(x, y)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("function", [sum_axis, compiled_sum_axis])
def test_sum_axis_counts_each_element_once(function, shape):
    x, y = np.float32(integers(*shape, high=50)), np.full(shape[::2], np.nan, np.float32)
    function(x, y)
    assert_array_equal(y, x.sum(1, np.float64))


@pytest.mark.parametrize("shape", SHAPES)
def test_sum_axis_on_the_gpu_counts_each_element_once(gpu, shape):
    x = np.float32(integers(*shape, high=50))
    y = DeviceArray.wrap(nb.to_device(np.full(shape[::2], np.nan, np.float32)))
    sum_axis(DeviceArray.wrap(nb.to_device(x)), y)
    assert_array_equal(nb.to_numpy(y), x.sum(1, np.float64))
