import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb

pytestmark = pytest.mark.xdist_group("positions")


def test_a_far_position_has_an_accurate_angle(ops):
    x = np.zeros((1, 1, 1, 32), np.float32)
    x[..., 1] = 1  # the pair with the frequency 10000 ** (-1 / 16)
    for frequencies in None, 10000 ** (-np.arange(16) / 16):
        y = ops.rotary_embedding(x, np.array([131071]), frequencies=frequencies)
        assert y.dtype == np.float32
        assert_allclose(y[0, 0, 0, 1], 0.1630604, atol=1e-7)


def test_frequencies_have_no_gradient():
    with pytest.raises(TypeError, match="no gradient for frequencies"):
        nb.grad(lambda f: nb.rotary_embedding(np.ones((1, 1, 1, 2)), [1], frequencies=f).sum())(np.ones(1))


@pytest.mark.parametrize("call", [lambda f: f, nb.jit], ids=["eager", "jit"])
def test_a_half_precision_cache_rounds_float32_values_and_keeps_the_rest(call):
    cache, values = np.ones((1, 1, 3, 2), np.float16), np.float32([[[[0.1, 2049]]]])
    call(nb.update_cache)(cache, values, np.array([2]))
    assert_array_equal(cache.ravel(), np.float16([1, 1, 1, 1, 0.1, 2048]))


def test_a_jitted_step_updates_its_cache_where_it_lies():
    def step(cache, q, positions):
        nb.update_cache(cache, q, positions)
        return nb.scaled_dot_product_attention(q, cache, cache, is_causal=True, key_lengths=positions + 1)

    text = nb.jit(step).explain(
        np.empty((1, 2, 999, 8), np.float32), np.ones((1, 2, 1, 8), np.float32), np.array([0])
    )
    assert "cache: f32[1, 2, 999, 8] = update_cache(cache" in text and "copy" not in text
