"""Holding a jitted function against the same function, called as it is."""

import copy

import numpy as np

import numbaops as nb
from numbaops._compiler.nested import leaves, map_leaves


def counted(f, **options):
    """`f` jitted, and a list that gains an item at each trace."""
    traces = []

    def traced(*args, **kwargs):
        traces.append(None)
        return f(*args, **kwargs)

    return nb.jit(traced, **options), traces


def assert_same(actual, expected):
    """In containers, types, dtypes and shapes exactly, and in the values of floats but for rounding."""
    assert map_leaves(type, actual) == map_leaves(type, expected)
    for got, want in zip(leaves(actual), leaves(expected), strict=True):
        got, want = np.asarray(got), np.asarray(want)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind == "f":
            tolerance = {2: 2e-3, 4: 1e-5, 8: 1e-11}[want.itemsize]
            np.testing.assert_allclose(got, want, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(got, want)


def check(f, *args, jitted=None):
    """Compare the results, and what each call leaves in its own copy of the arguments."""
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    with np.errstate(all="ignore"):
        expected = f(*theirs)
    assert_same(((jitted or nb.jit(f))(*ours), ours), (expected, theirs))
