"""Jitted functions of GPU arrays."""

import numpy as np
import pytest

import numbaops as nb

from ..cases import normal
from ..devices import through_device
from .checks import assert_same, check
from .test_numpy_semantics import MOVES, evaluated, executed

pytestmark = pytest.mark.usefixtures("gpu")


def check_on_gpu(f, *args):
    """A GPU gives 0-d arrays where NumPy gives scalars."""

    def on_host(*args):
        results = f(*args)
        return results if results is None else tuple(map(np.asarray, results))

    check(on_host, *args, jitted=through_device(nb.jit(f)))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int64])
@pytest.mark.parametrize(
    "source",
    [
        MOVES,
        "a * b + 1, a[0] * b, np.where(a > b, a, b), a.sum(0), a.max(), a @ b.T, np.zeros_like(a) + 1",
        "a.astype(np.float64) * 2, a.astype(np.int32), a.astype(bool), (a > 0) & (b > 0)",
    ],
)
def test_an_expression_gives_what_it_does_on_the_host(source, dtype):
    check_on_gpu(evaluated(source), *[(3 * normal(3, 4, seed=seed)).astype(dtype) for seed in (0, 1)])


@pytest.mark.parametrize(
    "source",
    [
        "a[i] = b[:2]; b[1:] = b[:-1]; a[a > 0] = 0; return a[:, i], b[i[0]]",
        "a[...], b[...] = b * 2, a * 2; nb.axpy(2.0, a, b)",
    ],
)
def test_writes_reach_the_arguments(source):
    check_on_gpu(executed(source), normal(3, 4), normal(3, 4, seed=1), np.array([2, -3]))


def test_a_training_step_takes_run_time_numbers():
    def step(w, b, x, lr, count):
        value, grads = nb.value_and_grad(lambda w, b: (np.tanh(x @ w + b) ** 2).mean(), (0, 1))(w, b)
        w -= lr / count * grads[0]
        b[0] = lr
        return value, b[0]

    arrays = [normal(*shape).astype(np.float32) for shape in [(4, 2), (2,), (3, 4)]]
    check_on_gpu(step, *arrays, 0.5, 2)


def test_a_counter_on_the_host_is_read_before_it_is_written():
    @nb.jit
    def f(x, count):
        y = x * count
        count += 1
        return y

    count = np.array(2.0)
    assert_same(nb.to_numpy(f(nb.to_device(np.ones(3)), count)), np.full(3, 2.0))
    assert count == 3


def test_an_array_that_is_closed_over_may_be_replaced():
    w, x = nb.to_device(np.ones(3)), nb.to_device(normal(3))
    f = nb.jit(lambda x: nb.multiply(x, w))
    f(x)
    w = nb.to_device(np.full(3, 2.0))
    assert_same(nb.to_numpy(f(x)), 2 * normal(3))


def test_a_bad_index_raises_and_the_program_works_afterwards():
    f, x = through_device(nb.jit(lambda x, i: x[i])), normal(3, 4)
    with pytest.raises(IndexError, match="9"):
        f(x, np.array([9]))
    assert_same(f(x, np.array([2])), x[[2]])
