"""`jvp`, `jacobian`, `hessian`, `hvp` and `checkpoint`, and `grad` of compiled functions."""

import math
import pickle
import tracemalloc

import numba
import numpy as np
import pytest
from scipy.optimize import rosen_der, rosen_hess

import numbaops as nb
from numbaops import scalar
from numbaops._autodiff import jacobians
from numbaops._compiler.nested import leaves

from ..cases import normal

pytestmark = pytest.mark.xdist_group("science")

X, V, W = normal(5), normal(5, seed=1), normal(3, 5)
TIMES = np.linspace(0, 1, 40)
both_ways = pytest.mark.parametrize("wrap", [lambda f: f, nb.jit], ids=["tape", "jit"])


def close(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, 1e-9, 1e-11)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@nb.grad
def decorated(x):
    return x**3


@both_ways
def test_the_derivatives_of_rosenbrocks_function_are_scipys(wrap):
    close(wrap(nb.jacobian(rosenbrock))(X), rosen_der(X))
    close(wrap(nb.hessian(rosenbrock))(X), rosen_hess(X))
    close(wrap(lambda x, v: nb.hvp(rosenbrock, x, v))(X, V), rosen_hess(X) @ V)
    close(wrap(lambda x, v: nb.jvp(nb.grad(rosenbrock), (x,), (v,))[1])(X, V), rosen_hess(X) @ V)
    close(wrap(nb.vmap(nb.hessian(rosenbrock)))(W), [rosen_hess(x) for x in W])
    close(nb.hessian(wrap(rosenbrock))(X), rosen_hess(X))
    close(wrap(nb.grad(lambda x: nb.jvp(rosenbrock, [x], [V])[1]))(X), rosen_hess(X) @ V)


@both_ways
@pytest.mark.parametrize("at_once", [1 << 22, 50])
def test_a_jacobian_by_rows_and_by_columns(wrap, at_once, monkeypatch):
    monkeypatch.setattr(jacobians, "MOST_AT_ONCE", at_once)
    for times in TIMES, TIMES[:6]:
        found = wrap(nb.jacobian(lambda p, times=times: p[0] * np.exp(p[1] * times)))(X[:2])
        close(found, np.exp(X[1] * times)[:, None] * np.stack([times**0, X[0] * times], 1))


def test_a_backward_without_a_derivative_is_used_by_rows():
    pair = nb.differentiable(
        lambda x: x * TIMES, lambda grad, x: np.float64(math.fsum(np.asarray(grad) * TIMES))
    )
    close(nb.jacobian(pair)(2.0), TIMES)


def test_a_jacobian_follows_the_containers():
    found = nb.jacobian(lambda p, s: {"y": p["w"] @ p["x"] * s}, (0, 1))({"w": W, "x": np.float32(X)}, 2.0)
    by_params, by_scale = found["y"]
    assert by_params["x"].dtype == np.float32 and by_params["w"].shape == (3, 3, 5)
    np.testing.assert_allclose(by_params["x"], 2 * W, 1e-6)
    close(by_scale, W @ np.float32(X))
    assert nb.hessian(lambda x: x**3)(2.0) == 12 and type(nb.jacobian(np.sin)(0.0)) is np.float64
    assert nb.jacobian(np.sin)(np.zeros(0)).shape == (0, 0)


def test_a_tangent_may_be_absent():
    (_, index), (tangent, none) = nb.jvp(lambda x, w, k: (k * w @ x, x.argmax()), (X, W, 2), (V, None, None))
    close(tangent, 2 * W @ V)
    assert index == X.argmax() and none is None


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nb.jvp(np.sin, X, V), TypeError, "must be tuples"),
        (lambda: nb.jvp(np.sin, [X], [V, V]), ValueError, "1 primals, but 2 tangents"),
        (lambda: nb.jvp(np.sin, [X], [W]), ValueError, r"tangent has shape \(3, 5\)"),
        (lambda: nb.jvp(np.sin, [np.arange(5)], [V]), TypeError, "not floating"),
        (lambda: nb.hvp(rosenbrock, X, W), ValueError, r"v has shape \(3, 5\)"),
        (lambda: nb.jacobian(np.argmax)(X), TypeError, "a result has dtype int64"),
        (lambda: nb.jacobian(np.sin)(np.arange(3)), TypeError, "jacobian: an input has dtype int64"),
        (lambda: nb.hessian(3), TypeError, "f must be a function"),
        (lambda: nb.grad(lambda x: np.array([x[0], x[1]]).sum())(X), TypeError, r"np\.stack"),
        (lambda: nb.grad(lambda x: math.exp(x[0]))(X), TypeError, r"np\.exp for math\.exp"),
        (lambda: nb.grad(lambda x: abs(x * 1j).sum())(X), TypeError, "real and imaginary parts"),
        (lambda: nb.grad(lambda x: np.fft.rfft(x).sum())(X), TypeError, "real and imaginary parts"),
        (lambda: nb.grad(lambda x: np.linalg.eig(x[:1, None])[0][0])(X), TypeError, "eigh"),
        (lambda: nb.grad(lambda x: np.quantile(x, 0.3, method="hazen"))(X), TypeError, "method='hazen'"),
        (lambda: nb.grad(lambda x: np.subtract.reduce(x))(X), TypeError, r"subtract\.reduce"),
    ],
)
def test_bad_calls_say_what_to_write(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_transformed_functions_pickle():
    for transform in nb.grad, nb.value_and_grad, nb.jacobian, nb.hessian, nb.checkpoint:
        np.testing.assert_equal(
            pickle.loads(pickle.dumps(transform(rosenbrock)))(X), transform(rosenbrock)(X)
        )
    close(pickle.loads(pickle.dumps(nb.jit(nb.vmap(nb.grad(rosenbrock)))))(W), [rosen_der(x) for x in W])
    assert pickle.loads(pickle.dumps(decorated)) is decorated and decorated.__name__ == "decorated"


def deep(wrap, x, weights):
    for w in weights:
        x = wrap(lambda x: np.tanh(np.sin(np.cos(x @ w) @ w) @ w))(x)  # noqa: B023  (a user's late binding)
    return x.sum()


@both_ways
def test_a_checkpoint_changes_no_derivative(wrap):
    weights = [normal(5, 5, seed=k) / 2 for k in range(3)]
    for transform in nb.grad, nb.hessian:
        found, expected = (
            wrap(transform(lambda *args, f=f: deep(f, *args), (0, 1)))(X, weights)
            for f in (nb.checkpoint, lambda f: f)
        )
        for ours, plain in zip(*map(leaves, (found, expected)), strict=True):
            close(ours, plain)
    slopes = wrap(nb.vmap(nb.grad(lambda x: deep(nb.checkpoint, x, weights))))(W)
    close(slopes, nb.grad(lambda x: deep(lambda f: f, x, weights))(W))


def test_a_checkpoint_frees_what_is_inside_it():
    x, weights = normal(500, 16), [normal(16, 16, seed=k) / 4 for k in range(20)]
    peaks, arenas = [], []
    for wrap in nb.checkpoint, lambda f: f:
        slope = nb.grad(lambda x, wrap=wrap: deep(wrap, x, weights))
        slope(x)
        tracemalloc.start()
        slope(x)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        arenas.append(nb.jit(slope).specialization((x,), {})[1].program.arena_size)
    assert peaks[0] < peaks[1] / 2 and arenas[0] < arenas[1] / 2


def test_a_value_that_leaks_from_a_checkpoint_keeps_its_gradient():
    def f(x):
        leaked = []
        y = nb.checkpoint(lambda x: (leaked.append(x * x), np.sin(x))[1])(x)
        return (y + leaked[0]).sum()

    close(nb.grad(f)(X), np.cos(X) + 2 * X)


def test_a_checkpoint_that_changes_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(RuntimeError, match="checkpoint: f gave another result"):
        nb.grad(nb.checkpoint(lambda x: (x * rng.random(5)).sum()))(X)


@numba.njit
def spring(stretch, stiffness=2.0):
    return stiffness * math.sqrt(1 + stretch**2) + scalar.tanh(stretch)


@numba.njit("float64(float64[:])")
def chain(x):
    energies = np.zeros(len(x) - 1)
    for i in numba.prange(len(x) - 1):
        energies[i] = spring(x[i + 1] - x[i])
    return energies.sum() + np.array([x[0], 1.0]).prod()


@both_ways
def test_a_compiled_function_is_differentiated_through_its_source(wrap):
    def formula(x):
        return (2 * np.sqrt(1 + np.diff(x) ** 2) + np.tanh(np.diff(x))).sum() + x[0]

    value, slope = wrap(nb.value_and_grad(chain))(X)
    close(value, formula(X))
    close(slope, nb.grad(formula)(X))
    close(wrap(nb.hessian(chain))(X), nb.hessian(formula)(X))
    close(wrap(nb.vmap(chain))(W), [formula(x) for x in W])
    close(wrap(nb.grad(lambda x: spring(x[0]) * x[1]))(X)[1], 2 * math.hypot(1, X[0]) + math.tanh(X[0]))


def test_a_checkpoint_at_zero_notices_constants_that_change():
    def with_buffer(w):
        buffer, total = np.empty(2), 0.0
        for buffer[:] in 1.0, 2.0, 3.0:
            total = total + nb.checkpoint(lambda w, b: np.sin(w * b).sum())(w, buffer)
        return total

    def with_setting(w):
        settings, total = {}, 0.0
        for settings["t"] in 1.0, 2.0:
            total = total + nb.checkpoint(lambda w: np.sin(w * settings["t"]).sum())(w)
        return total

    assert nb.grad(with_buffer)(np.zeros(2)).tolist() == [6.0, 6.0]
    with pytest.raises(RuntimeError, match="other constants"):
        nb.grad(with_setting)(np.zeros(2))


def test_a_compiled_function_may_round_to_an_index_and_name_numbas_types():
    @numba.njit
    def f(x):
        zeros, ramp = np.zeros(2, numba.float64), np.arange(2.0)
        zeros[0], ramp[0] = x[math.floor(x[1])], math.gamma(x[0])
        return zeros.sum() + ramp.sum()

    assert nb.grad(f)(np.array([1.0, 1.5])).tolist() == pytest.approx([-np.euler_gamma, 1.0])


def test_a_list_of_elements_keeps_their_gradients():
    slopes = nb.grad(lambda x: math.prod(x.tolist()[0]).sum(-1))(np.array([[2.0, 3.0]]))
    assert slopes.tolist() == [[3.0, 2.0]]
