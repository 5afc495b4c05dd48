"""The gradients that a backward leaves out, and the tape and the bridges supply."""

import numpy as np
import pytest

import numbaops as nb
from numbaops.testing import assert_close

from ..cases import normal, uniform
from . import assert_gradient_is_the_slope, weighted

X, T = normal(3, 4), uniform(3, 4, low=0.1, high=0.9)
HARD = np.eye(3, 4)
IDS = np.array([0, 2, 1, 2])

CALLS = {
    "cross_entropy": (nb.cross_entropy, X, HARD),
    "smoothed": (lambda x, t: nb.cross_entropy(x, t, T[0], reduction="none", label_smoothing=0.1), X, T),
    "logistic": (nb.binary_cross_entropy_with_logits, X, HARD),
    "weighted": (lambda x, t: nb.binary_cross_entropy_with_logits(x, t, T, T[0], reduction="sum"), X, T),
    "focal": (nb.sigmoid_focal_loss, X, T),
    "low": (nb.clip, X, -T[0]),
    "crossed": (nb.clip, X[0], T - 0.5, T[::-1] - 0.4),
    "bag": (lambda table, w: nb.embedding_bag(IDS, table, np.array([0, 1, 1]), "sum", 1, w), X, T[0]),
    "rows": (lambda table, w: nb.embedding_bag(IDS.reshape(2, 2), table, None, "sum", None, w), X, T[:2, :2]),
}
calls = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def scalar(f):
    return lambda *inputs: weighted(f(*inputs))


@calls
def test_each_is_the_slope_also_under_jit(call):
    f, *inputs = call
    assert_gradient_is_the_slope(scalar(f), *inputs)
    gradient = nb.grad(scalar(f), range(len(inputs)))
    assert_close(nb.jit(gradient)(*inputs), gradient(*inputs))
    assert_close(nb.grad(scalar(f), 1)(*inputs), gradient(*inputs)[1])


@calls
def test_pytorch_gets_the_same(call, torch):
    f, *inputs = call
    tensors = [torch.tensor(x, requires_grad=True) for x in inputs]
    f(*tensors).sum().backward()
    expected = nb.grad(lambda *x: nb.sum(f(*x)), range(len(inputs)))(*inputs)
    assert_close(tuple(x.grad.numpy() for x in tensors), expected)


def test_a_bound_that_is_one_traced_number_has_a_gradient():
    assert nb.grad(lambda high: nb.sum(nb.clip([1.0, 2.0, 3.0], None, high)))(1.5) == 2


def test_a_masked_class_has_no_gradient_for_its_zero_probability():
    logits, target = np.array([0.0, 0.0, -np.inf]), np.array([1.0, 0.0, 0.0])
    assert_close(nb.grad(nb.cross_entropy, 1)(logits, target), np.log([2.0, 2.0, 1.0]))


def test_the_backwards_keep_their_form():
    assert nb.cross_entropy_backward(1.0, X, T).shape == nb.clip_backward(X, X, -T, T).shape == X.shape
