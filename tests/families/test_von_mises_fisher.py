import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import numbaops as nb
from numbaops._ops.von_mises_fisher.angle import quantile

from ..cases import normal
from ..cases.von_mises_fisher import unit

COUNT = 20_000
SIGNIFICANCE = 1e-3  # the seeds are fixed, so a test passes always or never
SPHERES = [(2, 0.0), (2, 3.0), (3, 0.5), (3, 200.0), (8, 10.0), (64, 40.0), (64, 1e6)]


@pytest.mark.parametrize(("dim", "kappa"), SPHERES[1:])
def test_samples_follow_the_distribution_of_scipys(dim, kappa):
    loc = unit(normal(dim))
    ours = nb.vmf_sample(loc, np.full(COUNT, kappa), seed=1)
    theirs = stats.vonmises_fisher(loc, kappa).rvs(COUNT, random_state=0)
    assert_allclose(np.linalg.norm(ours, axis=1), 1, rtol=1e-14)
    for direction in loc, np.eye(dim)[0], unit(normal(dim, seed=1)):
        assert stats.ks_2samp(ours @ direction, theirs @ direction).pvalue > SIGNIFICANCE


def test_no_concentration_gives_the_uniform_sphere():
    samples = nb.vmf_sample(unit(normal(3)), np.zeros(COUNT), seed=2)
    for height in samples.T:  # Archimedes: each coordinate is uniform
        assert stats.kstest(height, stats.uniform(-1, 2).cdf).pvalue > SIGNIFICANCE


@pytest.mark.parametrize(("dim", "kappa"), SPHERES)
def test_the_mean_gradient_is_the_gradient_of_the_mean(dim, kappa):
    """The mean of a sample is ``R(κ) loc``."""
    loc, order = unit(normal(dim)), dim / 2 - 1
    grad = loc + 0.3 * unit(normal(dim, seed=1))
    dloc, dkappa = nb.vmf_sample_backward(
        np.tile(grad, (COUNT, 1)), np.tile(loc, (COUNT, 1)), np.full(COUNT, kappa), 3
    )
    expected = nb.bessel_ratio(order, kappa) * grad, nb.bessel_ratio_backward(grad @ loc, order, kappa)
    for estimates, exact in zip((dloc, dkappa), expected):
        assert np.all(np.abs(estimates.mean(0) - exact) < 4.5 * stats.sem(estimates))


def test_the_gradient_of_an_estimated_divergence_is_unbiased():
    """The log density is not linear in κ, so this sees how the samples move as well as their mean."""
    loc, kappa = np.tile(unit(normal(5)), (COUNT, 1)), np.full(COUNT, 4.0)
    samples = nb.vmf_sample(loc, kappa, 4)
    dsamples, _, direct = nb.vmf_log_prob_backward(np.ones(COUNT), samples, loc, kappa)
    estimates = direct + nb.vmf_sample_backward(dsamples, loc, kappa, 4)[1]
    assert abs(estimates.mean() - nb.vmf_kl_backward(1.0, 4.0, 5)) < 4.5 * stats.sem(estimates) < 0.02


@pytest.mark.parametrize("dim", [2, 3, 4, 7, 64, 4096])
def test_the_angle_is_exact_out_to_the_rarest_random_numbers(dim):
    for kappa in 0, 0.1, 3, 6, 8, 10, 12, 15, 20, 26, 100, 3000, 1e10:
        for share in 2.0**-33, 1e-5, 0.3, 0.7, 1 - 1e-5, 1 - 1e-8, 1 - 2.0**-33:
            cos, sin, _ = quantile(share, float(kappa), dim)
            angle, width = np.arctan2(sin, cos), 1 / np.sqrt(kappa + dim)

            def density(t, angle=angle, kappa=kappa):
                drop = 2 * kappa * np.sin((t + angle) / 2) * np.sin((t - angle) / 2)
                return np.exp((dim - 2) * np.log(np.sin(t) / np.sin(angle)) - drop)

            below = integrate.fixed_quad(density, max(0, angle - 25 * width), angle, n=200)[0]
            above = integrate.fixed_quad(density, angle, min(np.pi, angle + 25 * width), n=200)[0]
            assert abs(below * (1 - share) - above * share) < 1e-10 * width, (kappa, share)


def test_directions_on_or_across_the_first_axis_give_unit_samples_and_bounded_gradients(ops):
    loc, kappa = np.float32([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [1, 1e-7, 0]]), np.float32([5] * 4)
    assert_allclose(np.linalg.norm(ops.vmf_sample(loc, kappa, 0), axis=1), 1, rtol=1e-6)
    assert np.abs(ops.vmf_sample_backward(np.ones_like(loc), loc, kappa, 0)[0]).max() < 10


def test_an_infinite_concentration_gives_the_direction_and_nan_stays_in_its_row(ops):
    loc = np.float32([[0.6, 0.8]] * 2)
    assert_array_equal(ops.vmf_sample(loc, np.float32([np.inf, np.nan]), 0), [loc[0], [np.nan] * 2])


@pytest.mark.parametrize(("dim", "kappa"), SPHERES[1:])
def test_the_density_and_entropy_are_scipys(dim, kappa):
    law = stats.vonmises_fisher(unit(normal(dim)), kappa)
    x = law.rvs(5, random_state=0)
    assert_allclose(nb.vmf_log_prob(x, law.mu, kappa), law.logpdf(x), rtol=1e-9)
    assert_allclose(nb.vmf_entropy(kappa, dim), law.entropy(), rtol=1e-9)
