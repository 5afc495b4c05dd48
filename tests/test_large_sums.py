"""A mean is finite where only its sum overflows, and a long sum does not drift."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops import reference

ROI = [[0, 0, 0, 3, 3]]


def image(fill):
    return fill((1, 1, 4, 4))


def doubting(fill):
    """Logits whose loss is the huge value itself."""
    return fill((4, 2)) * np.int8([0, -1])


# Each takes the ops and a maker of arrays that hold one huge value, and gives that value back.
MEANS = {
    "mean": lambda ops, fill: ops.mean(fill(2)),
    "mean of rows": lambda ops, fill: ops.mean(fill((3, 40)), 1),
    "mean of columns": lambda ops, fill: ops.mean(fill((20, 40)), 0),
    "mean in stages": lambda ops, fill: ops.mean(fill((300, 2, 3)), (0, 2)),
    "average": lambda ops, fill: ops.average(fill(3)),
    "weighted average": lambda ops, fill: ops.average(fill((2, 3)), 1, fill(3) * 0 + np.int8([1, 2, 5])),
    "average with huge weights": lambda ops, fill: ops.average(fill((2, 3)), 1, fill(3)),
    "std": lambda ops, fill: ops.std(fill(40) * np.int8([1, -1]).repeat(20)),
    "avg_pool2d": lambda ops, fill: ops.avg_pool2d(image(fill), 3),
    "adaptive_avg_pool2d": lambda ops, fill: ops.adaptive_avg_pool2d(image(fill), 3),
    "global average pooling": lambda ops, fill: ops.adaptive_avg_pool2d(image(fill), 1),
    "resize": lambda ops, fill: ops.resize(image(fill), (3, 7)),
    "roi_align": lambda ops, fill: ops.roi_align(image(fill), np.array(ROI, fill(1).dtype), 2),
    "ps_roi_pool": lambda ops, fill: ops.ps_roi_pool(image(fill), np.array(ROI, fill(1).dtype), 1),
    "embedding_bag": lambda ops, fill: ops.embedding_bag(np.array([[0, 1, 2]]), fill((3, 2)), padding_idx=1),
    "l1_loss": lambda ops, fill: ops.l1_loss(fill(4), fill(4) * 0),
    "mse_loss": lambda ops, fill: ops.mse_loss(np.sqrt(fill(4)), fill(4) * 0),
    "smooth_l1_loss": lambda ops, fill: ops.smooth_l1_loss(fill(4), fill(4) * 0),
    "binary_cross_entropy": lambda ops, fill: ops.binary_cross_entropy_with_logits(fill(4), np.zeros(4, int)),
    "gaussian_nll": lambda ops, fill: 2 * ops.gaussian_nll(fill(4) * 0, fill(4) * 0, fill(4)),
    "cross_entropy": lambda ops, fill: ops.cross_entropy(doubting(fill), np.ones(4, int)),
    "nll_loss": lambda ops, fill: ops.nll_loss(doubting(fill), np.ones(4, int)),
    "linear_cross_entropy": lambda ops, fill: ops.linear_cross_entropy(
        doubting(fill), np.eye(2, dtype=fill(1).dtype), None, np.ones(4, int)
    ),
}


@pytest.fixture(params=[np.float32(3e38), np.float64(1e308)], ids=["float32", "float64"])
def huge(request):
    return request.param


@pytest.mark.parametrize("name", MEANS)
def test_a_mean_is_finite_where_only_its_sum_overflows(ops, name, huge):
    y = MEANS[name](ops, lambda shape: np.full(shape, huge))
    assert y.dtype == huge.dtype
    assert_allclose(y, huge, rtol=8 * np.finfo(huge.dtype).eps)


@pytest.mark.parametrize("name", MEANS)
def test_so_is_its_reference(name):
    huge = 2.0**1023  # NumPy's plain sums of a power of two are exact
    with np.errstate(over="ignore"):  # in branches that are not taken
        assert_allclose(MEANS[name](reference, lambda shape: np.full(shape, huge)), huge, rtol=1e-15)


def test_only_the_means_that_overflowed_are_computed_from_shrunk_terms(ops, huge):
    limits = np.finfo(huge.dtype)
    values = np.array([limits.max, -huge, limits.smallest_subnormal, np.inf, np.nan], huge.dtype)
    x = np.stack([values] * 4)
    assert_array_equal(ops.mean(x, 0), values)
    assert_array_equal(ops.average(x.T, 1, np.ones(4, huge.dtype)), values)
    assert_array_equal(ops.embedding_bag(np.arange(4)[None], x, padding_idx=None)[0], values)


@pytest.mark.parametrize("planes", [1, 32])
def test_rounded_weights_do_not_carry_a_mean_of_the_lowest_number_out_of_range(ops, huge, planes):
    """Rasters mark missing data with that number."""
    limits = np.finfo(huge.dtype)
    for side in range(1, 41 if planes == 1 else 12):
        x = np.full((1, planes, side, side + 1), limits.min)
        x[..., -1] = -np.inf
        y = ops.avg_pool2d(x, side, 1)
        assert_allclose(y[..., 0], limits.min, rtol=8 * limits.eps)
        assert_array_equal(y[..., 1], -np.inf)
        y = ops.average(x[0, 0, :, :-1], 1, np.ones(side, huge.dtype))
        assert_allclose(y, limits.min, rtol=8 * limits.eps)


def test_an_average_that_is_out_of_range_is_infinite(ops, huge):
    assert ops.average(huge * np.int8([[1, 0]]), 1, np.array([2, -1], huge.dtype)) == np.inf


def test_sums_that_overflow_both_ways_have_a_mean(ops, huge):
    x = huge * np.int8([1, 1, -1, -1]).repeat(256)[None]
    assert_allclose(ops.mean(x, 1), 0, atol=huge * np.finfo(huge.dtype).eps)


def test_weights_whose_sum_overflows_still_average(ops, huge):
    x, weights, grad = np.array([[0.25, 0.5]], huge.dtype), np.full(2, huge), np.ones(1, huge.dtype)
    assert_allclose(ops.average(x, 1, weights), 0.375, rtol=1e-6)
    assert_allclose(ops.average_backward(grad, x, 1, weights)[0], 0.5, rtol=1e-6)
    log_probs, target = -np.vstack([x, x]), np.arange(2)
    assert_allclose(ops.nll_loss(log_probs, target, weights), 0.375, rtol=1e-6)
    assert_allclose(ops.nll_loss_backward(grad.reshape(()), log_probs, target, weights), -np.eye(2) / 2, 1e-6)


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm", "r2_score"])
def test_statistics_of_huge_values_are_those_of_ordinary_ones(ops, name, huge):
    x = np.array([[1, 1, 0.5, -1], [1, 0.75, 0.5, -1]], huge.dtype)
    arrays, options = (x, {}) if name == "r2_score" else ([x], {"eps": 0.0})
    expected = getattr(reference, name)(*arrays, **options)
    for library in ops, reference:
        assert_allclose(getattr(library, name)(*(a * huge for a in arrays), **options), expected, rtol=1e-6)


def test_so_are_those_of_a_batch_and_of_a_group(ops, huge):
    x = np.array([1, 1, 0.5, 0.75, 1, 0.5, 1, 1], huge.dtype).reshape(2, 2, 2)
    for data in x, x.reshape(4, 2):
        assert_allclose(ops.batch_norm(data * huge, eps=0.0), reference.batch_norm(data, eps=0.0), rtol=2e-6)
    assert_allclose(ops.group_norm(x * huge, 1, eps=0.0), reference.group_norm(x, 1, eps=0.0), rtol=2e-6)
    mean, var = np.zeros((2, 2), huge.dtype)
    ops.update_running_stats(mean, var, x * huge, momentum=1.0)
    assert_allclose(mean, x.mean((0, 2)) * huge, rtol=1e-6)


def test_the_variance_of_huge_equal_values_is_zero(ops, huge):
    assert ops.var(np.full(40, huge)) == 0


TENTH = np.float32(0.1)


def test_cumsum_does_not_drift_down_a_million_rows(ops):
    x, expected = np.full((10**6, 16), TENTH), np.arange(1, 10**6 + 1) * float(TENTH)
    assert_allclose(ops.cumsum(x, 0)[:, -1], expected, rtol=2e-7)
    assert_allclose(ops.cumsum_backward(x, x, 0)[::-1, -1], expected, rtol=2e-7)


@pytest.mark.parametrize("ops", ["cpu", pytest.param("cuda", marks=pytest.mark.slow)], indirect=True)
def test_cumsum_does_not_drift_along_a_row(ops):
    length = 10**8 if ops is nb else 2 * 10**6  # the emulator's shuffles are slow
    x = np.full(length, TENTH)
    ops.cumsum(x, out=x)
    assert_allclose(x[::-999], np.arange(length, 0, -999) * float(TENTH), rtol=2e-7)


def test_a_compensated_sum_does_not_drift(ops):
    """One lane, or one thread, adds all of these terms."""
    ids = np.zeros((1, 10**7), int)
    assert_allclose(ops.embedding_bag(ids, np.full((1, 1), TENTH), padding_idx=None), TENTH, rtol=4e-7)
