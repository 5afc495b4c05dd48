import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import numbaops as nb

pytestmark = pytest.mark.xdist_group("sampling")


def drawn(ops, logits, **options):
    """The classes that come up in many draws."""
    rows = np.tile(np.float32(logits), (100, 1))
    return sorted(set(ops.categorical_sample(rows, 3, **options).tolist()))


@pytest.mark.parametrize(("p", "kept"), [(0.0, 1), (0.74, 2), (0.76, 3), (1.0, 4)])
def test_top_p_keeps_the_class_that_crosses_it(ops, p, kept):
    assert drawn(ops, np.log([0.5, 0.25, 0.125, 0.125]), top_p=p) == list(range(kept))


def test_each_filter_sees_what_the_one_before_left(ops):
    logits = np.log([0.1, 0.4, 0.2, 0.3])
    assert drawn(ops, logits, top_p=0.55) == [1, 3]
    assert drawn(ops, logits, top_k=2, top_p=0.55) == [1]
    assert drawn(ops, logits, min_p=0.45) == [1, 2, 3]
    assert drawn(ops, logits, temperature=0.5, min_p=0.45) == [1, 3]


def test_infinities_and_extreme_temperatures(ops):
    assert drawn(ops, [-np.inf, 0, -np.inf, 0, -np.inf]) == [1, 3]
    assert drawn(ops, [np.inf, 3e38, np.inf]) == [0, 2]
    assert drawn(ops, [3e38, -3e38, -np.inf], temperature=1e300) == [0, 1]
    assert drawn(ops, [1, 3, 2, 2.5], temperature=1e30, top_k=2) == [1, 3]
    assert drawn(ops, [1, 3, 2], temperature=1e-300) == [1]


def test_temperature_zero_is_argmax_even_among_ties(ops):
    logits = np.random.default_rng(0).integers(0, 4, (9, 40)).astype(np.float32)
    assert_array_equal(ops.categorical_sample(logits, 0, temperature=0.0), logits.argmax(1))


def test_the_draws_follow_the_distribution():
    logits = np.random.default_rng(0).standard_normal(37).astype(np.float32)
    counts = np.bincount(nb.categorical_sample(np.tile(logits, (50_000, 1)), 1, temperature=2.0))
    assert stats.chisquare(counts, 50_000 * nb.softmax(np.float64(logits) / 2)).pvalue > 1e-3
