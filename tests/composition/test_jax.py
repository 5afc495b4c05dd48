"""The public functions take JAX arrays, and work under its transformations."""

import numpy as np
import pytest

import numbaops as nb
from numbaops.testing import assert_close

from ..cases import cast, normal
from ..devices import leaves, mapped
from . import as_function, case_named, expected_gradients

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


def test_what_is_not_supported_is_named(jax):
    x = jax.numpy.array(X)
    with pytest.raises(np.exceptions.AxisError, match="softmax: axis 2"):
        jax.jit(lambda x: nb.softmax(x, 2))(x)
    with pytest.raises(TypeError, match="nms: the size of its result"):
        jax.jit(lambda x: nb.nms(x, x[:, 0], 0.5))(x)
    with pytest.raises(TypeError, match="axpy: y is written to, but a JAX array is immutable"):
        nb.axpy(1.0, x, x)
    with pytest.raises(TypeError, match="no gradient for target"):
        jax.grad(lambda target: nb.cross_entropy(X, target))(x)
