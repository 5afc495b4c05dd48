"""The quick match of a call's arguments agrees with their key."""

import collections

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import numbaops as nb
from numbaops._graph.matching import MOST_PARTS, matcher_for, never
from numbaops._graph.trees import flatten

ARRAYS = [np.zeros(shape, dtype) for shape in [(), (1,), (2,), (1, 2)] for dtype in ("f4", "f8", ">f8")]
LEAVES = st.sampled_from([*ARRAYS, 0, 1, 2**63, 0.0, 1.5, True, False, None, "a", "b", np.float64(1)])
TREES = st.recursive(
    LEAVES,
    lambda parts: (
        st.lists(parts, max_size=2)
        | st.lists(parts, max_size=2).map(tuple)
        | st.dictionaries(st.sampled_from("ab"), parts, max_size=2)
    ),
    max_leaves=3,
)


def flattened(args):
    key, leaves = [], []
    flatten(args, key, leaves)
    return key, leaves


@settings(max_examples=1000)
@given(TREES, TREES)
def test_a_match_means_the_same_key_and_the_same_leaves(first, second):
    match = matcher_for((first,))
    assert match is never or match((first,)) is not None
    for args in (first,), (second,), (first, second), ():
        if (found := match(args)) is not None:
            key, leaves = flattened(args)
            assert key == flattened((first,))[0]
            assert list(map(id, found)) == list(map(id, leaves))


@pytest.mark.parametrize("other", [collections.OrderedDict(), {1: 2}, [0] * MOST_PARTS, nb.relu])
def test_other_arguments_take_the_key(other):
    assert matcher_for((other,)) is never


def test_a_call_after_a_match_sees_each_change():
    scale = 2.0
    jitted = nb.jit(lambda params: scale * params["a"] - params["b"])
    a, b = np.arange(3.0), np.ones(3)
    for params in [{"a": a, "b": b}] * 3 + [{"b": b, "a": a}, {"a": a[:1], "b": b}, {"a": a, "b": 5}] * 3:
        np.testing.assert_array_equal(jitted(params), 2 * params["a"] - params["b"])
    scale = 3.0
    np.testing.assert_array_equal(jitted(params), 3 * a - 5)


def test_equal_keys_of_other_types_trace_again():
    jitted = nb.jit(lambda params: params)
    assert [type(*jitted({key: np.ones(1)})) for key in (1, True, 1.0)] == [int, bool, float]
