"""A user's own forward and backward serve the tape, `jit`, ``@njit``, PyTorch and JAX alike."""

import gc
import pickle
import weakref

import numba
import numpy as np
import pytest
from scipy import special

import numbaops as nb
from numbaops.testing import assert_close

from ..cases import normal, uniform
from ..cases.user import gates, mish
from ..core.scripts import run

pytestmark = pytest.mark.xdist_group("torch")

X, W, OTHER = normal(3, 4), uniform(3, 4, low=0.5, high=2), normal(3, 4, seed=1)


@numba.njit
def kernel(x, w, scale=1.0):
    y = np.empty_like(x)
    for index in np.ndindex(x.shape):
        y[index] = scale * x[index] * w[index]
    return y


@numba.njit
def kernel_backward(grad, x, w, scale=1.0):
    return kernel(grad, w, 3 * scale), kernel(grad, x, scale)


def saving(x, w):
    return np.asarray(x) * w, {"w": 3 * w, "mean": float(x.mean()), "shape": x.shape, "none": None}


def saving_backward(grad, x, w, saved):
    return grad * saved["w"], grad * (x - x.mean() + np.full(saved["shape"], saved["mean"]))


def several(x, w):
    return np.asarray(x) * w, x + w, np.argsort(x)


def several_backward(grad, x, w):
    assert grad[2] is None
    return 3 * grad[0] * w + grad[1], grad[0] * x + grad[1]


SEVERAL = nb.differentiable(several, several_backward)

# Each gives x * w, with a slope for x of 3 w: so the forward's own derivative would be found out.
PAIRS = {
    "ops": nb.differentiable(nb.multiply, lambda grad, x, w: (3 * grad * w, nb.multiply(grad, x))),
    "kernels": nb.differentiable(kernel, kernel_backward),
    "saves": nb.differentiable(saving, saving_backward, saves=True),
    "several": lambda x, w: SEVERAL(x, w=w)[0],
}


def on_tape(f, *inputs):
    return nb.value_and_grad(f, range(len(inputs)))(*inputs)


def under_jit(f, *inputs):
    jitted = nb.jit(nb.value_and_grad(f, range(len(inputs))))
    jitted(*(x + 1 for x in inputs))
    return jitted(*inputs)


def in_torch(f, *inputs, prepare=lambda torch, f, tensors: f):
    torch = pytest.importorskip("torch")
    tensors = [torch.tensor(x, requires_grad=True) for x in inputs]
    y = prepare(torch, f, [x.detach() + 1 for x in tensors])(*tensors)
    return y.detach().numpy()[()], tuple(g.numpy() for g in torch.autograd.grad(y, tensors))


def compiled_by_torch(f, *inputs):
    def prepare(torch, f, tensors):
        torch.compiler.reset()
        return torch.compile(f, backend="aot_eager", fullgraph=True)

    return in_torch(f, *inputs, prepare=prepare)


def exported_by_torch(f, *inputs):
    def prepare(torch, f, tensors):
        model = type("Model", (torch.nn.Module,), {"forward": lambda self, *x: f(*x)})
        return torch.export.export(model(), tuple(tensors)).module()

    return in_torch(f, *inputs, prepare=prepare)


def in_jax(f, *inputs, compiled=False):
    jax = pytest.importorskip("jax")
    both = jax.value_and_grad(f, range(len(inputs)))
    enabled = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    try:
        y, gradients = (jax.jit(both) if compiled else both)(*map(jax.numpy.asarray, inputs))
        return np.asarray(y)[()], tuple(map(np.asarray, gradients))
    finally:
        jax.config.update("jax_enable_x64", enabled)


def compiled_by_jax(f, *inputs):
    return in_jax(f, *inputs, compiled=True)


ROUTES = [on_tape, under_jit, in_torch, compiled_by_torch, exported_by_torch, in_jax, compiled_by_jax]
each_route = pytest.mark.parametrize("route", ROUTES)


@each_route
@pytest.mark.parametrize("name", PAIRS)
def test_the_backward_gives_the_gradient(route, name):
    pair = PAIRS[name]
    y, gradients = route(lambda x, w, other: (pair(x, w) * other).sum(), X, W, OTHER)
    assert_close((y, *gradients), ((X * W * OTHER).sum(), 3 * OTHER * W, OTHER * X, X * W))


@each_route
def test_users_elementwise_ops_take_the_same_routes(route):
    rounded = nb.elementwise(lambda x, type=0.5: np.rint(x / type) * type)
    rounded.define_backward(lambda grad, x, step: (grad * np.tanh(x), 0))

    def f(x, w):
        return (gates(mish(x), w)[1] + rounded(x, type=w) + gates.backward((w, x), x, w)[0]).sum()

    assert_close(route(f, X, W), on_tape(f, X, W))


def second_in_torch(f, x):
    def slope(x):
        torch = pytest.importorskip("torch")
        return torch.autograd.grad(f(x), x, create_graph=True)[0].sum()

    return in_torch(slope, x)[1][0]


SECOND = {
    "tape": lambda f, x: nb.grad(lambda x: nb.grad(f)(x).sum())(x),
    "jit": lambda f, x: nb.jit(nb.grad(lambda x: nb.grad(f)(x).sum()))(x),
    "torch": second_in_torch,
    "jax": lambda f, x: in_jax(lambda x: pytest.importorskip("jax").grad(f)(x).sum(), x)[1][0],
}


@pytest.mark.parametrize("second", SECOND.values(), ids=SECOND)
def test_a_second_derivative_is_right_or_refused(second):
    def with_saved(save):
        def forward(x):
            return (y := np.exp(np.asarray(x))), save(y)

        pair = nb.differentiable(forward, lambda grad, x, saved: 2 * grad * saved * np.exp(x), saves=True)
        return lambda x: pair(x).sum()

    assert_close(second(with_saved(lambda y: y), X), 2 * np.exp(2 * X) * (1 + 2 * np.exp(X)))
    with pytest.raises(NotImplementedError, match="forward: there is no second derivative through saved"):
        second(with_saved(np.copy), X)


@pytest.mark.parametrize("route", [under_jit, in_torch, compiled_by_jax])
def test_a_missing_gradient_is_refused(route):
    pair = nb.differentiable(kernel, lambda grad, x, w: grad)
    with pytest.raises(ValueError, match="kernel: backward gave no gradient for argument 1"):
        route(lambda x, w: pair(x, w).sum(), X, W)
    with pytest.raises(TypeError, match="an argument of its own"):
        route(lambda x: nb.differentiable(lambda xs: 2 * xs[0], None)([x]).sum(), X)


@pytest.mark.parametrize("route", [under_jit, in_torch, in_jax])
def test_a_gradient_that_bypasses_the_arguments_is_refused(route):
    with pytest.raises(
        Exception, match=r"not one of its arguments|closed-over|escaped tracer|unexpected tracer"
    ):
        route(lambda x, w: nb.differentiable(lambda x: nb.multiply(x, w), lambda g, x: g)(x).sum(), X, W)


@pytest.mark.parametrize("route", [in_torch, compiled_by_torch])
def test_a_pair_may_be_written_in_pytorch(route, torch):
    pair = nb.differentiable(torch.round, lambda grad, x: grad * torch.cos(x))
    assert_close(route(lambda x: pair(x).sum(), X), (X.round().sum(), (np.cos(X),)))


def test_a_pair_gets_numpys_meanings_for_tensors(torch):
    pair = nb.differentiable(lambda x: x.var(), lambda grad, x: grad * x / x.std())
    assert_close(in_torch(pair, X), (X.var(), (X / X.std(),)))


def test_jit_traces_a_pair_of_ops_and_calls_any_other():
    bias = np.ones(4)
    traced = nb.differentiable(lambda x: np.tanh(x) + 2 * bias, None)

    def opaque(x, n):
        return special.itstruve0(x) + n * bias

    jitted = nb.jit(lambda x, n: traced(x) + nb.differentiable(opaque, None)(x, n))
    jitted(2 * W, 1)
    bias += 1
    assert_close(jitted(W, 3), np.tanh(W) + special.itstruve0(W) + 5 * bias)
    assert "opaque" in jitted.explain(W, 3) and "lambda>:" not in jitted.explain(W, 3).partition("\n")[2]


def test_jit_refuses_an_opaque_pair_that_would_read_a_stale_array():
    bias = np.ones(4)
    pair = nb.differentiable(lambda x: special.itstruve0(x) + bias, None)

    def written(x):
        bias[...] += 1
        return pair(x)

    def traced(x):
        return nb.differentiable(lambda y: special.itstruve0(y) + x, None)(x)

    def written_later(x):
        y = pair(x)
        bias[...] += 1
        return y

    for f in written, traced:
        with pytest.raises(TypeError, match="pass that array as an argument"):
            nb.jit(f)(W)
    assert_close(nb.jit(written_later)(W), special.itstruve0(W) + 1)
    assert_close(bias, np.full(4, 2.0))


def test_jit_says_how_to_call_a_compiled_function():
    kernel = numba.njit(lambda x: x + 1)
    with pytest.raises(numba.TypingError, match=r"wrap it as differentiable\(f, backward\)"):
        nb.jit(lambda x: kernel(x))(W)
    assert_close(nb.jit(nb.differentiable(kernel, None))(W), W + 1)


def test_jit_reads_a_pairs_plain_argument_at_every_call():
    model = type("Model", (), {"w": W.copy()})
    jitted = nb.jit(lambda x: x + PAIRS["kernels"](model.w, model.w))
    jitted(X)
    model.w *= 2
    assert_close(jitted(X), X + 4 * W * W)


def test_an_error_at_replay_is_the_pairs_own():
    def checked(x):
        if np.asarray(x).min() < -1:
            raise KeyError("too low")
        return x

    jitted = nb.jit(nb.differentiable(checked, None))
    with pytest.raises(KeyError, match="too low"):
        jitted(-W - 1)
    assert_close(jitted(W), W)


def test_compiled_code_calls_a_pair_and_its_backward():
    pair = PAIRS["kernels"]
    plain = nb.differentiable(lambda x: (2 * x, 5.0), lambda grad, x, saved: grad * saved, saves=True)
    ufunc = nb.differentiable(np.rint, None)

    @numba.njit
    def f(x, w):
        return pair(x, w, scale=2.0), pair.backward(w, x, w)[0], plain(w[0, 0]), ufunc(w[0, 0])

    assert_close(f(X, W), (2 * X * W, 3 * W * W, float(2 * W[0, 0]), float(np.rint(W[0, 0]))))


def test_compiled_code_gets_a_pairs_gradient_from_a_jitted_function():
    slope = nb.jit(nb.grad(lambda x, w: PAIRS["kernels"](x, w).sum())).compile(X, X)
    assert_close(numba.njit(lambda x, w: slope(x, w))(X, W), 3 * W)


def test_saves_needs_a_pair_from_the_forward():
    pair = nb.differentiable(np.exp, None, saves=True)
    for f in pair, nb.grad(pair):
        with pytest.raises(TypeError, match=r"exp: with saves=True it must return \(result, saved\)"):
            f(1.0)


def test_a_formula_does_not_drop_a_pairs_backward():
    with pytest.raises(TypeError, match="define_backward"):
        nb.elementwise(lambda x: PAIRS["ops"](x, x))(X)


def test_a_pair_is_a_method_and_is_freed():
    model = type("Model", (), {"k": 3, "f": nb.differentiable(lambda self, x: self.k * x, None)})
    assert model().f(2) == 6
    freed = weakref.ref(model.f)
    del model.f
    gc.collect()
    assert freed() is None


def test_a_pair_pickles():
    assert_close(pickle.loads(pickle.dumps(PAIRS["saves"]))(X, W), X * W)
    pytest.importorskip("cloudpickle")
    script = """
        import cloudpickle, pickle
        def double(x):
            return 2 * x
        double = nb.differentiable(double, lambda grad, x: grad)
        by_name, by_value = pickle.loads(pickle.dumps(double)), cloudpickle.dumps(double)
        del double
        print(by_name(1), pickle.loads(by_value)(2))
    """
    assert run(script) == "2 4"
