import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from ..cases import cast, normal
from ..cases.recurrent import layer


def test_nan_in_padding_is_as_if_the_padding_were_absent(ops):
    clean = cast({**layer(4, 3, 5, 6), "lengths": np.array([4, 0, 2])}, np.float32)
    grad = cast((normal(4, 3, 6), normal(3, 6), normal(3, 6, seed=1)), np.float32)
    padding = (np.arange(4)[:, None] >= clean["lengths"])[..., None]
    spoiled = {**clean, "x": np.where(padding, np.nan, clean["x"])}
    spoiled_grad = np.where(padding, np.nan, grad[0]), *grad[1:]

    results, gradients = ops.lstm(**spoiled), ops.lstm_backward(spoiled_grad, **spoiled)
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
