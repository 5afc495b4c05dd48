"""Only type-checked: what NumPy users get. A line that ends in ``# rejected`` must be reported."""

from typing import Any, assert_type

import numpy as np
from numpy.typing import ArrayLike, NDArray

import numbaops as nb
from numbaops import reference, scalar, testing

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.int64]


def results(x: NDArray[np.float32], labels: Integers, anything: ArrayLike) -> None:
    assert_type(nb.softmax(x, axis=1), Floats)
    assert_type(nb.relu(labels), Floats)
    assert_type(nb.relu([[1.0, 2.0]]), Floats)
    assert_type(nb.relu(anything), Floats)
    assert_type(nb.add(1, x, out=x), Floats)
    assert_type(nb.softmax(nb.linear(x, x)), Floats)
    assert_type(nb.argmax(x, (0, 1)), Integers)
    assert_type(nb.topk(x, np.int64(2)), tuple[Floats, Integers])
    assert_type(nb.boxes_inside(x, 8), NDArray[np.bool_])
    assert_type(nb.one_hot(labels, 3, np.int8), NDArray[Any])
    assert_type(nb.split(labels, 2), list[NDArray[Any]])
    assert_type(nb.adam_step([x], [x], [x], [x], 1, lr=np.float32(0.1)), None)
    assert_type(scalar.logaddexp(np.float32(1), 2), float)


def gradients(x: NDArray[np.float32]) -> None:
    outputs, saved = nb.lstm_forward(x, None, None, x, x)
    assert_type(outputs, tuple[Floats, Floats, Floats])
    assert_type(nb.lstm_backward((x, None, None), x, None, None, x, x, saved=saved)[0], Floats)
    assert_type(nb.cross_entropy_backward(1.0, x, [0], reduction="sum"), Floats)
    dx, _, dbias = nb.linear_backward(x, x, x, x, out=(x, None, None))
    assert_type(dx, Floats)
    x -= 0.1 * dbias


def transforms(parameters: dict[str, Floats], x: Floats) -> None:
    def loss(parameters: dict[str, Floats], x: Floats) -> Floats:
        return nb.sum(nb.linear(x, parameters["weight"]))

    assert_type(nb.grad(loss)(parameters, x), dict[str, Floats])
    assert_type(nb.grad(lambda x: nb.sum(x * x))(x), Floats)
    assert_type(nb.grad(loss, has_aux=True)(parameters, x)[0], dict[str, Floats])
    assert_type(nb.value_and_grad(loss)(parameters, x), tuple[Floats, dict[str, Floats]])
    assert_type(nb.value_and_grad(loss, (0, 1))(parameters, x)[0], Floats)
    assert_type(nb.differentiable(loss, print)(parameters, x), Floats)
    assert_type(nb.stop_gradient(parameters), dict[str, Floats])


def mistakes(x: NDArray[np.float32]) -> None:
    nb.softmax(x, axes=1)  # rejected
    nb.softmax(x, 1.5)  # rejected
    nb.softmax(x, 1, x)  # rejected
    nb.softmax(None)  # rejected
    nb.softmax(x, out=[0.0])  # rejected
    nb.softmax_backward(x)  # rejected
    nb.softmax_backward(x, x, saved=nb.softmax_forward(x))  # rejected
    nb.sofmax(x)  # rejected
    nb.mse_loss(x, x, reduction="max")  # rejected
    nb.conv2d(x, x, padding="full")  # rejected
    _, _ = nb.linear_backward(x, x, x)  # rejected
    nb.grad(x)  # rejected
    scalar.exp(x=1.0)  # rejected
    reference.softmax(x, axes=1)  # rejected
    print(testing.check_forward)  # rejected
