import numpy as np
import pytest

import numbaops as nb
from numbaops.testing import assert_close

pytestmark = pytest.mark.xdist_group("ctc")


def uniform(steps, classes):
    return np.full((steps, 1, classes), -np.log(classes), np.float32)


def test_the_gradient_is_that_of_the_log_probabilities_themselves(ops):
    arguments = uniform(2, 3), np.array([[1]]), np.array([2]), np.array([1])
    assert ops.ctc_loss(*arguments) == pytest.approx(np.log(3), 1e-6)
    assert_close(ops.ctc_loss_backward(np.float32(1), *arguments), np.float32([[[-1 / 3, -2 / 3, 0]]] * 2))


@pytest.mark.parametrize("target", [[1, 1], [1, 2, 1, 2, 1]], ids=["a repeat needs a blank", "too long"])
def test_a_target_without_an_alignment(ops, target):
    arguments = uniform(2, 3), np.array([target]), np.array([2]), np.array([len(target)])
    assert ops.ctc_loss(*arguments) == np.inf
    assert np.isnan(ops.ctc_loss_backward(np.float32(1), *arguments)).any()
    assert ops.ctc_loss(*arguments, zero_infinity=True) == 0
    assert not ops.ctc_loss_backward(np.float32(1), *arguments, zero_infinity=True).any()


def test_impossible_classes_and_steps_past_the_end_leave_the_gradient_finite(ops):
    log_probs = np.float32([[[-np.inf, 0, -np.inf]], [[0, -np.inf, -np.inf]], [[np.nan] * 3]])
    arguments = log_probs, np.array([[1]]), np.array([2]), np.array([1])
    assert ops.ctc_loss(*arguments) == 0
    assert ops.ctc_loss_backward(np.float32(1), *arguments)[:, 0].tolist() == [
        [0, -1, 0],
        [-1, 0, 0],
        [0] * 3,
    ]


def test_one_sample_needs_no_batch():
    assert nb.ctc_loss(uniform(2, 3)[:, 0], [1], 2, 1, reduction="none") == pytest.approx(np.log(3), 1e-6)


def test_a_long_sequence_keeps_its_accuracy():
    arguments = uniform(3000, 30), np.arange(1, 21)[None], [3000], [20]
    slopes = nb.ctc_loss_backward(np.float32(1), *arguments, reduction="sum")
    np.testing.assert_allclose(slopes.sum(2), -1, 1e-6)
