import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numbaops as nb
from numbaops._algorithms.sorting import argsort
from numbaops._runtime.device_array import DeviceArray


@pytest.fixture
def sort(ops):
    def run(keys, descending):
        order = np.empty(keys.shape, np.int64)
        if ops is not nb:
            keys, order = (DeviceArray.wrap(nb.to_device(x)) for x in (keys, order))
        argsort(keys, order, descending)
        return order if ops is nb else nb.to_numpy(order)

    return run


def hard_values(dtype):
    if dtype is np.int64:
        return np.array([-(2**63), 2**63 - 1, -1, 0, 1, 2**40, 77])
    return np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-44, -1e-44, 1.5, -1.5], dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("shape", [(0,), (1,), (2, 37), (600,), (1100,)])
def test_the_order_is_numpys_stable_one(sort, dtype, shape):
    rng = np.random.default_rng(0)
    ordinary = rng.uniform(-300, 300, shape).astype(dtype)
    mixed = np.where(rng.random(shape) < 0.5, ordinary, rng.choice(hard_values(dtype), shape))
    for keys, descending in (ordinary, False), (mixed, False), (mixed, True):
        ranks = np.unique(keys, return_inverse=True)[1].reshape(shape)
        assert_array_equal(sort(keys, descending), np.argsort(-ranks if descending else ranks, kind="stable"))
