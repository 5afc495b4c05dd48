import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

INF = np.inf
TAIL = np.exp(-20.0)


@pytest.fixture(params=[1, 0], ids=["rows", "columns"])
def line(request, ops):
    """The entropy of one line and its gradient, with the line along the last axis or the first."""

    def run(values):
        axis, logits = request.param, np.moveaxis(np.float32([values] * 3), 1, request.param)
        dlogits = ops.categorical_entropy_backward(np.ones(3, np.float32), logits, axis)
        return ops.categorical_entropy(logits, axis)[0], dlogits.take(0, 1 - axis)

    return run


def test_a_confident_line_keeps_its_tail(line):
    entropy, dlogits = line([0, -20])
    assert_allclose([entropy, *dlogits], [21 * TAIL, -20 * TAIL, 20 * TAIL], rtol=1e-6)


@pytest.mark.parametrize("values", [[1e8, 1e8], [0, -INF, 0], [INF, 1, INF]])
def test_two_equal_choices_hold_one_bit_and_no_gradient(line, values):
    entropy, dlogits = line(values)
    assert_allclose(entropy, np.log(2), rtol=1e-6)
    assert_array_equal(dlogits, 0)


def test_a_fully_masked_line_has_no_entropy_and_no_gradient(line):
    assert_array_equal(np.append(*line([-INF, -INF])), 0)


def test_nan_spreads_over_its_line(line):
    assert np.isnan(np.append(*line([1, np.nan, 2]))).all()


def test_a_coin_keeps_its_tails_and_has_no_kink(ops):
    logits = np.float32([-20, 0, 20, INF, -INF, np.nan])
    assert_allclose(ops.bernoulli_entropy(logits), [21 * TAIL, np.log(2), 21 * TAIL, 0, 0, np.nan], rtol=1e-6)
    slopes = ops.bernoulli_entropy_backward(np.ones_like(logits), logits)
    assert_allclose(slopes, [20 * TAIL, 0, -20 * TAIL, 0, 0, np.nan], rtol=1e-6)
