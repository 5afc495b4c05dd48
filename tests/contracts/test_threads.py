"""The same bits on any number of threads, and functions that travel between processes."""

import pickle

import numpy as np
import pytest

import numbaops as nb

from ..cases import cast
from . import assert_same_bits, calls


@pytest.mark.quick
def test_any_number_of_threads_gives_the_same_bits(case):
    default = nb.get_num_threads()
    try:
        for large in case.large():
            for function, arguments in calls(case, cast(large, np.float32)):
                results = []
                for threads in 1, 2, 3, 7:
                    nb.set_num_threads(threads)
                    results.append(function(**arguments))
                    assert_same_bits(results[-1], results[0])
    finally:
        nb.set_num_threads(default)


@pytest.mark.quick
def test_functions_pickle_by_name(case):
    for function in filter(None, (case.op, case.backward)):
        assert pickle.loads(pickle.dumps(function)) is function
