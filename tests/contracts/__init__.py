"""The contracts that every op keeps, each as a test over all the cases."""

import inspect

import numpy as np
import pytest

from numbaops.testing import check_against
from numbaops.testing.checkers import judge_backward
from numbaops.testing.comparison import TOLERANCE, root_mean_square

from ..cases import cast, is_float
from ..devices import leaves, mapped

CLEAR_ERRORS = ValueError, TypeError, IndexError, MemoryError, ZeroDivisionError
FLOAT32_IS_QUICK = [pytest.param(np.float32, marks=pytest.mark.quick), np.float64]
"""Both dtypes, for a test of which ``make test`` runs half."""


def check_forward(case, function, arguments, dtype, cancels=False):
    """Assert that `function` gives what the case's reference does.

    The checker's tolerance follows the size of the result. Random arguments may make a whole result
    cancel to nearly nothing, so with `cancels` it may keep the rounding error of its terms.
    """
    rtol = None if case.loosen == 1 else case.loosen * TOLERANCE[np.dtype(dtype).itemsize]
    try:
        _check(function, case.reference, arguments, rtol=rtol)
    except AssertionError:
        if not cancels:
            raise
        with np.errstate(all="ignore"):
            expected, terms = _results_and_terms(case.reference, cast(arguments, np.float64))
        assert len(leaves(function(**arguments))) == len(expected)
        for i, (want, size) in enumerate(zip(expected, terms)):
            # The limit keeps a jump of the reference, which looks like a vast term, from excusing a fault.
            rounding = np.finfo(dtype).eps * min(4 * size, 2.0)
            usual = (rtol or TOLERANCE[np.dtype(dtype).itemsize]) * root_mean_square(want) if size else 0.0
            atol = rounding if rounding > usual else None
            _check(_item(function, i), _item(case.reference, i), arguments, rtol=rtol, atol=atol)


def _results_and_terms(reference, arguments, step=1e-6, tries=8):
    """The results, and the size of the terms of each: how far it moves per relative change of the data."""
    rng = np.random.default_rng(0)

    def results(arguments):
        return [np.asarray(np.nan if y is None else y, float) for y in leaves(reference(**arguments))]

    def nudged(x):
        return np.asarray(x * (1 + step * rng.uniform(-1, 1, x.shape))) if is_float(x) else x

    expected = results(arguments)
    terms = [0.0] * len(expected)
    for _ in range(tries):
        for i, (moved, y) in enumerate(zip(results(mapped(nudged, arguments)), expected)):
            if moved.shape == y.shape:
                slopes = np.abs(moved - y) / step
                terms[i] = max(terms[i], np.max(slopes, initial=0.0, where=np.isfinite(slopes)))
    return expected, terms


def _item(function, index):
    def call(**arguments):
        return leaves(function(**arguments))[index]

    call.__name__ = f"{function.__name__}[{index}]"
    return call


def _check(function, reference, arguments, **tolerances):
    """The arguments go by position, since an op's names might be the checker's too."""
    functions = _by_position(function, arguments), _by_position(reference, arguments)
    check_against(*functions, *arguments.values(), **tolerances)


def _by_position(function, names):
    def call(*values):
        return function(**dict(zip(names, values)))

    call.__name__ = function.__name__
    return call


def check_gradients(case, arguments):
    """Hold the backward against differences of the reference. Returns what `assert_mostly_judged` takes."""
    return judge_backward(case.reference, case.backward, arguments, case.record.gradients)


def assert_mostly_judged(coverages):
    """Differences excuse an element at a jump. Assert that they judged most of each input, over all calls."""
    assert any(coverages), "no gradient was checked"
    for name in {name for coverage in coverages for name in coverage}:
        judged, examined = np.sum([coverage[name] for coverage in coverages if name in coverage], axis=0)
        assert 2 * judged >= examined, f"only {judged} of {examined} elements of {name} could be judged"


def calls(case, arguments):
    """The forward and, if there is one, the backward, each with its arguments."""
    yield case.forward, arguments
    if case.backward:
        yield case.backward, {"grad": case.gradient_for(arguments), **arguments}


def assert_same_bits(actual, expected):
    """Any NaN equals any other, and byte order does not count. The sign of a zero does."""
    actual, expected = leaves(actual), leaves(expected)
    assert len(actual) == len(expected)
    for got, want in zip(actual, expected):
        assert (got is None) == (want is None)
        if want is not None:
            got, want = np.asarray(got), np.asarray(want)
            assert (got.shape, got.dtype.str[1:]) == (want.shape, want.dtype.str[1:])
            np.testing.assert_array_equal(got, want)
            if is_float(want):
                zeros = want == 0
                np.testing.assert_array_equal(
                    np.signbit(got[zeros]), np.signbit(want[zeros]), "signs of zeros"
                )


def assert_same_parameters(case):
    """The reference takes the op's parameters, and the backward takes them after the gradient."""

    def listed(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind is not p.KEYWORD_ONLY]

    assert listed(case.specification) == listed(case.op)
    if case.backward:
        assert listed(case.backward) == [("grad", inspect.Parameter.empty), *listed(case.op)]
