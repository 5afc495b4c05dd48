"""Gradients nest."""

import functools

import numpy as np
import pytest

import numbaops as nb
from numbaops._autodiff.derivatives import SECOND, second_rule
from numbaops.testing import assert_close

from ..cases import all_cases, cast, normal, only_if, uniform
from ..devices import leaves
from . import as_function, assert_gradient_is_the_slope, weighted

X, POSITIVE, IMAGE = normal(3, 4), uniform(3, 4, low=0.5, high=2), normal(2, 4, 6, 7)


def assert_second_derivatives_are_slopes(f, *inputs):
    """For each input's gradient alone and for all at once, by the inputs and by the upstream gradient."""
    count = len(inputs)
    for chosen in {(i,) for i in range(count)} | {tuple(range(count))}:

        def gradients(upstream, *inputs, chosen=chosen):
            return weighted(nb.grad(lambda *inputs: nb.sum(f(*inputs) * upstream), chosen)(*inputs))

        assert_gradient_is_the_slope(gradients, normal(*f(*inputs).shape, seed=5), *inputs)


@only_if(lambda case: second_rule(case.record))
def test_second_derivatives_are_the_slopes_of_the_backward(case):
    f, inputs = as_function(case, case.example)
    assert_second_derivatives_are_slopes(lambda *x: functools.reduce(nb.multiply, leaves(f(*x))), *inputs)


OPTIONS = {
    "norm 1": (lambda x: nb.norm(x, 0, ord=1), X),
    "norm inf": (lambda x: nb.norm(x, (0, 1), True, np.inf), X),
    "std": (lambda x: nb.std(x, (0, -1), ddof=1), IMAGE),
    "gelu": (lambda x: nb.gelu(x, "tanh") + nb.gelu(x), X),
    "powers": (lambda x: x**3 + x**1 + x**0 + 2**x, X),
    "scalars": (lambda x: nb.maximum(x, 0.1) / 3 + nb.logaddexp(0.0, x) + nb.where(X > 0, 1.0, x), X),
    "average": (lambda x, w: nb.average(x, (3, 1), w), IMAGE, uniform(7, 4, low=0.5)),
    "broadcast product": (nb.matmul, IMAGE, normal(7)),
    "strided groups": (lambda x, w: nb.conv2d(x, w, None, 2, 1, 1, 2), IMAGE, normal(6, 2, 3, 3)),
    "overlapping windows": (lambda x: nb.max_pool2d(x, (3, 2), (2, 1), 1, True), IMAGE),
    "fixed statistics": (lambda x, w: nb.batch_norm(x, w, None, X[0], POSITIVE[0]), IMAGE, X[1]),
}


@pytest.mark.parametrize("call", OPTIONS.values(), ids=OPTIONS)
def test_options_have_second_derivatives(call):
    assert_second_derivatives_are_slopes(*call)


def test_these_families_have_second_derivatives_throughout():
    families = "elementwise", "reductions", "softmax", "linalg", "conv", "pooling"
    cases = [case for case in all_cases() if case.family in families and case.backward]
    assert [case.name for case in cases if not second_rule(case.record)] == []
    assert set(SECOND) <= {case.name for case in all_cases()}


@only_if(lambda case: case.backward and not second_rule(case.record))
def test_the_other_ops_say_that_they_have_none(case):
    f, (x, *others) = as_function(case, cast(case.example, np.float32))
    with pytest.raises(NotImplementedError, match=f"{case.name}: there is no second derivative"):
        nb.grad(lambda x: weighted(nb.grad(lambda x: weighted(f(x, *others)))(x)))(x)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: nb.norm(x), np.zeros(2)),
        (lambda x: nb.std(x), np.ones(2)),
        (lambda x: nb.sum(x**2 + x**1 + x**0), np.zeros(2)),
        (lambda x: nb.logsumexp(x), np.full(2, -np.inf)),
    ],
)
def test_special_points_stay_finite(f, x):
    assert np.isfinite(leaves(nb.grad(lambda x: weighted(nb.grad(f)(x)))(x))).all()


def test_derivatives_go_on():
    assert_close(nb.grad(nb.grad(nb.grad(nb.grad(nb.sin))))(0.7), np.sin(0.7))


def test_nested_tapes_do_not_confuse_their_variables():
    assert nb.grad(lambda x: x * nb.grad(lambda y: x + y)(x))(3.0) == 1
    assert nb.grad(lambda x: nb.grad(lambda y: x * y * y)(2.0))(3.0) == 4
