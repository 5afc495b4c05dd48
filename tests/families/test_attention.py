import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops import reference
from numbaops.testing import assert_close

from ..cases import normal
from ..contracts import assert_same_bits

pytestmark = pytest.mark.xdist_group("attention")

NAN = np.nan


def column(*values):
    return np.float32(values).reshape(1, 1, -1, 1)


def single(*shape, seed=0):
    return normal(*shape, seed=seed).astype(np.float32)


def both_ways(ops, *arrays, **options):
    y = ops.scaled_dot_product_attention(*arrays, **options)
    return y, *ops.scaled_dot_product_attention_backward(np.ones_like(y), *arrays, **options)[:3]


@pytest.mark.parametrize(("lengths", "expected"), [(None, [1, 1.5]), (np.array([3]), [1.5, 3])])
def test_fewer_causal_queries_than_keys_are_the_first_or_with_lengths_the_last(ops, lengths, expected):
    arrays = column(0, 0), column(0, 0, 0), column(1, 2, 6)
    y = ops.scaled_dot_product_attention(*arrays, is_causal=True, key_lengths=lengths)
    assert_allclose(y.ravel(), expected, 1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"attn_mask": np.zeros(2, bool)},
        {"attn_mask": np.float32([-np.inf] * 2)},
        {"key_lengths": np.array([0])},
    ],
    ids=["boolean", "added", "lengths"],
)
def test_a_query_without_keys_gives_zeros_and_zero_gradients(ops, options):
    for found in both_ways(ops, column(NAN, 1), column(1, 2), column(3, 4), **options):
        assert_array_equal(found, np.zeros_like(found))


@pytest.mark.parametrize("garbage", [NAN, np.inf])
@pytest.mark.parametrize(
    "options",
    [
        {"attn_mask": np.array([True, False])},
        {"attn_mask": np.float32([0, -np.inf]), "softcap": 2.0},
        {"key_lengths": np.array([1])},
        {"is_causal": True},
    ],
    ids=["boolean", "added", "lengths", "causal"],
)
def test_a_removed_key_has_no_effect_whatever_it_holds(ops, options, garbage):
    found = both_ways(ops, column(1), column(0, garbage), column(1, garbage), **options)
    assert_same_bits([x + 0 for x in found], [column(1), column(0), column(0, 0), column(1, 0)])


def test_garbage_in_masked_keys_changes_no_bit():
    q, k, v = (single(1, 2, 300, 24, seed=seed) for seed in range(3))
    mask = np.arange(300) % 7 != 3
    spoiled = [np.where(mask[:, None], x, np.float32(NAN)) for x in (k, v)]
    assert_same_bits(
        *([x + 0 for x in both_ways(nb, q, *pair, attn_mask=mask)] for pair in (spoiled, (k, v)))
    )


def test_a_nan_that_a_query_sees_reaches_only_that_query(ops):
    y = ops.scaled_dot_product_attention(column(0, 0), column(0, 0), column(1, NAN), is_causal=True)
    assert_array_equal(y, column(1, NAN))


def test_a_run_of_query_heads_shares_a_key_head(ops):
    q, k, v = np.zeros((1, 4, 1, 1), np.float32), np.zeros((1, 2, 1, 1), np.float32), column(10, 20)
    y = ops.scaled_dot_product_attention(q, k, v.swapaxes(1, 2), enable_gqa=True)
    assert_array_equal(y.ravel(), [10, 10, 20, 20])


def test_a_mask_of_the_lowest_float_averages_and_has_the_gradients_of_that(ops):
    mask = np.full(2, np.finfo(np.float32).min)
    y, _, _, dvalue = both_ways(ops, column(0), column(0, 0), column(1, 3), attn_mask=mask)
    assert_array_equal([y.item(), *dvalue.ravel()], [2, 0.5, 0.5])


def test_a_tokenizers_mask_of_integers_is_boolean():
    y = nb.scaled_dot_product_attention(column(0), column(0, 0), column(1, 3), np.array([1, 0]))
    assert_same_bits(y, column(1))


def test_three_axes_may_be_samples_with_their_own_lengths():
    q, k, v = (single(2, 5, 4, seed=seed) for seed in range(3))
    expected = [
        nb.scaled_dot_product_attention(q[n], k[n, :length], v[n, :length]) for n, length in enumerate((2, 4))
    ]
    assert_same_bits(nb.scaled_dot_product_attention(q, k, v, key_lengths=[2, 4]), np.stack(expected))


def test_dropout_is_that_of_the_weights():
    q, k, v = (single(2, 3, 70, 8, seed=seed) for seed in range(3))
    weights = nb.dropout(nb.softmax(q @ k.mT / 8**0.5), 0.4, seed=7, offset=2)
    assert_close(nb.scaled_dot_product_attention(q, k, v, dropout_p=0.4, seed=7, offset=2), weights @ v)


def test_a_cache_in_half_precision_serves_float32_queries():
    q, k, v = single(1, 4, 3, 32), *(single(1, 2, 300, 32, seed=seed).astype(np.float16) for seed in (1, 2))
    expected = nb.scaled_dot_product_attention(q, np.float32(k), np.float32(v), enable_gqa=True)
    assert_same_bits(nb.scaled_dot_product_attention(q, k, v, enable_gqa=True), expected)


def test_16384_tokens_take_memory_of_the_order_of_the_inputs():
    qkv = single(1, 16384, 3, 16)
    q, k, v = (qkv[:, None, :, i] for i in range(3))  # strided
    both_ways(nb, q[:, :, :600], k[:, :, :600], v[:, :, :600], is_causal=True)  # compiles
    nb.release_memory()
    tracemalloc.start()
    try:
        y, *_ = both_ways(nb, q, k, v, is_causal=True)
        assert tracemalloc.get_traced_memory()[1] < 8 * qkv.nbytes  # the scores would take 340 times as much
    finally:
        tracemalloc.stop()
    assert_close(y[:, :, -1:], reference.scaled_dot_product_attention(q[:, :, -1:], k, v))
