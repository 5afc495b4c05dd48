import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from numbaops import reference

from ..cases import normal

INF = np.inf


@pytest.fixture(params=["rows", "columns", "long"])
def line(request, ops):
    """Run an op on one line of values: along the last axis or the first, or far apart among masked ones."""

    def run(name, *arrays):
        if request.param == "long":
            long = np.zeros((len(arrays), 15000), np.float32)
            long[-1], at = -INF, np.linspace(0, 14999, len(arrays[0]), dtype=int)
            long[:, at] = arrays
            return getattr(ops, name)(*long)[at]
        arrays = [np.float32([values] * 17) for values in arrays]
        if request.param == "rows":
            return getattr(ops, name)(*arrays, axis=1)[0]
        return getattr(ops, name)(*(x.T for x in arrays), axis=0)[:, 0]

    return run


def test_a_large_maximum_does_not_swallow_the_logarithm(line):
    assert_allclose(line("log_softmax", [1e8, 1e8]), -np.log(2), rtol=1e-6)


def test_a_fully_masked_line_has_no_probability_and_no_gradient(line):
    masked = [-INF, -INF]
    assert_array_equal(line("softmax", masked), [0, 0])
    assert_array_equal(line("log_softmax", masked), masked)
    assert_array_equal(line("softmax_backward", [1, 2], masked), [0, 0])
    assert_array_equal(line("log_softmax_backward", [1, 2], masked), [0, 0])


def test_infinite_scores_share_all_the_probability(line):
    assert_array_equal(line("softmax", [INF, 1, INF, -INF]), [0.5, 0, 0.5, 0])


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_nan_spreads_over_its_line(line, name):
    assert np.isnan(line(name, [1, np.nan, 2])).all()
    assert np.isnan(line(f"{name}_backward", [1, 1, 1], [1, np.nan, 2])).all()


def test_a_small_term_survives_beside_a_dominant_one(line):
    small = 4.1399376e-8
    assert_allclose(line("log_softmax", [17, 0])[0], -small, rtol=1e-6)
    assert_allclose(line("softmax_backward", [1, 0], [17, 0]), [small, -small], rtol=1e-6)
    assert_allclose(line("log_softmax_backward", [1, 1e-8], [17, 0]), [small - 1e-8, 1e-8 - small], rtol=2e-6)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize(
    ("shape", "dtype", "rtol"),
    [((2, 12301, 3), "f4", 1e-5), ((1, 20011), "f8", 1e-13), ((2, 12301), "f2", 1e-3)],
)
def test_a_few_long_lines(ops, name, shape, dtype, rtol):
    x, grad = (normal(*shape, seed=seed).astype(dtype) for seed in (0, 1))
    p, g = reference.softmax(np.float64(x), 1), np.float64(grad)
    if name == "softmax":
        wanted = p, p * (g - np.sum(g * p, 1, keepdims=True))
    else:
        wanted = np.log(p), g - p * np.sum(g, 1, keepdims=True)
    results = getattr(ops, name)(x, 1), getattr(ops, f"{name}_backward")(grad, x, 1)
    for found, expected in zip(results, wanted):
        assert found.dtype == dtype
        assert_allclose(
            found, expected, rtol, rtol * np.abs(expected).mean() + np.finfo(dtype).smallest_subnormal
        )
