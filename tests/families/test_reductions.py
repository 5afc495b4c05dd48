import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops import reference
from numbaops.testing import assert_close

from ..cases import integers, normal

INF, NAN = np.inf, np.nan


@pytest.fixture(params=["rows", "columns"])
def line(request, ops):
    """An op's result and gradient on one line of values, held along the last axis or the first."""

    def run(name, values, dtype=np.float32, **options):
        x, axis = np.array([values] * 3, dtype), 1
        if request.param == "columns":
            x, axis = x.T, 0
        y = getattr(ops, name)(x, axis, **options)
        if name.startswith("arg"):
            return y[0]
        return y[0], getattr(ops, f"{name}_backward")(np.ones_like(y), x, axis, **options).take(0, 1 - axis)

    return run


def check(actual, y, dx):
    assert_allclose(actual[0], y, rtol=1e-6)
    assert_allclose(actual[1], dx, rtol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "scale"), [(np.float32, 1e20), (np.float32, 1e-30), (np.float64, 1e200), (np.float64, 1e-200)]
)
def test_squares_neither_overflow_nor_vanish(line, dtype, scale):
    check(line("norm", [3 * scale, 4 * scale], dtype), 5 * scale, [0.6, 0.8])
    check(line("std", [scale, -scale] * 20, dtype), scale, [0.025, -0.025] * 20)


@pytest.mark.parametrize("edge", [2.0**43, 2.0**-43])
def test_squares_at_different_scales_all_count(line, edge):
    check(line("norm", [0.9 * edge, 1.2 * edge]), 1.5 * edge, [0.6, 0.8])


@pytest.mark.parametrize("exponent", [-140, -76, -64, -47, -44, 0, 39, 42, 62, 120])
def test_long_lines_are_right_on_both_sides_of_the_shortcuts_limits(line, exponent):
    scale = 2.0**exponent
    assert_allclose(line("norm", [3 * scale, 4 * scale] * 16)[0], 20 * scale, rtol=1e-6)
    assert_allclose(line("std", [3 * scale, 5 * scale] * 16)[0], scale, rtol=1e-6)


def test_a_long_line_that_spreads_by_one_ulp_has_its_variance(line):
    x = np.float32([1e8 + 8] + [1e8] * 999)
    assert_allclose(line("var", x)[0], x.astype(np.float64).var(), rtol=2e-6)


def test_the_ends_of_the_range_keep_their_gradient(line):
    check(line("norm", [3 * 2.0**-149, 4 * 2.0**-149]), 5 * 2.0**-149, [0.6, 0.8])
    check(line("norm", [2.4e38, 3.2e38]), INF, [0.6, 0.8])
    check(line("std", [3e38, -3e38]), 3e38, [0.5, -0.5])


@pytest.mark.parametrize("shape", [(10**6, 2), (2, 10**6)])
def test_a_long_mean_does_not_stall(ops, shape):
    assert_array_equal(ops.mean(np.full(shape, 100, np.float32), int(np.argmax(shape))), [100, 100])


def test_small_terms_do_not_vanish(line):
    assert_allclose(line("sum", [2**24] + [1] * 2**14)[0], 16793600, rtol=2e-6)


@pytest.mark.parametrize("shape", [(2049,), (2049, 16)])
def test_a_running_sum_does_not_stall(ops, shape):
    x = np.full(shape, 1 / 64, np.float32)
    x[0] = 2**24
    assert_allclose(ops.cumsum(x, 0), x.cumsum(0, np.float64), rtol=2e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(9000,), (2500, 16)])
def test_a_running_sum_keeps_small_terms_between_large_ones_that_cancel(ops, shape, dtype):
    x, large = np.zeros(shape, dtype), 2 / np.finfo(dtype).eps
    x[0], x[1000:-1000], x[-500] = large, 2.0**-13, -large
    assert_allclose(ops.cumsum(x, 0)[-1], (shape[0] - 2000) * 2.0**-13, rtol=2e-7)


def test_a_running_sum_carries_infinity(ops):
    x = np.float32([1, INF] + [1] * 40)
    assert_array_equal(ops.cumsum(x), x.cumsum())


def test_variance_does_not_cancel(line):
    check(line("var", [40000, 40001, 40002, 40003]), 1.25, [-0.75, -0.25, 0.25, 0.75])


@pytest.mark.parametrize("first", [1e6, 0.0])
def test_variance_far_from_zero_is_accurate_whatever_comes_first(line, first):
    x = np.float32([first, *(1e6 + normal(9000))]).astype(np.float64)
    y, dx = line("var", x)
    assert_allclose(y, x.var(), rtol=2e-6)
    assert_allclose(dx, 2 * (x - x.mean()) / x.size, rtol=1e-5, atol=2e-6 * x.std() / x.size)


def test_a_norm_of_zero_has_no_gradient(line):
    for ord in 1, 2, INF:
        check(line("norm", [0, 0], ord=ord), 0, [0, 0])
    check(line("std", [0.1] * 300), 0, [0] * 300)


def test_no_degrees_of_freedom_give_what_numpy_does(line):
    assert line("var", [1, 2], ddof=2)[0] == INF
    assert np.isnan(line("std", [1], ddof=1)[0])


def test_logsumexp_at_large_and_infinite_values(line):
    check(line("logsumexp", [1e8, 1e8]), 1e8, [0.5, 0.5])
    check(line("logsumexp", [-INF, -INF]), -INF, [0, 0])
    check(line("logsumexp", [INF, 1]), INF, [1, 0])
    check(line("logsumexp", [-INF] * 39 + [2]), 2, [0] * 39 + [1])
    check(line("logsumexp", [-INF] * 40), -INF, [0] * 40)
    check(line("logsumexp", [2] * 39 + [INF]), INF, [0] * 39 + [1])


@pytest.mark.parametrize("name", ["sum", "max", "min", "logsumexp", "norm", "var"])
@pytest.mark.parametrize("length", [3, 300])
def test_nan_is_never_hidden(line, name, length):
    for place in 0, 1, length - 1:
        assert np.isnan(line(name, [NAN if k == place else 1e30 for k in range(length)])[0])


@pytest.mark.parametrize("length", [7, 9000])
@pytest.mark.parametrize(("rest", "extreme"), [(0, 1), (0, NAN), (-INF, -INF)])
def test_the_first_extreme_wins(line, length, rest, extreme):
    x = np.full(length, rest, np.float32)
    x[[length // 3, length // 3 + 1, length // 2, -1]] = extreme
    first = x.argmax()
    assert line("argmax", x) == line("argmin", -x) == first
    assert_array_equal(line("max", x)[1], np.arange(length) == first)
    assert_array_equal(line("min", -x)[1], np.arange(length) == first)


@pytest.mark.parametrize("axis", [(0, 2, 4), (3, 1), (4, 0), ()])
def test_ties_over_scattered_axes_go_to_the_first(ops, axis):
    x = np.float32(integers(3, 2, 4, 2, 18, high=9))
    assert_array_equal(ops.argmax(x, axis), reference.argmax(x, axis))


def test_weights_that_sum_to_zero(ops):
    x, weights, out = np.ones((2, 2), np.float32), np.float32([1, -1]), np.ones(2, np.float32)
    if ops is nb:
        with pytest.raises(ZeroDivisionError, match="average: weights"):
            nb.average(x, 1, weights, out=out)
        assert_array_equal(out, 1)
    else:
        assert np.isnan(ops.average(x.cumsum(1), 1, weights)).all()


def test_compiled_code_takes_every_form_of_axis():
    def forms(x, axis):
        return (
            nb.sum(x),
            nb.sum(x, axis, True),
            nb.sum(x, ()),
            nb.average(x, axis),
            nb.average(x, None, x * x),
            nb.average_backward(x[0], x, 0, x[:, 0, 0] ** 2)[1],
        )

    x = np.float32(normal(2, 3, 4))
    for got, want in zip(numba.njit(forms)(x, -1), forms(x, -1), strict=True):
        assert_close(np.float32(got), want)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(2**31 + 32,), (2**26 + 1, 32)])
def test_more_than_2_to_the_31_elements(shape):
    x = np.zeros(shape, np.float32)  # pages that are only read take no memory
    x.flat[-1] = 3
    for name in "sum", "max", "norm":
        assert np.ravel(getattr(nb, name)(x, 0))[-1] == 3
    assert np.ravel(nb.argmax(x, 0))[-1] == len(x) - 1
    assert_allclose(np.ravel(nb.var(x, 0))[-1], 9 / len(x), rtol=1e-5)
    assert_allclose(np.ravel(nb.logsumexp(x, 0))[-1], np.log(len(x) + np.expm1(3)), rtol=1e-6)
