"""The contracts that every op keeps, each as a test over all the cases."""

import numpy as np

from numbaops.testing import check_against
from numbaops.testing.comparison import TOLERANCE

from ..devices import leaves

CLEAR_ERRORS = ValueError, TypeError, IndexError, MemoryError, ZeroDivisionError


def check_forward(case, function, arguments, dtype, cancels=False):
    """Assert that `function` gives what the case's reference does.

    The checker's tolerance follows the size of the result. Random arguments may make the whole result
    cancel to nearly nothing, so with `cancels` it may keep the rounding of terms that are about 1.
    """
    rtol = None if case.loosen == 1 else case.loosen * TOLERANCE[np.dtype(dtype).itemsize]
    # The arguments go by position, since an op's names might be the checker's too.
    functions = _by_position(function, arguments), _by_position(case.reference, arguments)
    try:
        check_against(*functions, *arguments.values(), rtol=rtol)
    except AssertionError:
        if not cancels:
            raise
        check_against(*functions, *arguments.values(), rtol=rtol, atol=2 * np.finfo(dtype).eps)


def _by_position(function, names):
    def call(*values):
        return function(**dict(zip(names, values)))

    call.__name__ = function.__name__
    return call


def calls(case, arguments):
    """The forward and, if there is one, the backward, each with its arguments."""
    yield case.forward, arguments
    if case.backward:
        yield case.backward, {"grad": case.gradient_for(arguments), **arguments}


def assert_same_bits(actual, expected):
    actual, expected = leaves(actual), leaves(expected)
    assert len(actual) == len(expected)
    for got, want in zip(actual, expected):
        assert (got is None) == (want is None)
        if want is not None:
            got, want = np.asarray(got), np.asarray(want)
            assert (got.shape, got.dtype.str[1:]) == (want.shape, want.dtype.str[1:])
            np.testing.assert_array_equal(got, want)
