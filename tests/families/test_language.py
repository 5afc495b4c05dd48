import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops.testing import assert_close

from ..cases import cast, normal
from ..cases.language import projection, stream

INF = np.inf


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_an_ignored_row_has_no_effect_even_if_it_holds_nan(ops, reduction):
    clean = cast(projection(4, 3, 5, target=np.array([1, -100, 4, 0]), reduction=reduction), np.float32)
    non_finite = {**clean, "x": np.where(clean["target"][:, None] < 0, np.nan, clean["x"])}
    grad = np.float32([1, np.nan, 2, 3]) if reduction == "none" else 1.0
    results = [
        (ops.linear_cross_entropy(**arguments), *ops.linear_cross_entropy_backward(grad, **arguments))
        for arguments in (non_finite, clean)
    ]
    for got, want in zip(*results):
        assert np.isfinite(got).all()
        assert_array_equal(got, want)


def test_with_everything_ignored_the_loss_and_gradients_are_zero(ops):
    arguments = cast(projection(4, 3, 5, target=np.full(4, 255), ignore_index=255), np.float32)
    assert ops.linear_cross_entropy(**arguments) == 0
    assert not any(gradient.any() for gradient in ops.linear_cross_entropy_backward(1.0, **arguments))


def test_a_large_logit_keeps_the_logarithm_and_a_masked_class_gets_no_gradient(ops):
    arguments = np.float32([[1]]), np.float32([[1e8], [1e8], [0]]), np.float32([0, 0, -INF]), np.array([0])
    assert_allclose(ops.linear_cross_entropy(*arguments), np.log(2), rtol=1e-6)
    assert_array_equal(ops.linear_cross_entropy_backward(1.0, *arguments)[2], [-0.5, 0.5, 0])


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_saved_gradients_of_several_blocks_equal_recomputed_ones(reduction):
    arguments = cast(projection(260, 3, 4100, bias=None, reduction=reduction), np.float32)
    loss, pullback = nb.vjp(nb.linear_cross_entropy, **arguments)
    grad = np.float32(normal(*loss.shape))
    assert_close(pullback(grad), nb.linear_cross_entropy_backward(grad, **arguments))


def test_linear_cross_entropy_needs_a_quarter_of_the_unfused_memory():
    """The unfused form holds at least the logits and their gradient."""
    rows, features, classes = 1400, 400, 33278
    arguments = np.zeros((rows, features), np.float32), np.zeros((classes, features), np.float32)
    arguments += np.zeros(classes, np.float32), np.zeros(rows, np.int64)
    out = tuple(map(np.empty_like, arguments[:3]))
    nb.vjp(nb.linear_cross_entropy, **cast(projection(2, 2, 2), np.float32))[1](1.0)  # compiles
    nb.release_memory()
    tracemalloc.start()
    try:
        loss, pullback = nb.vjp(nb.linear_cross_entropy, *arguments)
        pullback(1.0, out=out)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert loss == pytest.approx(np.log(classes))
    assert peak <= 2 * rows * classes * 4 / 4


def test_a_mixture_keeps_logarithms_that_probabilities_would_lose(ops):
    logits, prior = np.float32([[[0, -1000], [0, -2000]]]), np.float32([[1e8, 1e8]])
    assert_allclose(ops.mixture_log_softmax(logits, prior), [[0, -1000 - np.log(2)]], rtol=1e-6, atol=1e-7)


def test_masked_classes_and_components_have_no_probability_and_no_gradient(ops):
    logits, prior = np.float32([[[0, 0, -INF], [3, 1, 2]]]), np.float32([[0, -INF]])
    assert_allclose(ops.mixture_log_softmax(logits, prior), [[-np.log(2), -np.log(2), -INF]], rtol=1e-6)
    dlogits, dprior = ops.mixture_log_softmax_backward(np.float32([[1, 0, 1]]), logits, prior)
    assert_allclose(dlogits, [[[0.5, -0.5, 0], [0, 0, 0]]], atol=1e-6)
    assert_allclose(dprior, 0, atol=1e-6)


def test_a_stream_cut_in_two_gives_the_losses_of_the_whole(ops):
    whole = cast(stream(12, 5, 3), np.float32)
    later = {name: array[7:] for name, array in whole.items()}
    past = {"past_hidden": whole["hidden"][:7], "past_target": whole["target"][:7]}
    assert_close(ops.neural_cache_nll(**later, **past, window=4), ops.neural_cache_nll(**whole, window=4)[7:])


def test_the_cache_alone_keeps_a_faint_vote_and_cannot_give_an_unseen_word(ops):
    logits, hidden = np.zeros((3, 2), np.float32), np.float32([[0], [30], [30]])
    loss = ops.neural_cache_nll(logits, hidden, np.array([0, 1, 0]), theta=1.0, mix=1.0)
    assert_allclose(loss, [np.log(2), INF, 900], rtol=1e-6)
