import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb

INF, NAN = np.inf, np.nan
f32 = np.float32


@pytest.mark.parametrize(
    ("logit", "target", "loss", "slope"),
    [
        (-20, 0, 2.06115362e-9, 2.06115362e-9),
        (20, 1, 2.06115362e-9, -2.06115362e-9),
        (INF, 1, 0, 0),
        (-INF, 0, 0, 0),
        (INF, 0, INF, 1),
        (0, 0, np.log(2), 0.5),
        (NAN, 1, NAN, NAN),
    ],
)
def test_the_logistic_loss_at_its_tails_and_kink(ops, logit, target, loss, slope):
    arguments = f32([logit]), f32([target])
    assert_allclose(ops.binary_cross_entropy_with_logits(*arguments), loss, rtol=1e-6)
    assert_allclose(ops.binary_cross_entropy_with_logits_backward(1.0, *arguments), [slope], rtol=1e-6)


@pytest.mark.parametrize(
    ("target", "loss", "slopes"), [([-1, 0], np.log(2), [0, 0.5]), ([-1, -1], 0, [0, 0])]
)
def test_an_ignored_target_leaves_the_loss_and_its_divisor(ops, target, loss, slopes):
    arguments = {"logits": f32([NAN, 0]), "target": np.array(target), "ignore_index": -1}
    actual = ops.binary_cross_entropy_with_logits(**arguments)
    assert actual.dtype == f32
    assert_allclose(actual, loss, rtol=1e-6)
    assert_array_equal(ops.binary_cross_entropy_with_logits_backward(1.0, **arguments), slopes)


@pytest.mark.parametrize(("name", "loss", "slope"), [("mse_loss", 4.5, 3), ("l1_loss", 1.5, 0.5)])
def test_a_nan_difference_comes_out_unless_it_is_ignored(ops, name, loss, slope):
    forward, backward = getattr(ops, name), getattr(ops, f"{name}_backward")
    pair = f32([1, 5]), f32([NAN, 2])
    assert np.isnan(forward(*pair))
    assert_array_equal(backward(1.0, *pair), [[NAN, slope], [NAN, -slope]])
    assert forward(*pair, ignore_nan=True) == loss
    assert_array_equal(backward(1.0, *pair, ignore_nan=True), [[0, slope], [0, -slope]])


def test_a_weight_of_zero_masks_its_term(ops):
    arguments = {"pred": f32([INF, NAN, 2]), "target": f32([0, 0, 0]), "weight": f32([0, 0, 2])}
    assert_allclose(ops.smooth_l1_loss(**arguments), 1, rtol=1e-6)
    assert_allclose(ops.smooth_l1_loss_backward(3.0, **arguments)[0], [0, 0, 2], rtol=1e-6)


def test_a_mean_survives_a_square_that_overflows(ops):
    assert_allclose(ops.mse_loss(f32([2e19, 0, 0, 0]), np.zeros(4, f32)), 1e38, rtol=1e-6)


def test_a_long_mean_does_not_stall():
    assert_allclose(nb.l1_loss(np.full(10**6, 100, f32), 0.0), 100, rtol=2e-6)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1e30), (0, 1e-30), (1e7, 1)])
def test_r2_does_not_depend_on_magnitude(ops, offset, unit):
    pred, target = f32(offset + unit * np.array([[0, 1, 2, 5], [0, 1, 2, 3]]))
    assert_allclose(ops.r2_score(pred, target), 0.2, rtol=1e-5)


def test_r2_of_constant_and_incomplete_columns(ops):
    pred = f32([[0, 1, NAN, 1], [1, 2, 0, 1], [2, 4, 0, 1], [3, NAN, 0, 1]] * 25)
    target = f32([[0.1, 1, 5, NAN], [0.1, 2, 5, NAN], [0.1, 3, 5, NAN], [0.1, 9, 5, NAN]] * 25)
    assert_array_equal(ops.r2_score(pred, target, "raw_values"), [0, NAN, NAN, NAN])
    assert_allclose(ops.r2_score(pred, target, "raw_values", ignore_nan=True), [0, 0.5, 0, 0], rtol=1e-6)


def test_a_target_of_zero_masks_its_divergence(ops):
    assert ops.kl_div(np.float32([0, -np.inf]), np.float32([1, 0])) == 0
    assert ops.kl_div(np.float32([0, -np.inf]), np.float32([0, -np.inf]), log_target=True) == 0


@pytest.mark.parametrize("gamma", [0.0, 0.5, 2.0])
def test_a_certain_and_right_prediction_has_no_focal_loss_or_slope(ops, gamma):
    arguments = np.float32([np.inf, -np.inf, 200]), np.float32([1, 0, 1]), 0.25, gamma
    assert not ops.sigmoid_focal_loss(*arguments).any()
    assert not ops.sigmoid_focal_loss_backward(np.ones(3, np.float32), *arguments).any()
