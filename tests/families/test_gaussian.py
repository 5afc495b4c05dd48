import numpy as np
from numpy.testing import assert_allclose, assert_array_equal


def one(value):
    return np.float32([value])


def test_a_huge_error_with_a_huge_variance_does_not_overflow(ops):
    arguments = one(3e20), one(0), one(2 * np.log(1e20))
    assert_allclose(ops.gaussian_nll(*arguments), (np.log(2 * np.pi * 1e40) + 9) / 2, rtol=1e-5)
    assert_allclose(ops.gaussian_nll_backward(1.0, *arguments), [[3e-20], [-3e-20], [-4]], rtol=1e-5)


def test_an_exact_mean_with_a_vanishing_variance_is_finite(ops):
    arguments = one(1), one(1), one(-300)
    assert_allclose(ops.gaussian_nll(*arguments), (np.log(2 * np.pi) - 300) / 2, rtol=1e-6)
    assert_array_equal(ops.gaussian_nll_backward(1.0, *arguments), [[0], [0], [0.5]])


def test_the_divergence_near_the_prior_does_not_cancel(ops):
    log_var = np.float32([0, 1e-6, -1e-3, 0.499, -0.501])
    exact = (np.expm1(np.float64(log_var)) - log_var) / 2
    assert_allclose(ops.gaussian_kl(0 * log_var, log_var, reduction="none"), exact, rtol=2e-6)


def test_an_infinite_variance_diverges_and_nan_comes_out(ops):
    log_var = np.float32([np.inf, -np.inf, np.nan])
    terms = ops.gaussian_kl(np.zeros_like(log_var), log_var, reduction="none")
    assert_array_equal(terms, [np.inf, np.inf, np.nan])
