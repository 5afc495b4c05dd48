import numpy as np
import pytest

from numbaops._compiler.host import LANES
from numbaops._compiler.native import compiled
from numbaops._lang.permutations import permute
from numbaops._lang.spans import span


@compiled
def permuted(x, indices, y) -> None:
    j = span(0, LANES)
    y[j] = permute(x[j], x[j + LANES], indices[j])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_permute_takes_lanes_from_two_vectors_and_wraps_around(dtype):
    x, y = np.arange(2 * LANES, dtype=dtype) ** 2, np.empty(LANES, dtype)
    indices = np.arange(LANES, dtype=np.int32) * 7 - 3
    permuted(x, indices, y)
    np.testing.assert_array_equal(y, x[indices % (2 * LANES)])
