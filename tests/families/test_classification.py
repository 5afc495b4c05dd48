import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops import reference

INF, NAN = np.inf, np.nan


@pytest.fixture(params=["rows", "columns"])
def held(request):
    """Hold an array with one row per position as it is, or with the positions on the last axis."""

    def hold(values):
        x = np.asarray(values)
        x = x.astype(np.float32) if x.dtype.kind == "f" else x
        return x if request.param == "rows" else x.T[None]

    return hold


@pytest.fixture
def check(ops, held):
    """Assert the losses of some positions, and their gradients for an upstream gradient of ones."""

    def run(logits, target, losses, gradients, **options):
        arguments = {"logits": held(logits * 2), "target": held(target * 2), "reduction": "none", **options}
        assert_allclose(ops.cross_entropy(**arguments), held(losses * 2), rtol=1e-6)
        grad = held([1.0] * len(losses) * 2)
        assert_allclose(ops.cross_entropy_backward(grad, **arguments), held(gradients * 2), rtol=1e-6)

    return run


def test_a_masked_class_without_mass_costs_nothing(check):
    check([[0, -INF]], [[1.0, 0.0]], [0], [[0, 0]])
    check([[0, -INF]], [0], [0], [[0, 0]])


def test_a_masked_label_costs_everything(check):
    check([[0, -INF], [-INF, -INF]], [1, 0], [INF, INF], [[1, -1], [0, 0]])


def test_a_large_maximum_does_not_swallow_the_logarithm(check):
    check([[1e8, 1e8], [INF, INF]], [0, 1], [np.log(2)] * 2, [[-0.5, 0.5], [0.5, -0.5]])


@pytest.mark.parametrize("target", [[0], [[1.0, 0.0]]])
def test_a_confident_prediction_keeps_its_tiny_loss(check, target):
    check([[20.0, 0.0]], target, [2.06115362e-9], [[-2.06115362e-9, 2.06115362e-9]])


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
def test_nan_spreads_over_its_position_unless_that_is_ignored(check, smoothing):
    logits, gradients = [[1, NAN], [NAN, INF]], [[NAN, NAN], [0, 0]]
    check(logits, [0, 255], [NAN, 0], gradients, ignore_index=255, label_smoothing=smoothing)


@pytest.mark.parametrize("name", ["cross_entropy", "nll_loss"])
def test_ignoring_everything_gives_zeros(ops, held, name):
    arguments = held([[1, NAN], [2, 3]]), held([-100, -100])
    assert getattr(ops, name)(*arguments) == 0
    assert_array_equal(getattr(ops, f"{name}_backward")(1.0, *arguments), 0)


def test_a_long_mean_does_not_stall():
    assert nb.nll_loss(np.full((10**6, 1), -100, np.float32), np.zeros(10**6, np.int64)) == 100


def test_a_block_of_threads_shares_a_long_row(ops):
    logits, target = np.random.default_rng(0).standard_normal((2, 2100), np.float32), np.array([7, 2099])
    assert_allclose(ops.cross_entropy(logits, target), reference.cross_entropy(logits, target), rtol=1e-6)
    assert ops.accuracy(logits, np.array([logits[0].argmax(), logits[1].argmin()])) == 0.5


@pytest.mark.parametrize(
    ("scores", "label", "rank"),
    [([1.0, 1.0, 1.0], 0, 1), ([1.0, 1.0, 1.0], 2, 3), ([2, NAN, 0], 0, 2), ([NAN, 0, 0], 0, INF)],
)
def test_accuracy_favours_the_first_of_equals_and_never_a_nan(ops, held, scores, label, rank):
    for k in 1, 2, 3:
        arguments = held([scores] * 2), held([label] * 2), k
        assert ops.accuracy(*arguments) == reference.accuracy(*arguments) == (k >= rank)


def test_compiled_code_takes_probabilities_and_saved_values():
    def step(logits, target):
        loss, saved = nb.cross_entropy_forward(logits, target, reduction="none")
        return nb.cross_entropy_backward(loss, logits, target, reduction="none", saved=saved)

    logits, target = np.float32([[1, 2], [4, 3]]), np.float32([[0.5, 0.5], [1, 0]])
    assert_array_equal(numba.njit(step)(logits, target), step(logits, target))


@pytest.mark.parametrize("name", ["cross_entropy", "nll_loss"])
def test_under_jit_a_loss_is_plain_launches_that_still_check_labels(name):
    both = nb.value_and_grad(getattr(nb, name))
    x, labels = nb.normal((32, 2), seed=0), np.arange(32) % 2
    step = nb.jit(both).compile(x, labels)
    calls = [call for call in step.specialization.program.steps if call.label.startswith(name)]
    assert len(calls) == 2 and all(call.launches for call in calls)
    with pytest.raises(IndexError, match=rf"^{name}\w*: target holds 2, which is outside the range \[0, 2\)"):
        step(x, 2 * labels)
    labels[::3] = -100  # which changes the mean's divisor
    for found, expected in zip(step(x, labels), both(x, labels)):
        np.testing.assert_array_equal(found, expected)
