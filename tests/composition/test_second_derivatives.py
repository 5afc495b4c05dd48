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
    "norm 3": (lambda x: nb.norm(x, 0, ord=3) + nb.norm(x, 0, ord=0.5), X),
    "unit length": (lambda x: nb.normalize(x, 0, ord=1.5), X),
    "several axes": (lambda x, w: nb.layer_norm(x, None, w) * nb.rms_norm(x, w), IMAGE, normal(6, 7)),
    "array bounds": (lambda x, low, high: nb.clip(x, low, high) * x * low, X, -POSITIVE[0], POSITIVE / 2),
    "indices": (lambda x: nb.max_pool2d(x, 2, 1, 1, False, 2, True)[0] ** 2, IMAGE),
    "flat indices": (lambda x: nb.take_along_axis(x, [0, -1, 0], None) ** 2, X),
    "weighted bags": (lambda x, w: nb.embedding_bag([0, 2, 1, 2], x, [0, 1, 1], "sum", 1, w), X, X[0]),
    "largest in a bag": (lambda x: nb.embedding_bag([[0, 2], [1, 1]], x, mode="max") ** 2, X),
    "learned labels": (lambda x, t: nb.cross_entropy(x, t, POSITIVE[0], -100, "none", 0.1), X, POSITIVE),
    "learned probabilities": (nb.binary_cross_entropy_with_logits, X, POSITIVE / 2),
    "bicubic": (lambda x, g: nb.grid_sample(x, g, False, "bicubic", "reflection"), IMAGE, normal(2, 1, 3, 2)),
    "border": (lambda x, g: nb.grid_sample(x, g, True, "bilinear", "border"), IMAGE, normal(2, 1, 3, 2)),
    "std": (lambda x: nb.std(x, (0, -1), ddof=1), IMAGE),
    "gelu": (lambda x: nb.gelu(x, "tanh") + nb.gelu(x), X),
    "powers": (lambda x: x**3 + x**1 + x**0 + 2**x, X),
    "scalars": (lambda x: nb.maximum(x, 0.1) / 3 + nb.logaddexp(0.0, x) + nb.where(X > 0, 1.0, x), X),
    "average": (lambda x, w: nb.average(x, (3, 1), w), IMAGE, uniform(7, 4, low=0.5)),
    "broadcast product": (nb.matmul, IMAGE, normal(7)),
    "strided groups": (lambda x, w: nb.conv2d(x, w, None, 2, 1, 1, 2), IMAGE, normal(6, 2, 3, 3)),
    "overlapping windows": (lambda x: nb.max_pool2d(x, (3, 2), (2, 1), 1, True), IMAGE),
    "smoothed labels": (lambda x: nb.cross_entropy(x, [1, -100, 3], POSITIVE[0], label_smoothing=0.2), X),
    "soft labels": (lambda x: nb.cross_entropy(x, POSITIVE, POSITIVE[0], -100, "none", 0.1), X),
    "packed projection": (lambda x: nb.linear_cross_entropy(x, nb.pack(np.float32(X)), None, [0, 2, 1]), X),
    "missing targets": (lambda x: nb.mse_loss(x, np.where(X > 0, np.nan, POSITIVE), ignore_nan=True), X),
    "ignored targets": (lambda x: nb.binary_cross_entropy_with_logits(x, 1.0 * (X > 0), ignore_index=1), X),
    "a cache": (
        lambda q, k: nb.scaled_dot_product_attention(
            q, k, k, None, 0.2, True, None, True, key_lengths=[5, 6], window=3, softcap=2.0, seed=1
        ),
        IMAGE[:, :, :2],
        normal(2, 2, 6, 7),
    ),
    "fixed statistics": (lambda x, w: nb.batch_norm(x, w, None, X[0], POSITIVE[0]), IMAGE, X[1]),
}


@pytest.mark.parametrize("call", OPTIONS.values(), ids=OPTIONS)
def test_options_have_second_derivatives(call):
    assert_second_derivatives_are_slopes(*call)


@pytest.mark.parametrize("call", OPTIONS.values(), ids=OPTIONS)
def test_jit_gives_the_same_second_derivatives(call):
    f, x, *others = call
    second = nb.grad(lambda x: weighted(nb.grad(lambda x: weighted(f(x, *others) ** 2))(x)))
    assert_close(nb.jit(second)(x), second(x))


def test_only_the_detection_ops_lack_a_second_derivative():
    without = {case.name for case in all_cases() if case.backward and not second_rule(case.record)}
    assert without == set(
        "box_decode box_encode box_iou clip_boxes generalized_box_iou_loss ps_roi_align \
        ps_roi_pool roi_align roi_pool".split()
    )
    assert {key.partition("@")[0] for key in SECOND} <= {case.name for case in all_cases()}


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


def test_the_padding_row_has_no_tangent():
    assert nb.jvp(lambda table: nb.embedding([0, 2], table, -1), [X], [X])[1].tolist() == [[*X[0]], [0] * 4]


def test_derivatives_go_on():
    assert_close(nb.grad(nb.grad(nb.grad(nb.grad(nb.sin))))(0.7), np.sin(0.7))


def test_nested_tapes_do_not_confuse_their_variables():
    assert nb.grad(lambda x: x * nb.grad(lambda y: x + y)(x))(3.0) == 1
    assert nb.grad(lambda x: nb.grad(lambda y: x * y * y)(2.0))(3.0) == 4
