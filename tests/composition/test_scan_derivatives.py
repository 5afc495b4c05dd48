"""Higher derivatives of products, scans, sorting and segments: at special points, and under `jit`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import numbaops as nb

from ..cases import normal
from ..cases.indexing import REDUCTIONS
from .test_second_derivatives import assert_second_derivatives_are_slopes

ZEROS = np.array([[0, 2, 0], [3, 0, 0], [-1, 1.5, 0], [0.5, 0, 4], [2, -3, 5]])
IDS = np.array([2, 0, 2, 2, 0])
INDICES = np.array([[0, 1], [0, 1], [3, 1], [0, 0]])
X, SOURCE = normal(4, 3), normal(5, 3)


def scatter(reduce, include_self):
    return lambda x, source: nb.scatter_reduce(x, INDICES, source, 0, reduce, include_self)


CALLS = {
    "prod": (lambda x: nb.prod(x, 0, True), ZEROS),
    "cumprod": (lambda x: nb.cumprod(x, 0), ZEROS),
    "logcumsumexp": (lambda x: nb.logcumsumexp(x, 0), SOURCE),
    "sort": (lambda x: nb.sort(x, 0), SOURCE),
    "segment_softmax": (lambda x: nb.segment_softmax(x, IDS.tolist(), 3), SOURCE),
    "segment prod": (lambda x: nb.segment_reduce(x, IDS, 3, "prod"), ZEROS),
    "segment min": (lambda x: nb.segment_reduce(x, IDS, 3, "min"), SOURCE),
    "scatter prod": (scatter("prod", True), ZEROS[1:], ZEROS),
    "scatter prod alone": (scatter("prod", False), ZEROS[1:], ZEROS),
    **{f"scatter {reduce}": (scatter(reduce, False), X, SOURCE) for reduce in REDUCTIONS if reduce != "prod"},
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_second_derivatives_are_slopes(call):
    assert_second_derivatives_are_slopes(*call)


def along_ones(f):
    return lambda x: nb.sum(nb.grad(f)(x))


@pytest.mark.parametrize(
    "product",
    [
        lambda x, ids: nb.prod(x),
        lambda x, ids: nb.cumprod(x)[-1],
        lambda x, ids: nb.segment_reduce(x, ids, 1, "prod")[0],
        lambda x, ids: nb.scatter_reduce(np.ones(1), ids, x, 0, "prod")[0],
    ],
)
def test_the_third_derivative_of_a_product_of_three_zeros(product):
    def third(x, ids):
        return along_ones(along_ones(along_ones(lambda x: product(x, ids))))(x)

    assert third(np.zeros(3), np.zeros(3, int)) == 6


@pytest.mark.parametrize(
    "f",
    [
        lambda x, ids: nb.prod(x) + nb.cumprod(x) + nb.logcumsumexp(x) + nb.sort(x),
        lambda x, ids: nb.segment_reduce(x, ids, 5, "prod") + nb.segment_softmax(x, ids, 5),
        lambda x, ids: nb.scatter_reduce(x, ids, x, 0, "prod") + nb.scatter_reduce(x, ids, x, 0, "max"),
    ],
)
def test_second_derivatives_replay_on_other_values(f):
    def second(x, ids):
        return nb.grad(along_ones(lambda x: nb.squared_norm(f(x, ids))))(x)

    jitted = nb.jit(second)
    for x, ids in (SOURCE[:, 0].copy(), IDS), (ZEROS[:, 0].copy(), np.array([1, 1, 4, 0, 1])):
        assert_allclose(jitted(x, ids), second(x, ids), 1e-12, 1e-12)


def test_masked_terms_of_a_running_log_sum_have_no_curvature():
    slope = nb.grad(lambda x: nb.sum(nb.logcumsumexp(x)[2:]))
    assert_allclose(nb.grad(lambda x: slope(x)[2])(np.array([-np.inf, -np.inf, 0, 0])), [0, 0, 0.25, -0.25])
