import numba
import numpy as np
import pytest

import numbaops as nb
from numbaops._algorithms.indices import check_indices
from numbaops._compiler.errors import Rejected
from numbaops._runtime.device_array import DeviceArray


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    if request.param == "cpu":
        return np.asarray
    request.getfixturevalue("gpu")
    return lambda x: DeviceArray.wrap(nb.to_device(x))


def test_the_first_bad_index_is_named(place):
    indices = np.ones((3, 20), np.int64)
    check_indices("ids", place(indices), 1, 2)
    indices[0, 3], indices[1, 19], indices[2, 0] = 255, -4, 2
    for ignore, first in (None, 255), (255, -4):
        with pytest.raises(Rejected) as caught:
            check_indices("ids", place(indices), 1, 2, ignore)
        assert caught.value.error is IndexError
        assert caught.value.message == f"ids holds {first}, which is outside the range [1, 2)"


def test_compiled_code_names_the_bad_index():
    with pytest.raises(IndexError, match=r"^embedding: ids holds 7"):
        numba.njit(lambda ids, weight: nb.embedding(ids, weight))(np.array([[1, 7]]), np.ones((5, 2)))
