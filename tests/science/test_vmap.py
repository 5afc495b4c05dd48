"""`vmap` gives what a loop over the samples does."""

import numpy as np
import pytest

import numbaops as nb
from numbaops._autodiff.batch_rules import RULES
from numbaops._compiler.nested import leaves, map_leaves

from ..cases import all_cases, cast, normal, only_if
from ..composition import as_function, weighted

X, W, LABELS = normal(5, 3, 4), normal(4, 4), np.array([2, 0, 1, 1, 2])

grouped = pytest.mark.xdist_group("science")


def looped(f, axes, *args):
    size = next(len(x) for x, axis in zip(args, axes) if axis == 0)
    results = [f(*[x if axis is None else x[k] for x, axis in zip(args, axes)]) for k in range(size)]
    return [np.stack(parts) for parts in zip(*map(leaves, results))]


def check(f, axes, *args, transform=lambda f: f):
    for found, expected in zip(
        leaves(transform(nb.vmap(f, axes))(*args)), looped(f, axes, *args), strict=True
    ):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found, expected, *[1e-4 if found.dtype == np.float32 else 1e-10] * 2)


@only_if(lambda case: case.backward)
def test_each_op_and_its_gradients_with_any_input_mapped(case):
    f, inputs = as_function(case, case.example)
    count = len(inputs)
    for mapped in {(k,) for k in range(count)} | {tuple(range(count))}:
        axes = tuple([0 if k in mapped else None for k in range(count)])
        batches = [x if axis is None else np.stack([x, 0.9 * x]) for x, axis in zip(inputs, axes)]
        check(f, axes, *batches)
        for wanted in 0, tuple(range(count)):
            check(nb.grad(lambda *inputs: weighted(f(*inputs)), wanted), axes, *batches)


def test_every_rule_is_for_an_op():
    assert {key.removesuffix("@packed") for key in RULES} <= {case.name for case in all_cases()}


def written(x, label):
    y = np.zeros_like(x)
    y[1:] += x[:-1] * 2
    y[label, 1] = x[0, 0]
    y[[0, 0], [2, 3]] = x[2, :2]
    y[x > 1] = -1.0
    row = y[2]
    row *= x[label]
    return y


FUNCTIONS = {
    "a mapped index": lambda x, label: x[label] * x[:, label].sum() + x[label, label],
    "indices apart": lambda x, label: x[None][0, label, None, [0, 2]],
    "writes": written,
    "integers": lambda x, label: x * ((label + 1) // 2) + np.argmax(x[0]) + (x > 0).sum(),
    "a loss": lambda x, label: nb.cross_entropy(x[0], label) + nb.nll_loss(x, label % 2 + [0, 1, 2]),
    "ignored labels": lambda x, label: nb.cross_entropy(x[0], label, None, 1),
    "a table": lambda x, label: nb.embedding(label, x) + nb.one_hot(label, 4),
    "a mapped seed": lambda x, label: nb.dropout(x, 0.5, label),
    "products": lambda x, label: (W @ x[0]) @ x.T + x @ W @ x[1] + x[0] @ x[1] + nb.linear(x[0], x),
    "a pair": lambda x, label: nb.differentiable(np.cbrt, lambda g, x: g / (3 * np.cbrt(x) ** 2))(x),
    "nested": lambda x, label: nb.vmap(lambda row, k: row[k] * x[label], (0, 0))(x, np.array([3, 0, 1])),
}


@grouped
@pytest.mark.parametrize("f", FUNCTIONS.values(), ids=FUNCTIONS)
def test_it_nests_with_grad_and_jit_in_any_order(f):
    def total(x, label):
        return weighted(f(x, label))

    for transform in (lambda f: f), nb.jit:
        check(f, (0, 0), X, LABELS, transform=transform)
        check(nb.grad(total), (0, 0), X, LABELS, transform=transform)
        check(nb.grad(total), (None, 0), X[0], LABELS, transform=transform)
        slopes = transform(nb.grad(lambda x: nb.vmap(total)(x, LABELS).sum()))(X)
        np.testing.assert_allclose(slopes, looped(nb.grad(total), (0, 0), X, LABELS)[0], 1e-10, 1e-10)
    check(nb.jit(total), (0, 0), X, LABELS)


@grouped
def test_the_samples_may_close_over_what_is_differentiated():
    def total(w):
        return nb.vmap(lambda x: nb.grad(lambda x: np.tanh(x @ w).sum())(x))(X).sum()

    expected = nb.grad(lambda w: nb.grad(lambda x: np.tanh(x @ w).sum())(X).sum())(W)
    for slope in nb.grad(total), nb.jit(nb.grad(total)):
        np.testing.assert_allclose(slope(W), expected, 1e-10)


@grouped
@pytest.mark.quick
def test_axes_follow_the_containers():
    def f(p, scale):
        return {"sum": p["x"] * scale + p["shared"], "constant": 2.0}, p["shared"]

    x = np.float32(X[0])
    found, shared = nb.vmap(f, ({"shared": None, "x": -1},), ({"sum": 1, "constant": 0}, None))(
        {"x": x, "shared": x[:, 0]}, scale=x[0]
    )
    np.testing.assert_allclose(found["sum"], x * x[0] + x[:, :1], 1e-6)
    assert found["constant"].tolist() == [2] * 4 and shared.shape == (3,)


@grouped
def test_results_are_arrays_of_their_own():
    x = X.copy()
    for y in nb.vmap(lambda x: (x, x[0], W, np.broadcast_to(x.sum(), 3)))(x):
        assert y.flags.writeable and not np.shares_memory(y, x) and not np.shares_memory(y, W)


@grouped
def test_an_empty_batch_has_the_results_shapes():
    found = nb.vmap(lambda x: (nb.softmax(x @ W), x.sum()))(X[:0])
    assert [y.shape for y in found] == [(0, 3, 4), (0,)]


@grouped
def test_a_gpu_maps_too(gpu):
    f = nb.vmap(nb.grad(lambda w, x: nb.sum(nb.softmax(nb.matmul(x, w))[:, 0])), (None, 0))
    w, x = cast((W, X), np.float32)
    np.testing.assert_allclose(nb.to_numpy(f(*map_leaves(nb.to_device, (w, x)))), f(w, x), 1e-4, 1e-6)


@grouped
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nb.vmap(np.add)(X, X[:2]), ValueError, "lengths 5 and 2"),
        (lambda: nb.vmap(np.add)(X, 1.0), ValueError, "a number has no axis"),
        (lambda: nb.vmap(np.add, (0,))(X, X), ValueError, r"in_axes has \(0,\) in the place of a tuple of 2"),
        (lambda: nb.vmap(np.exp, 3)(X), np.exceptions.AxisError, "in_axes"),
        (lambda: nb.vmap(np.exp, None)(X), ValueError, "no argument is mapped"),
        (lambda: nb.vmap(np.exp, 0, None)(X), ValueError, "out_axes is None"),
        (lambda: nb.vmap(lambda x: x if x[0, 0] > 0 else -x)(X), TypeError, "same for all samples.*np.where"),
        (lambda: nb.vmap(lambda x: x[x > 0])(X), TypeError, "boolean index"),
        (lambda: nb.vmap(lambda x, k: x[k])(X, LABELS + 1), IndexError, "index 3"),
        (lambda: nb.vmap(nb.cross_entropy)(X[:, 0], LABELS - 1), IndexError, "cross_entropy"),
        (lambda: nb.vmap(lambda x: nb.softmax(x, 2))(X), np.exceptions.AxisError, "softmax: axis 2"),
        (lambda: nb.vmap(lambda x: nb.axpy(1.0, x, x * 1))(X), TypeError, "axpy: under vmap it cannot write"),
    ],
)
def test_bad_calls_say_why(call, error, message):
    with pytest.raises(error, match=message):
        call()
