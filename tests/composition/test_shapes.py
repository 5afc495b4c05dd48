"""The shape functions give NumPy's results on every kind of array, and their transposes as gradients."""

import numpy as np
import pytest

import numbaops as nb
from numbaops.testing import assert_close

from ..cases import normal
from ..devices import leaves
from . import assert_gradient_is_the_slope, weighted

X = normal(2, 3, 4)

CALLS = {
    "reshape": lambda xp, x: xp.reshape(x, (4, -1)),
    "reshape in Fortran order": lambda xp, x: xp.reshape(x, [6, 4], order="F"),
    "transpose": lambda xp, x: (xp.transpose(x), xp.transpose(x, (1, -1, 0))),
    "flip": lambda xp, x: (xp.flip(x), xp.flip(x, -1), xp.flip(x, (0, 1))),
    "broadcast_to": lambda xp, x: xp.broadcast_to(xp.reshape(x, (6, 1, 4)), (2, 6, 3, 4)),
    "concatenate": lambda xp, x: (xp.concatenate([x, xp.flip(x)], -2), xp.concatenate((x, x), None)),
    "stack": lambda xp, x: xp.stack([x, xp.flip(x)], -1),
    "split": lambda xp, x: xp.split(x, 2, 2) + xp.split(x, [1, -1, 9], 1)[1:],
    "split into parts that overlap": lambda xp, x: xp.split(x, [3, 1], -1),
    "pad": lambda xp, x: (xp.pad(x, 1), xp.pad(x, [(0, 0), (1, 2), (3, 0)], constant_values=(2.5, -1))),
    **{
        f"pad by {mode}": lambda xp, x, mode=mode: xp.pad(x, (1, 5), mode)
        for mode in ("edge", "reflect", "symmetric", "wrap")
    },
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def assert_equal(actual, expected):
    for a, b in zip(leaves(actual), leaves(expected), strict=True):
        np.testing.assert_array_equal(nb.to_numpy(a), b, strict=True)


@each_call
def test_results_are_numpys(call):
    assert_equal(call(nb, X), call(np, X))
    assert_equal(call(nb, X.tolist()), call(np, X))
    assert_equal(nb.vjp(lambda x: call(np, x), X)[0], call(np, X))


@each_call
def test_first_and_second_derivatives_are_slopes(call):
    def f(x):
        return weighted([y * y for y in leaves(call(nb, x))])

    assert_gradient_is_the_slope(f, X)
    assert_gradient_is_the_slope(lambda x: weighted(nb.grad(f)(x)), X)


@each_call
def test_a_gpu_gives_the_same(call, gpu):
    def f(x):
        return sum(nb.squared_norm(y) for y in leaves(call(nb, x)))

    assert_equal(call(nb, nb.to_device(X)), call(np, X))
    assert_close(nb.to_numpy(nb.grad(f)(nb.to_device(X))), nb.grad(f)(X))


@each_call
@pytest.mark.xdist_group("torch")
def test_tensors_give_the_same(call, torch):
    assert_equal(call(nb, torch.tensor(X)), call(np, X))
    assert torch.autograd.gradcheck(
        lambda x: tuple(leaves(call(nb, x))), torch.tensor(X, requires_grad=True), fast_mode=True
    )


def test_vjp_treats_a_shape_function_as_an_op():
    assert_equal(nb.vjp(nb.reshape, X, (6, 4))[1](X.reshape(6, 4)), X)


def test_stop_gradient_holds_at_every_level():
    def f(x):
        return (x * nb.stop_gradient({"x": x})["x"]).sum()

    assert_equal(nb.grad(f)(X), X)
    assert not nb.grad(lambda x: nb.grad(f)(x).sum())(X).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nb.concatenate([x, x.T]), "concatenate: arrays have shapes"),
        (lambda x: nb.concatenate([]), "concatenate: arrays is empty"),
        (lambda x: nb.stack([x, x[0]]), "stack: arrays must have one shape"),
        (lambda x: nb.split(x, 2, 1), "split: an axis of length 3"),
        (lambda x: nb.pad(x, -1), "pad: pad_width"),
        (lambda x: nb.pad(x, 1, "mean"), "pad: mode 'mean'"),
        (lambda x: nb.reshape(x, 5), "reshape"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        nb.vjp(call, X)


def test_a_shape_may_be_a_0d_array():
    assert nb.reshape(np.ones((2, 3)), np.array(6)).shape == (6,)
