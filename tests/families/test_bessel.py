"""The Bessel functions, and the divergence that is made of them, against mpmath."""

import functools

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb

KAPPAS = np.array([1e-30, 1e-8, 1e-3, 0.3, 2, 9, 24, 60, 300, 3000, 2e4, 1e7, 1e10])


@functools.cache
def exact(dim):
    """The value and the slope of the scaled logarithm, the ratio and the divergence, at `KAPPAS`."""
    rows = []
    with mpmath.workdps(90):
        v = mpmath.mpf(dim) / 2 - 1
        for x in map(mpmath.mpf, KAPPAS):
            low, high = (mpmath.besseli(order, x, maxterms=10**6) for order in (v, v + 1))
            ratio, log_series = high / low, mpmath.log(mpmath.gamma(v + 1) * (2 / x) ** v * low)
            slope = 1 - ratio**2 - (2 * v + 1) * ratio / x
            rows.append(
                [mpmath.log(low) - x, ratio + v / x - 1, ratio, slope, x * ratio - log_series, x * slope]
            )
    return np.array(rows, float).T


@pytest.mark.parametrize("dim", [2, 3, 4, 17, 49, 50, 51, 128, 1024, 4096])
def test_values_and_slopes_are_within_1e_12_of_mpmath(ops, dim):
    log_ive, log_ive_slope, ratio, ratio_slope, kl, kl_slope = exact(dim)
    order, ones = dim / 2 - 1, np.ones_like(KAPPAS)
    assert_allclose(ops.log_bessel_ive(order, KAPPAS), log_ive, rtol=1e-12, atol=1e-13)
    assert_allclose(ops.log_bessel_ive_backward(ones, order, KAPPAS), log_ive_slope, rtol=1e-12)
    assert_allclose(ops.bessel_ratio(order, KAPPAS), ratio, rtol=1e-12)
    assert_allclose(ops.bessel_ratio_backward(ones, order, KAPPAS), ratio_slope, rtol=1e-12)
    assert_allclose(ops.vmf_kl(KAPPAS, dim), kl, rtol=1e-12, atol=1e-17)
    assert_allclose(ops.vmf_kl_backward(ones, KAPPAS, dim), kl_slope, rtol=1e-12)


@pytest.mark.parametrize(
    ("dim", "kappa", "expected"),
    [
        (1024, 10, (-1867.3505479459571, 0.0097646956694267087, 0.048821155167814298)),
        (128, 1.5, (-220.6244984953507, 0.011717165855330625, 0.0087872803899741707)),
        (3, 1e10, (-12.431863998174901, 0.9999999999, 22.718998110500402)),
    ],
)
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-12), (np.float32, 1e-7)])
def test_values_where_scipy_underflows_or_fails(ops, dim, kappa, expected, dtype, rtol):
    order, x = dim / 2 - 1, np.array(kappa, dtype)
    assert_allclose(
        [ops.log_bessel_ive(order, x), ops.bessel_ratio(order, x), ops.vmf_kl(x, dim)], expected, rtol=rtol
    )


def test_the_ends_of_the_range_give_the_limits(ops):
    x, ones = np.array([0, np.inf, np.nan]), np.ones(3)
    assert_array_equal(ops.log_bessel_ive(0, x), [0, -np.inf, np.nan])
    assert_array_equal(ops.log_bessel_ive(2, x), [-np.inf, -np.inf, np.nan])
    assert_allclose(ops.log_bessel_ive_backward(ones, 0, x), [-1, 0, np.nan], rtol=1e-14, atol=1e-290)
    assert_allclose(ops.bessel_ratio(1, x), [0, 1, np.nan], rtol=1e-15)
    assert_allclose(ops.bessel_ratio_backward(ones, 1, x), [0.25, 0, np.nan], rtol=1e-15)
    assert_array_equal(ops.vmf_kl(x, 4), [0, np.inf, np.nan])


def test_subnormal_and_huge_arguments_stay_finite(ops):
    expected = [2 * np.log(1e-310) - np.log(8), -np.log(2 * np.pi * 1e200) / 2]
    assert_allclose(ops.log_bessel_ive(2, np.array([1e-310, 1e200])), expected, rtol=1e-14)


def test_nothing_jumps_where_the_recurrence_gains_a_step():
    for order in 1.0, 23.0, 24.0:
        below = np.nextafter(order, 0)
        assert_allclose(nb.log_bessel_ive(below, KAPPAS), nb.log_bessel_ive(order, KAPPAS), rtol=1e-13)
        assert_allclose(nb.bessel_ratio(below, KAPPAS), nb.bessel_ratio(order, KAPPAS), rtol=1e-13)


@pytest.mark.parametrize("dim", [2, 64, 4096])
def test_the_divergence_rises_smoothly_through_its_change_of_form(dim):
    kappa = np.geomspace(1e-6, 1e10, 200_001)
    middle = (kappa[1:] + kappa[:-1]) / 2
    slope = nb.vmf_kl_backward(np.ones_like(middle), middle, dim)
    rise = np.diff(nb.vmf_kl(kappa, dim))
    assert_allclose(rise, slope * np.diff(kappa), rtol=1e-6, atol=1e-17)
