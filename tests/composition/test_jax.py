"""The public functions take JAX arrays, and work under its transformations."""

import itertools

import numpy as np
import pytest

import numbaops as nb
from numbaops._autodiff.rules import rule_for
from numbaops._interop.staging import options
from numbaops.testing import assert_close

from ..cases import all_cases, cast, normal
from ..devices import leaves, mapped
from . import as_function, case_named, expected_gradients, with_assignments

pytestmark = pytest.mark.xdist_group("jax")

X = np.float32(normal(3, 4))
SAMPLE = ["softmax", "multiply", "linear", "cross_entropy", "max_pool2d", "batch_norm", "topk", "lstm"]


@pytest.fixture(scope="module")
def jax():
    return pytest.importorskip("jax")


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", SAMPLE)
def test_values_and_gradients_are_the_kernels(name, compiled, jax):
    case = case_named(name)
    arguments = cast(case.example, np.float32)
    f, inputs = as_function(case, arguments)
    grad, expected = expected_gradients(case, arguments)

    def total(*inputs):
        result = f(*inputs)
        return sum((y * g).sum() for y, g in zip(leaves(result), leaves(grad)) if g is not None), result

    differentiated = jax.grad(total, range(len(inputs)), has_aux=True)
    gradients, result = (jax.jit(differentiated) if compiled else differentiated)(
        *map(jax.numpy.array, inputs)
    )
    assert all(isinstance(y, jax.Array) for y in leaves(result))
    assert_close(mapped(np.asarray, result), case.op(**arguments))
    assert_close([np.asarray(gradient) for gradient in gradients], expected)


def test_transformations_compose(jax):
    def f(softmax, x):
        return (softmax(x[::-1] * 2) * X[0]).sum()

    def penalty(softmax):
        return jax.jit(jax.vmap(jax.grad(lambda x: (jax.grad(f, 1)(softmax, x) ** 2).sum())))(X)

    assert_close(np.asarray(penalty(nb.softmax)), np.asarray(penalty(jax.nn.softmax)))


@pytest.mark.parametrize("name", SAMPLE)
def test_forward_mode_agrees_with_the_tapes(name, jax):
    case = case_named(name)
    f, inputs = as_function(case, cast(case.example, np.float32))
    tangents = [np.float32(normal(*x.shape, seed=3)) for x in inputs]
    _, found = jax.jit(lambda *args: jax.jvp(f, *args))(inputs, tangents)
    for tangent, expected in zip(leaves(found), leaves(nb.jvp(f, inputs, tangents)[1]), strict=True):
        if expected is not None:
            np.testing.assert_allclose(tangent, expected, 1e-4, 1e-5)


def test_the_modes_nest_in_any_order(jax):
    cube = nb.differentiable(lambda x: x**3, lambda grad, x: 3 * x * x * grad)

    def f(x):
        return nb.logsumexp(cube(nb.softmax(x)) * x)

    expected = nb.hessian(f)(X[0])
    for outer, inner in itertools.product([jax.jacfwd, jax.jacrev], repeat=2):
        np.testing.assert_allclose(outer(inner(f))(X[0]), expected, 1e-4, 1e-6)
    slopes = jax.grad(lambda x: jax.vmap(f)(x).sum())(X)
    np.testing.assert_allclose(slopes, nb.vmap(nb.grad(f))(X), 1e-4, 1e-6)


def test_seeds_may_be_traced(jax):
    slope = jax.jit(jax.grad(lambda x, step: nb.dropout(x, 0.5, 7, step).sum()))
    for step in range(2):
        assert_close(np.asarray(slope(X, step)), nb.dropout(np.ones_like(X), 0.5, 7, step))


def test_shape_functions_take_jax_arrays(jax):
    def f(x):
        return nb.squared_norm(
            nb.pad(nb.stack(nb.split(nb.transpose(x), 2)), 1, "edge") * nb.stop_gradient(x[0, 0])
        )

    assert_close(np.asarray(jax.jit(jax.grad(f))(X)), nb.grad(f)(X))


def test_a_shape_function_takes_a_sequence_of_tracers(jax):
    slope = jax.grad(lambda a: nb.reshape([(a[0], 2 * a[1]), (1.0, a[0])], -1).sum())
    assert slope(X[0]).tolist() == [2, 2, 0, 0]
    with pytest.raises(TypeError, match="pad: constant_values is traced"):
        jax.grad(lambda a: nb.pad(a, 1, constant_values=a[0]).sum())(X[0])


def test_the_tape_assigns_to_jax_arrays(jax):
    x, constant, slope = X[0, :3], X[1, :3], nb.grad(with_assignments)
    for given in (jax.numpy.array(x), constant), (x, jax.numpy.array(constant)):
        assert_close(np.asarray(slope(*given)), slope(x, constant))


def test_what_is_not_supported_is_named(jax):
    x = jax.numpy.array(X)
    with pytest.raises(np.exceptions.AxisError, match="softmax: axis 2"):
        jax.jit(lambda x: nb.softmax(x, 2))(x)
    with pytest.raises(TypeError, match="nms: the size of its result"):
        jax.jit(lambda x: nb.nms(x, x[:, 0], 0.5))(x)
    with pytest.raises(TypeError, match="axpy: y is written to, but a JAX array is immutable"):
        nb.axpy(1.0, x, x)
    with pytest.raises(NotImplementedError, match="box_iou: there is no second derivative"):
        jax.jvp(lambda a: nb.box_iou(a, X), [x], [x])
    with pytest.raises(TypeError, match="no gradient for weight"):
        jax.grad(lambda weight: nb.cross_entropy(X, X * X, weight))(x[0] ** 2)


@pytest.mark.parametrize("wide", [np.int64(2**32 + 5), np.array(2**40), np.uint64(2**64 - 1), 2**63 + 1])
def test_a_seed_and_an_offset_keep_their_64_bits(wide, jax):
    for seed, offset in (wide, 0), (3, wide):

        def total(x, seed=seed, offset=offset):
            return (y := nb.dropout(x, 0.5, seed, offset)).sum(), y

        slope, y = jax.jit(jax.grad(total, has_aux=True))(X)
        assert_close(np.asarray(y), nb.dropout(X, 0.5, int(seed), int(offset)))
        assert_close(np.asarray(slope), nb.dropout(np.ones_like(X), 0.5, int(seed), int(offset)))


def test_a_traced_seed_may_use_64_bits_with_x64(jax):
    with jax.enable_x64():
        y = jax.jit(lambda x, seed: nb.dropout(x, 0.5, seed))(X, np.uint64(2**64 - 1))
        assert_close(np.asarray(y), nb.dropout(X, 0.5, 2**64 - 1))


def test_an_index_keeps_its_64_bits(jax):
    target = np.array([0, 2**32 + 1, 3])
    for given in target, list(target), np.uint64(target):
        with pytest.raises(IndexError, match=f"cross_entropy: .*{2**32 + 1}"):
            jax.jit(lambda x, given=given: nb.cross_entropy(x, given))(X)
    slope = jax.jit(jax.grad(lambda x: nb.cross_entropy(x, target, ignore_index=target[1])))(X)
    assert_close(np.asarray(slope), nb.cross_entropy_backward(1.0, X, target, ignore_index=target[1]))
    with pytest.raises(ValueError, match=r"cross_entropy: target .*32 bits: set jax_enable_x64"):
        jax.jit(lambda first: nb.cross_entropy(X, [first, *target[1:]]))(0)
    with pytest.raises(ValueError, match=r"concatenate: arrays .*32 bits: set jax_enable_x64"):
        jax.jit(lambda first: nb.concatenate([first, target]))(np.zeros(1, np.int32))


def test_a_float64_constant_is_not_rounded(jax):
    def difference(x):
        return nb.subtract(x, np.full(4, 1 + 2.0**-30))

    assert jax.jit(difference)(np.ones(4, np.float32)).tolist() == [-(2.0**-30)] * 4

    def cubes(x):
        return (nb.multiply(x, np.full(4, 2.0)) ** 3).sum()

    curvature = jax.jit(jax.grad(lambda x: jax.grad(cubes)(x).sum()))(X)
    assert_close(np.asarray(curvature), 48 * X)


@pytest.mark.parametrize("name", ["softmax", "multiply", "linear"])
@pytest.mark.parametrize("container", [tuple, list])
def test_a_sequence_of_tracers_has_the_gradient_of_their_stack(name, container, jax):
    case = case_named(name)
    arguments = cast(case.example, np.float32)
    f, inputs = as_function(case, arguments)
    grad, expected = expected_gradients(case, arguments)
    pullback = jax.vjp(lambda *inputs: f(*map(container, inputs)), *map(jax.numpy.array, inputs))[1]
    assert_close([np.asarray(gradient) for gradient in pullback(grad)], expected)


def test_numbers_may_stand_beside_tracers(jax):
    slope = jax.jit(jax.grad(lambda a: nb.sum([np.ones(2), (a[0], 2 * a[1]), [3, a[0]]])))
    assert slope(X[0]).tolist() == [2, 2, 0, 0]


def test_no_option_and_nothing_that_is_written_to_takes_a_tracer(jax):
    def refuse_all(tracer):
        for case in all_cases():
            function, rule = case.record.forward, rule_for(case.record.forward)
            written = [*rule.updates, *["out"] * function.has_out]
            for name in [*options(function), *written] if function.arrays else ():
                arguments = case.example | {next(iter(function.arrays)): tracer, name: tracer}
                cause = "it writes to|the size of its result" + f"|{name} is traced" * (name not in written)
                with pytest.raises(TypeError, match=f"{case.name}: ({cause})"):
                    case.op(**arguments)
        return tracer

    jax.grad(refuse_all)(0.5)
    jax.eval_shape(refuse_all, 0.5)
