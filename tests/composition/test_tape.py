"""`grad`, `value_and_grad` and `vjp` of Python functions."""

import math
import pickle
import sys
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special

import numbaops as nb
from numbaops._autodiff.tape import plain
from numbaops._dispatch.records import OPS
from numbaops._runtime.arrays import SKIP
from numbaops.testing import assert_close

from ..cases import cast, differentiable, normal, uniform
from ..devices import leaves
from . import as_function, assert_gradient_is_the_slope, expected_gradients, weighted

X, POSITIVE = normal(3, 4), uniform(3, 4, low=0.5, high=2)


@differentiable
def test_the_tape_gives_what_the_backward_does(case):
    arguments = cast(case.example, np.float32)
    f, inputs = as_function(case, arguments)
    grad, expected = expected_gradients(case, arguments)
    result, pullback = nb.vjp(f, *inputs)
    assert_close(result, case.op(**arguments))
    assert_close(leaves(pullback(grad)), expected)
    for i, x in enumerate(inputs):  # alone, so that the others are skipped
        assert_close(nb.vjp(lambda x, i=i: f(*inputs[:i], x, *inputs[i + 1 :]), x)[1](grad), expected[i])


SPELLINGS = {
    "arithmetic": lambda x: (2 - x) * x / (x + 3) + 1 / x - (-x) ** 2 + 2**x + abs(+x),
    "with arrays": lambda x: X * x + (X - x) / (POSITIVE + x) + np.float64(2) * x,
    "products": lambda x: (X.T @ x) @ x.mT + np.dot(x.T, X).dot(X.T) + np.dot(2.0, x).T,
    "ufuncs": lambda x: np.tanh(np.maximum(np.log(x), X)) + np.sqrt(np.abs(x)),
    "reductions": lambda x: np.sum(x, 0) + x.mean() + x.max(axis=1, keepdims=True) + np.std(x, 0, ddof=1),
    "norms": lambda x: np.linalg.norm(x) + np.linalg.norm(x, 1, axis=0) + np.average(x, 0, x[:, 0]),
    "cumsum": lambda x: np.cumsum(x) + x.cumsum(1).ravel(),
    "choices": lambda x: np.where(x > 1, x, 0.0) + x.clip(0.8, 1.5) + np.clip(x, X, None) + np.floor(x),
    "reshapes": lambda x: x.reshape(2, 6).T.reshape((3, 4), order="F") + np.expand_dims(x, 1).squeeze(),
    "permutations": lambda x: np.moveaxis(x.reshape(2, 3, 2), 0, -1).swapaxes(0, 1).transpose(2, 0, 1),
    "basic indices": lambda x: x[1, 2] + x[::-1, None, 1:3] + x[..., -1, :2],
    "repeated indices": lambda x: x[[0, 0, -1], 1:] + x[np.array([[2], [2], [1]]), [3, 3, 0]],
    "masks": lambda x: x[X > 0],
    "iteration": lambda x: np.stack([row * i for i, row in enumerate(x)], 1),
    "joins": lambda x: np.concatenate([*np.split(x, 2, 1), np.flip(x, 0), np.ones_like(x)], axis=1),
}


@pytest.mark.parametrize("f", SPELLINGS.values(), ids=SPELLINGS)
def test_a_traced_array_behaves_as_numpy_does(f):
    assert_close(nb.vjp(f, POSITIVE)[0], f(POSITIVE))
    assert_gradient_is_the_slope(lambda x: weighted(f(x)), POSITIVE)


def _add_into(x):
    total = np.zeros(x.shape)
    total += x


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (np.linalg.eig, "numpy.linalg.eig .* Use np.linalg.eigh"),
        (np.fft.fft, "numpy.fft.fft .* two arrays"),
        (scipy.special.ellipk, "^scipy.special.ellipk "),
        (lambda x: x.ravel("F", 1), r"^ravel\(\) takes"),
        (pickle.dumps, "Pickling .* copy.deepcopy"),
        (lambda x: nb.axpy(2.0, x, np.zeros((3, 4))), "axpy: x is traced"),
        (lambda x: nb.sgd_step(np.zeros((3, 4)), x), "sgd_step: grad"),
        (lambda x: x.astype(complex), "astype.complex128"),
        (lambda x: x.astype(object), "astype.object"),
        (lambda x: x * np.ma.masked_less(X, 0), "mask"),
        (lambda x: x[:2] * [np.ma.masked_less(X[0], 0)] * 2, "mask"),
        (lambda x: np.stack([x, np.ma.masked_less(X, 0)]), "mask"),
        (lambda x: x * X.view(np.matrix), "numpy.matrix"),
        (lambda x: np.zeros((3, 4)).__setitem__(0, x[0]), "np.zeros_like"),
        (lambda x: np.add.reduceat(x, [0]), "numpy.add.reduceat"),
        (np.asarray, "Conversion"),
        (lambda x: nb.sum([x, x]), "sum: x is a sequence of traced arrays"),
        (lambda x: nb.add(x[0], (x[0, 0], 1, 2, 3)), "add: b is a sequence of traced arrays"),
        (lambda x: nb.sgd_step([x], [X]), "sgd_step: param"),
        (nb.differentiable(lambda x: [x], None), "plain tuple"),
        (lambda x: nb.differentiable(lambda y: x * y, None)(x), "not one of its arguments"),
        (lambda x: math.exp(x[0, 0]), "float"),
        (_add_into, r"np.zeros_like\(x\)"),
        (lambda x: nb.exp(x, out=np.empty((3, 4))), "exp: out"),
        (lambda x: nb.axpy(1.0, X, x), "axpy: y"),
        (lambda x: nb.cross_entropy(X, [0, 1, 2], x[0]), "cross_entropy: there is no gradient for weight"),
        (lambda x: nb.r2_score(x, X), "r2_score: there is no gradient for pred"),
        (lambda x: x, "scalar"),
    ],
)
def test_a_gradient_is_never_dropped_silently(f, message):
    with pytest.raises(TypeError, match=message):
        nb.grad(f)(POSITIVE)


@pytest.mark.parametrize("ufunc", [np.arctan, scipy.special.expit])
def test_a_ufunc_without_an_op_gets_the_slope_of_its_formula(ufunc):
    slope = (ufunc(np.float64(POSITIVE) + 1e-6) - ufunc(np.float64(POSITIVE) - 1e-6)) / 2e-6
    assert np.allclose(nb.grad(lambda x: ufunc(x).sum())(POSITIVE), slope)


def test_gradients_have_the_form_of_the_inputs():
    Pair = namedtuple("Pair", "weight unused")
    params = {"layers": [Pair(np.float32(X), np.ones(2))], "scale": 2.0, "absent": None}

    def loss(other, params, *, shift):
        y = params["layers"][0].weight * POSITIVE * params["scale"] + other + shift
        return y.sum(), {"y": y, "hits": nb.accuracy(y, [0, 1, 2]), "note": "text"}

    (value, aux), (found, other) = nb.value_and_grad(loss, (1, 0), True)(np.array(1.0), params, shift=1)
    assert_close(value, aux["y"].sum())
    assert type(aux["y"]) is np.ndarray and aux["note"] == "text" and found["absent"] is None
    assert type(other) is np.ndarray and other == 12
    assert found["layers"][0].weight.dtype == np.float32 and not found["layers"][0].unused.any()
    assert_close(found["layers"][0].weight, 2 * POSITIVE)
    assert_close(found["scale"], (np.float32(X) * POSITIVE).sum())


def test_a_saving_op_gets_its_gradient_in_its_own_dtype():
    x = np.float32(X)
    assert_close(
        nb.grad(lambda x: (nb.softmax(x) * POSITIVE).sum())(x), nb.softmax_backward(np.float32(POSITIVE), x)
    )


def test_bad_calls_are_named():
    with pytest.raises(TypeError, match="int64"):
        nb.grad(nb.sum)(np.arange(3))
    for argnums in 1, (0, -1):
        with pytest.raises(TypeError, match="argnums"):
            nb.grad(nb.sum, argnums)(X)
    with pytest.raises(TypeError, match="has_aux"):
        nb.grad(nb.sum, has_aux=True)(X)
    with pytest.raises(ValueError, match=r"grad has shape \(4, 3\)"):
        nb.vjp(lambda x: x, X)[1](X.T)


def test_a_pullback_takes_a_tree_and_can_be_used_again():
    _, pullback = nb.vjp(lambda x, n: {"a": x * n, "b": (x, x.sum())}, X, 3)
    for _ in range(2):
        dx, dn = pullback({"a": POSITIVE, "b": (None, 1.0)})
        assert_close(dx, 3 * POSITIVE + 1)
        assert dn is None


def test_a_long_chain_does_not_recurse():
    def chain(x):
        for _ in range(5 * sys.getrecursionlimit()):
            x = -x
        return x.sum()

    assert_close(nb.grad(chain)(X), np.ones_like(X))


def test_values_are_freed_during_the_sweep():
    late, alive = [], []

    def probe(grad, x):
        alive.append(late[0]() is not None)
        return grad

    def f(x):
        hidden = nb.exp(nb.differentiable(np.copy, probe)(x))
        late.append(weakref.ref(plain(hidden.read())))
        return nb.sin(hidden).sum()

    nb.grad(f)(X)
    assert alive == [False]


def test_gradients_that_nobody_needs_are_not_computed(monkeypatch):
    backward, seen = OPS[nb.linear].backward, []
    monkeypatch.setattr(
        backward, "public", lambda *a, **k: seen.append(k["out"]) or nb.linear_backward(*a, **k)
    )
    nb.grad(lambda w: (nb.linear(X, w * 2), nb.linear(X, w).sum())[1])(POSITIVE)
    assert seen == [(SKIP, None, SKIP)]


def test_an_array_that_outlives_its_tape_is_a_constant():
    kept = []
    nb.grad(lambda x: kept.append(x * 2) or x.sum())(X)
    assert_close(np.asarray(kept[0]), 2 * X)
    assert type(kept[0] + 1) is np.ndarray
    assert_close(nb.grad(lambda x: (x * kept[0]).sum())(X), 2 * X)


def test_statistics_can_be_updated_from_a_traced_batch():
    mean, var = np.zeros(4), np.ones(4)

    def f(x):
        y, saved = nb.batch_norm_forward(x)
        nb.update_running_stats(mean, var, x, 1.0, saved)
        return weighted(y)

    assert_close(nb.grad(f)(X), nb.grad(lambda x: weighted(nb.batch_norm(x)))(X))
    assert_close(mean, X.mean(0))


def test_threads_keep_their_own_tapes():
    slope = nb.grad(lambda x, k: sum(x * k for _ in range(50)).sum())
    with ThreadPoolExecutor(4) as pool:
        for k, gradient in enumerate(pool.map(lambda k: slope(X, k), range(8))):
            assert_close(gradient, np.full_like(X, 50 * k))


def test_a_users_pair_is_differentiated():
    def polar(r, angle, *, turn=0.0):
        return r * np.cos(angle + turn), r * np.sin(angle + turn)

    def backward(grad, r, angle, *, turn=0.0):
        cos, sin = np.cos(angle + turn), np.sin(angle + turn)
        return grad[0] * cos + grad[1] * sin, r * (grad[1] * cos - grad[0] * sin)

    ours = nb.differentiable(polar, backward)
    assert_gradient_is_the_slope(lambda r, angle: weighted(ours(r, angle=angle, turn=0.5)), POSITIVE, X)
    assert_gradient_is_the_slope(lambda x: weighted(nb.grad(lambda x: ours(x, x)[1].sum())(x)), X)


@pytest.mark.parametrize(("gradient", "message"), [(None, "no gradient"), (X.T, r"shape \(4, 3\)")])
def test_a_users_backward_is_checked(gradient, message):
    with pytest.raises(ValueError, match=f"cbrt: backward gave .*{message}"):
        nb.grad(lambda x: nb.differentiable(np.cbrt, lambda grad, x: gradient)(x).sum())(X)


def test_the_tape_runs_on_a_gpu(gpu):
    def f(x):
        return nb.sum(nb.softmax(x.T[1:] * 2)[[0, 0], 1] * nb.sum(x))

    def penalty(x):
        return nb.squared_norm(nb.grad(f)(x))

    for g in f, penalty:
        assert_close(nb.to_numpy(nb.grad(g)(nb.to_device(X))), nb.grad(g)(X))


def test_numpys_average_does_not_take_returned_for_keepdims():
    x = np.arange(6.0).reshape(3, 2)
    assert nb.vjp(lambda x: np.average(a=x, axis=0, keepdims=True), x)[0].tolist() == [[2.0, 3.0]]
    means, counts = nb.vjp(lambda x: np.average(x, 0, None, True), x)[0]
    assert (means.tolist(), counts.tolist()) == ([2.0, 3.0], [3.0, 3.0])


def test_numpys_take_along_axis_flattens_without_an_axis():
    gradient = nb.grad(lambda x: np.take_along_axis(x, np.array([3, 0, 3]), None).sum())(np.ones((2, 2)))
    assert gradient.tolist() == [[1.0, 0.0], [0.0, 2.0]]


@pytest.mark.parametrize("container", [list, tuple, namedtuple("Pair", "a b")._make])
def test_a_sequence_of_traced_arrays_is_an_array_once_their_call_is_over(container):
    kept = []

    def f(x):
        kept.extend(2 * x)
        with pytest.raises(TypeError, match="sum: x is a sequence of traced arrays"):
            nb.sum(container(kept))
        return x.sum()

    nb.grad(f)(np.float32([1, 2]))
    assert nb.sum(container(kept)) == 6
