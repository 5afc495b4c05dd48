import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb

from ..cases import normal


def test_a_beta_of_zero_ignores_what_out_held(ops):
    for rows, depth in (1, 40), (9, 40), (9, 0):
        out = np.full((rows, 5), np.nan)
        ops.gemm(np.ones((rows, depth)), np.ones((5, depth)).T, out)
        assert_array_equal(out, depth)


def test_gemm_may_overwrite_an_operand():
    a = normal(20, 20)
    expected = a @ a + a
    nb.gemm(a, a, a, beta=1.0)
    assert_allclose(a, expected)


def test_nan_stays_in_its_row_and_column(ops):
    a, b = np.ones((7, 9), np.float32), np.ones((9, 18), np.float32)
    a[6, 8], b[0, 17] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        assert_array_equal(ops.matmul(a, b), a @ b)


def test_a_long_dot_product_does_not_stall():
    x = np.full(2**25, 0.1, np.float32)
    assert_allclose(nb.matmul(x, np.broadcast_to(np.float32(1), x.shape)), x.sum(dtype=np.float64), rtol=1e-5)


def test_transposed_operands_are_not_copied():
    a, b = np.ones((8, 4, 4096, 16), np.float32), np.ones((4, 8, 4096, 16), np.float32).swapaxes(0, 1)
    nb.matmul(a.mT, b)
    nb.release_memory()
    tracemalloc.start()
    nb.matmul(a.mT, b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes // 20


def test_the_separate_gradients_of_linear_are_the_joint_ones(ops):
    arguments = normal(6, 4), normal(6, 5), normal(4, 5), normal(4)
    dx, dweight, _ = ops.linear_backward(*arguments)
    assert_array_equal(ops.linear_backward_input(*arguments), dx)
    assert_array_equal(ops.linear_backward_weight(*arguments), dweight)


def test_distances_are_accurate_far_from_the_origin(ops):
    a, b = np.float32([[1e6, 1e6], [-1e6, 0]]), np.float32([[1e6 + 3, 1e6 + 4], [-1e6, 0]])
    assert_array_equal(ops.squared_distances(a, b).diagonal(), [25, 0])
    da, db = ops.squared_distances_backward(np.eye(2, dtype=np.float32), a, b)
    assert_array_equal(da, [[-6, -8], [0, 0]])
    assert_array_equal(db, -da)


def test_a_transposed_matrix_times_a_vector():
    a, b = np.random.default_rng(0).standard_normal((2, 77, 1501)), np.linspace(0, 1, 77)[:, None]
    np.testing.assert_allclose(nb.matmul(a.mT, b), a.mT @ b, atol=1e-12)


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (3, 3), (2, 5), (5, 2), (4, 4), (5, 5), (20, 3)])
def test_layers_of_few_features(inputs, outputs):
    shapes = (8195, outputs), (8195, inputs), (outputs, inputs), (outputs,)
    grad, x, weight, bias = (np.float32(normal(*shape, seed=k)) for k, shape in enumerate(shapes))
    assert_allclose(nb.linear_backward(grad, x, weight)[1], np.float64(grad).T @ x, atol=1e-3)
    assert_allclose(nb.linear(x.T.copy(), grad.T, bias), np.float64(x).T @ grad + bias, atol=1e-3)
    assert_allclose(nb.linear(x.T, grad.T, bias), np.float64(x).T @ grad + bias, atol=1e-3)
    x[7, 0] = np.inf
    few_at_a_time = np.vstack([nb.linear(rows, weight, bias) for rows in np.array_split(x, 64)])
    assert_array_equal(nb.linear(x, weight, bias), few_at_a_time)


def test_few_features_with_weights_in_half_precision():
    x, weight, bias = np.float32(normal(300, 3)), np.float16(normal(2, 3)), np.float16(normal(2))
    assert_array_equal(nb.linear(x, weight, bias), nb.linear(x, np.float32(weight), np.float32(bias)))
