"""Each expression of the table gives NumPy's values, and the slopes of those, under every transform."""

import numpy as np
import pytest

import numbaops as nb
from numbaops._autodiff.numpy_api import FUNCTIONS
from numbaops._compiler.nested import leaves, map_leaves

from ..cases import normal
from .expressions import GROUPS, NEEDS_VALUES, SCOPE, function_of, names_in

ABSENT = {f"np.{name}" for name in ("matvec", "vecmat") if not hasattr(np, name)}  # before NumPy 2.2
ALL = [
    expression for group in GROUPS.values() for expression in group if ABSENT.isdisjoint(names_in(expression))
]
TRACEABLE = [expression for expression in ALL if not any(name in expression for name in NEEDS_VALUES)]

pytestmark = pytest.mark.xdist_group("science")


def scalar_of(f):
    def total(*arrays):
        return sum((y * normal(*np.shape(y), seed=k)).sum() for k, y in enumerate(leaves(f(*arrays))))

    return total


def assert_equal(actual, expected, tolerance=1e-10):
    for got, want in zip(leaves(actual), leaves(expected), strict=True):
        assert (np.shape(got), np.asarray(got).dtype) == (np.shape(want), np.asarray(want).dtype)
        np.testing.assert_allclose(got, want, tolerance, tolerance)


def slope(f, arrays, directions, step=1e-6):
    ahead, behind = (f(*[x + h * d for x, d in zip(arrays, directions)]) for h in (step, -step))
    return [(np.asarray(a, float) - b) / (2 * step) for a, b in zip(leaves(ahead), leaves(behind))]


def directions_for(arrays):
    return [normal(*x.shape, seed=k + 50) for k, x in enumerate(arrays)]


@pytest.mark.parametrize("expression", ALL)
def test_values_and_two_derivatives(expression):
    f, arrays = function_of(expression)
    directions, total = directions_for(arrays), scalar_of(f)
    result, tangents = nb.jvp(f, arrays, directions)
    assert_equal(result, f(*arrays))
    for tangent, expected in zip(leaves(tangents), slope(f, arrays, directions), strict=True):
        np.testing.assert_allclose(0 if tangent is None else tangent, expected, 1e-6, 1e-6)
    gradient = nb.grad(total, range(len(arrays)))
    along = sum(np.sum(g * d) for g, d in zip(gradient(*arrays), directions))
    np.testing.assert_allclose(along, slope(total, arrays, directions)[0], 1e-6, 1e-6)
    curvature = nb.hvp(lambda arrays: total(*arrays), arrays, directions)
    for found, expected in zip(curvature, slope(gradient, arrays, directions)):
        np.testing.assert_allclose(found, expected, 1e-5, 1e-5)


@pytest.mark.parametrize("expression", TRACEABLE)
def test_under_jit_and_vmap(expression):
    f, arrays = function_of(expression)
    both = nb.value_and_grad(scalar_of(f), range(len(arrays)))
    assert_equal(nb.jit(both)(*arrays), both(*arrays))
    batches = [np.stack([x, x * 0.96]) for x in arrays]
    found = nb.vmap(both)(*batches)
    for k in range(2):
        assert_equal(map_leaves(lambda y, k=k: y[k], found), both(*[x[k] for x in batches]))


@pytest.mark.quick
def test_the_table_calls_every_function_that_has_a_slope():
    called = {eval(name, dict(SCOPE)) for expression in ALL for name in names_in(expression)}
    without_slopes = (
        "shape ndim size result_type can_cast common_type iscomplexobj isrealobj iscomplex isreal \
        nonzero flatnonzero argwhere argpartition lexsort digitize isin array_equal array_equiv empty_like \
        tril_indices_from triu_indices_from diag_indices_from"
    )
    like_others = "unique_values unique_inverse unique_all"
    assert {f.__name__ for f in FUNCTIONS.keys() - called} == {*without_slopes.split(), *like_others.split()}
