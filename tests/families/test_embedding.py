import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb

from ..cases import integers, normal


@pytest.mark.parametrize("padding_idx", [1, -2])
def test_the_padding_row_is_read_but_gets_no_gradient(ops, padding_idx):
    ids, table, grad = (
        np.array([1, 0, 1, 0]),
        np.float32([[1], [2], [3]]),
        np.float32([[np.nan], [2], [4], [8]]),
    )
    assert_array_equal(ops.embedding(ids, table, padding_idx), [[2], [1], [2], [1]])
    assert_array_equal(ops.embedding_backward(grad, ids, table, padding_idx), [[10], [0], [0]])


def test_a_bag_leaves_padding_out_of_its_mean(ops):
    table = np.float32([[np.nan], [2], [4]])
    assert_array_equal(ops.embedding_bag(np.array([[1, 0, 2], [0, 0, 0]]), table, padding_idx=0), [[3], [0]])


@pytest.mark.parametrize("count", [0, 1, 70])
@pytest.mark.parametrize("padding_idx", [None, 0, 4, 29])
def test_the_sparse_gradient_holds_the_used_rows_of_the_dense_one(ops, count, padding_idx):
    ids, table, grad = integers(count, high=30), np.zeros((30, 19), np.float32), np.float32(normal(count, 19))
    rows, values = ops.embedding_backward_sparse(grad, ids, table, padding_idx)
    assert rows.tolist() == sorted(set(ids.tolist()) - {padding_idx})
    assert_array_equal(values, ops.embedding_backward(grad, ids, table, padding_idx)[rows])


def test_the_sparse_gradient_rejects_an_id_out_of_range(ops):
    with pytest.raises(IndexError, match="embedding_backward_sparse: ids holds 3"):
        ops.embedding_backward_sparse(np.ones((1, 2)), np.array([3]), np.ones((3, 2)))


def test_many_small_gradients_of_one_row_do_not_vanish():
    grad = np.float32([2**24] + [1] * 2**14)[:, None]
    ids = np.zeros(len(grad), np.int64)
    assert_allclose(nb.embedding_backward(grad, ids, grad[:1]), 16793600, rtol=2e-6)
    assert_allclose(nb.embedding_bag(np.arange(len(grad))[None], grad, mode="sum"), 16793600, rtol=2e-6)
