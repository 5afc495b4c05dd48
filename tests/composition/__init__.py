"""The tape, and the bridges to other libraries."""

import numpy as np

import numbaops as nb

from ..cases import all_cases, normal
from ..devices import leaves


def case_named(name):
    return next(case for case in all_cases() if case.name == name)


def as_function(case, arguments):
    """The op as a function of its differentiable inputs alone, and those inputs."""
    names = [name for name in case.record.gradients if isinstance(arguments.get(name), np.ndarray)]
    return lambda *inputs: case.op(**arguments | dict(zip(names, inputs))), [
        arguments[name] for name in names
    ]


def expected_gradients(case, arguments):
    """The case's upstream gradient, and what the backward gives for the inputs of `as_function`."""
    grad = case.gradient_for(arguments)
    gradients = zip(case.record.gradients, leaves(case.backward(grad, **arguments)))
    return grad, [gradient for name, gradient in gradients if isinstance(arguments.get(name), np.ndarray)]


def with_assignments(x, constant):
    """A scalar from a vector of three, by way of each kind of write to a traced array."""
    y = x * 1
    y[0] = 5.0
    y[1:] += x[:2] * constant[1:]
    y[[2]] = x[0] * 3
    y[:1] = constant[:1]
    return nb.sum(y * y) + x[2] * x[0]


def assert_gradient_is_the_slope(f, *inputs):
    """Compare the tape's gradient of a scalar function with a central difference, input by input."""
    gradients = nb.grad(f, range(len(inputs)))(*inputs)
    for i, (x, gradient) in enumerate(zip(inputs, gradients)):
        step = 1e-6 * normal(*x.shape, seed=i + 77)
        ahead, behind = (f(*inputs[:i], x + sign * step, *inputs[i + 1 :]) for sign in (1, -1))
        assert gradient.shape == x.shape
        np.testing.assert_allclose(np.sum(gradient * step) * 1e6, (ahead - behind) * 5e5, 2e-6, 1e-7)


def weighted(y, seed=0):
    """A scalar that depends on every element of `y`, an array or several, in its own way."""
    parts = [part for part in leaves(y) if part is not None and part.dtype.kind == "f"]
    return sum(nb.sum(part * normal(*part.shape, seed=seed + i + 31)) for i, part in enumerate(parts))
