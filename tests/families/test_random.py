import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import numbaops as nb
from numbaops._lang.random import philox, stream
from numbaops._ops.random import reference

SIGNIFICANCE = 1e-3  # the seeds are fixed, so a test passes always or never

# Random123's known answers for Philox4x32-10: the counter, the key and the result, low words first.
KNOWN_ANSWERS = [
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((0xFFFFFFFF,) * 4, (0xFFFFFFFF,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]


@pytest.mark.parametrize(("counter", "key", "words"), KNOWN_ANSWERS)
def test_philox_gives_the_published_answers(counter, key, words):
    block, offset, seed = (low | high << 32 for low, high in (counter[:2], counter[2:], key))
    assert philox(stream(seed, offset), np.uint64(block)) == words
    assert tuple(reference.philox(seed, offset, block)) == words


def test_a_stream_starts_with_the_published_words(ops):
    assert_array_equal(ops.uniform(64, 0, 0, np.float64)[::16] * 2**32, KNOWN_ANSWERS[0][2])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_both_devices_draw_the_same_uniform_bits(ops, dtype):
    arguments = 1000, 2**64 - 1, 2**63, dtype
    assert_array_equal(ops.uniform(*arguments), reference.uniform(*arguments))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "law"), [("uniform", stats.uniform), ("normal", stats.norm)])
def test_values_follow_their_distribution(name, law, dtype):
    values = getattr(nb, name)(2**18, 1, 0, dtype)
    assert stats.kstest(values, law.cdf).pvalue > SIGNIFICANCE
    tails = np.histogram(law.cdf(values), edges := [0, 1e-4, 1e-2, 0.99, 0.9999, 1])[0]
    assert stats.chisquare(tails, np.diff(edges) * values.size).pvalue > SIGNIFICANCE


@pytest.mark.parametrize("name", ["uniform", "normal"])
def test_neighbours_and_neighbouring_streams_are_independent(name):
    def eighths(seed, offset):
        values = getattr(nb, name)(2**16, seed, offset)
        return np.digitize(values, np.quantile(values, np.arange(1, 8) / 8))

    first = eighths(7, 3)
    others = [eighths(8, 3), eighths(7, 4), eighths(3, 7), eighths(7 + 2**32, 3), eighths(7, 3 + 2**32)]
    for other in others + [np.roll(first, lag) for lag in (1, 16, 32, 64)]:
        assert stats.chisquare(np.bincount(8 * first + other, minlength=64), ddof=14).pvalue > SIGNIFICANCE


@pytest.mark.parametrize("name", ["uniform", "normal"])
def test_an_element_depends_on_its_position_alone(name):
    draw = getattr(nb, name)
    assert_array_equal(draw((7, 11), 1, 2).ravel(), draw(1000, 1, 2)[:77])


def test_float32_normals_are_the_float64_ones_rounded():
    assert_allclose(nb.normal(2**21, 0), nb.normal(2**21, 0, 0, np.float64), rtol=0, atol=3e-6)


def test_like_chooses_only_the_device(gpu):
    on_device = nb.uniform(5, 0, like=nb.to_device(np.zeros(2, np.float16)))
    assert hasattr(on_device, "__cuda_array_interface__")
    assert_array_equal(nb.to_numpy(on_device), nb.uniform(5, 0, like=np.arange(3)), strict=True)


def test_compiled_code_takes_seeds_and_dtypes_at_run_time():
    draw = numba.njit(lambda seed, offset: nb.uniform(5, seed, offset, np.float64))
    assert_array_equal(draw(np.uint64(2**64 - 1), 3), nb.uniform(5, 2**64 - 1, 3, np.float64))
    with pytest.raises(ValueError, match=r"uniform: .* must not be negative"):
        draw(np.uint64(1), -3)


def test_dropout_keeps_its_share_and_the_mean():
    y = nb.dropout(np.ones(2**18, np.float32), 0.3, 0)
    assert stats.binomtest(np.count_nonzero(y), y.size, 0.7).pvalue > SIGNIFICANCE
    assert_array_equal(np.unique(y), np.float32([0, 1 / 0.7]))


@pytest.mark.parametrize("shared_axes", [(), 0])
def test_dropout_at_its_ends_gives_zeros_or_a_copy(ops, shared_axes):
    x = np.float32([[1, -np.inf, np.nan]] * 2)
    assert_array_equal(ops.dropout(x, 1, 0, 0, shared_axes), np.zeros_like(x))
    assert_array_equal(ops.dropout_backward(x, x, 1, 0, 0, shared_axes), np.zeros_like(x))
    kept = ops.dropout(x, 0, 0, 0, shared_axes)
    assert_array_equal(kept, x)
    assert not np.shares_memory(kept, x)


def test_dropouts_gradient_follows_the_mask_and_not_the_values(ops):
    ones = np.ones(100, np.float32)
    assert_array_equal(ops.dropout_backward(ones, 0 * ones, 0.5, 4), 2 * (nb.uniform(100, 4) >= 0.5))


def test_a_shared_axis_repeats_the_mask(ops):
    y = ops.dropout(np.ones((5, 4, 30), np.float32), 0.5, 4, shared_axes=0)
    assert_array_equal(y, np.broadcast_to(2 * (nb.uniform((4, 30), 4) >= 0.5), y.shape))


def test_a_hard_gumbel_softmax_samples_the_classes_and_has_the_soft_gradient(ops):
    logits = np.tile(np.log(np.float32([0.7, 0.2, 0.1])), (1000, 1))
    logits[0], logits[1, 0] = -np.inf, np.nan
    hard, soft = ops.gumbel_softmax(logits, 3, hard=True), ops.gumbel_softmax(logits, 3)
    assert not hard[0].any() and np.isnan(hard[1]).any()
    assert (hard[2:] == np.eye(3)[soft[2:].argmax(1)]).all()
    np.testing.assert_allclose(hard[2:].mean(0), [0.7, 0.2, 0.1], atol=0.05)
    np.testing.assert_array_equal(
        *(ops.gumbel_softmax_backward(soft, logits, 3, hard=flag) for flag in (True, False))
    )
