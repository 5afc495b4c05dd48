import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ..cases import cast, normal
from ..cases.recurrent import layer


def test_nan_in_padding_is_as_if_the_padding_were_absent(ops):
    clean = cast({**layer(4, 3, 5, 6), "lengths": np.array([4, 0, 2])}, np.float32)
    grad = cast((normal(4, 3, 6), normal(3, 6), normal(3, 6, seed=1)), np.float32)
    padding = (np.arange(4)[:, None] >= clean["lengths"])[..., None]
    non_finite = {**clean, "x": np.where(padding, np.nan, clean["x"])}
    non_finite_grad = np.where(padding, np.nan, grad[0]), *grad[1:]

    results, gradients = ops.lstm(**non_finite), ops.lstm_backward(non_finite_grad, **non_finite)
    for got, want in zip(results + gradients, ops.lstm(**clean) + ops.lstm_backward(grad, **clean)):
        assert np.isfinite(got).all()
        assert_array_equal(got, want)
    assert not (padding * results[0]).any() and not (padding * gradients[0]).any()


def test_none_in_the_gradient_means_zeros(ops):
    arguments = cast(layer(3, 2, 4, 5), np.float32)
    grad = cast((normal(3, 2, 5), normal(2, 5), normal(2, 5, seed=1)), np.float32)
    for kept in range(3):
        sparse = tuple(g if i == kept else None for i, g in enumerate(grad))
        dense = tuple(g * (i == kept) for i, g in enumerate(grad))
        for got, want in zip(ops.lstm_backward(sparse, **arguments), ops.lstm_backward(dense, **arguments)):
            assert_array_equal(got, want)


def test_saturated_gates_give_finite_states_and_gradients(ops):
    gates, c = np.float32([[np.inf, -np.inf, 1e30, 200]]), np.float32([[5]])
    assert_allclose(ops.lstm_cell(gates, c), [[[np.tanh(1)]], [[1]]], rtol=1e-6)
    dgates, dc = ops.lstm_cell_backward((c, c), gates, c)
    assert_allclose(np.append(dgates, dc), 0, atol=1e-6)


@pytest.mark.parametrize("gate", [np.float32(14), np.float32(80), np.float64(40), np.float64(700)])
def test_a_saturated_gate_has_the_slope_of_its_activation(ops, gate):
    """With ``c = 1``, and the input gate wide open, `dc` reaches the forget gate and the candidate whole."""
    gates, ones = np.array([[1000, gate, gate / 2, 0]], gate.dtype), np.ones((1, 1), gate.dtype)
    dgates, _ = ops.lstm_cell_backward((0 * ones, ones), gates, ones)
    slopes = ops.sigmoid_backward(ones, gates[:, 1:2]), ops.tanh_backward(ones, gates[:, 2:3])
    assert_allclose(dgates[:, 1:3], np.hstack(slopes), rtol=8 * np.finfo(gate.dtype).eps)


def test_a_grus_reset_gate_scales_its_second_bias(ops):
    zeros = np.zeros((3, 1), np.float32)
    _, h = ops.gru(np.zeros((1, 1, 1), np.float32), None, zeros, zeros, b_hh=np.float32([0, 0, 1]))
    assert h.item() == pytest.approx(0.2310586, 1e-6)


def test_a_reversed_sequence_starts_at_its_own_end(ops):
    x, weights = np.float32([[[1], [2]], [[3], [np.nan]]]), np.ones((2, 3, 1), np.float32)
    output, h = ops.gru(x, None, *weights, lengths=np.array([2, 1]), reverse=True)
    expected, _ = ops.gru(np.float32([[[3], [2]], [[1], [0]]]), None, *weights, lengths=np.array([2, 1]))
    assert output[..., 0].tolist() == [[expected[1, 0, 0], expected[0, 1, 0]], [expected[0, 0, 0], 0]]
    assert (h == output[0]).all()
    gradients = ops.gru_backward((output, h), x, None, *weights, lengths=np.array([2, 1]), reverse=True)
    assert all(np.isfinite(gradient).all() for gradient in gradients if gradient is not None)
