"""`elementwise` makes a full op of a user's formula. `cases/user.py` holds such ops to the contracts."""

import copy
import inspect
import math
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest

import numbaops as nb
from numbaops import scalar
from numbaops._ops.elementwise.user import PICKLE_FORMAT, restore
from numbaops.testing import assert_close

from ..cases import normal, uniform
from ..cases.user import gates, mish
from ..core.scripts import run
from . import assert_gradient_is_the_slope, weighted

pytestmark = pytest.mark.xdist_group("user")

X, ALPHA = normal(3, 4), uniform(3, 4, low=0.5, high=2)


@nb.elementwise
def snake(x, alpha=1.0):
    """Snake."""
    return x + np.sin(alpha * x) ** 2 / alpha


def snake_slopes(x, alpha):
    return 1 + np.sin(2 * alpha * x), x * np.sin(2 * alpha * x) / alpha - (np.sin(alpha * x) / alpha) ** 2


def rounding():
    """A straight-through estimator, with a slope of its own choosing."""
    op = nb.elementwise(lambda x, step=0.5: np.rint(x / step) * step)
    op.define_backward(lambda grad, x, step: (grad * np.tanh(x), 0))
    return op


def test_an_op_takes_defaults_keywords_and_out():
    out = np.empty_like(X)
    assert snake(alpha=ALPHA, x=X, out=out) is out
    assert_close(out, snake.__wrapped__(X, ALPHA))
    assert_close(snake(X), snake.__wrapped__(X))
    dx, dalpha = snake_slopes(X, 1.0)
    assert_close(snake.backward(ALPHA, X), (ALPHA * dx, (ALPHA * dalpha).sum()))
    assert (snake.__name__, snake.__doc__) == ("snake", "Snake.")
    assert str(inspect.signature(snake)) == "(x, alpha=1.0, *, out=None)"


@pytest.mark.parametrize(("given", "result"), [("f2", "f2"), ("f4", "f4"), ("i4", "f8"), ("?", "f8")])
def test_an_op_has_the_dtypes_of_ours(given, result):
    x = np.arange(3).astype(given)
    assert mish(x).dtype == mish.backward(x, x).dtype == gates(x)[1].dtype == nb.tanh(x).dtype == result
    assert_close(mish(x), mish.__wrapped__(x.astype(float)).astype(result))


def test_an_op_may_have_the_name_of_one_of_ours():
    @nb.elementwise
    def add(a, b):
        return a * b

    assert_close(nb.grad(lambda v: (v + v).sum() + add(v, v).sum())(X), 2 + 2 * X)
    assert_close(nb.jit(lambda v: add(v, v) + v)(X), X * X + X)


def test_a_parameter_may_have_any_name():
    def f(self, grad, type, x, x_, _x, lambda_, like):
        return self + 2 * grad + 3 * type + 4 * x + 5 * x_ + 6 * _x + 7 * lambda_ + 8 * like

    op, named = nb.elementwise(f), {name: X + k for k, name in enumerate(inspect.signature(f).parameters)}
    assert_close(op(**named), f(**named))
    with pytest.raises(ValueError, match="and lambda_"):
        op(**named | {"lambda_": np.ones(7)})


def test_the_numbers_that_a_formula_reads_name_its_kernel_in_every_process():
    script = """
        import os
        K = float(os.environ["K"])
        scaled = nb.elementwise(lambda x: x * K)
        shifted = (lambda k: nb.elementwise(lambda x: x + k))(K)
        print(scaled(np.ones(2))[0], shifted(np.ones(2))[0], scaled.record.key)
    """
    (*two, key), (*three, other_key) = (run(script, K=k).split() for k in (2, 3))
    assert (two, three) == (["2.0", "3.0"], ["3.0", "4.0"])
    assert other_key != key == nb.elementwise(lambda x: x * 2).record.key


def test_a_formula_may_call_other_ops_and_plain_functions():
    def halved(x):
        return x / 2

    op = nb.elementwise(
        lambda x: snake(halved(x)) + gates(x, sharpness=2)[0] + gates.backward((x, None), x)[0]
    )
    opened = 1 / (1 + np.exp(-X))
    expected = snake.__wrapped__(X / 2) + gates.__wrapped__(X, 2)[0] + X * opened * (1 + X * (1 - opened))
    assert_close(op(X), expected)


@pytest.mark.parametrize(
    ("f", "x"), [(lambda x: 1 / (1 + np.exp(-x)), -200), (lambda x: np.where(x > 0, np.sqrt(x), 0), -1)]
)
def test_zero_times_infinity_is_no_slope(f, x):
    op, x = nb.elementwise(f), np.float32([x])
    assert op.backward(np.ones_like(x), x) == 0
    assert nb.grad(lambda x: nb.grad(lambda x: op(x)[0])(x)[0])(x) == 0


def test_a_nan_that_is_taken_stays_in_the_gradient():
    assert np.isnan(mish.backward(np.ones(1), np.array([np.nan]))).all()


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x if x > 0 else 0, r"cannot branch .* np\.where"),
        (lambda x: max(x, 0), r"cannot branch .* np\.maximum"),
        (lambda x: math.exp(x), "not math's"),
        (lambda x: x * X, r"shape \(3, 4\): make it a parameter"),
        (lambda x: X * x, r"shape \(3, 4\): make it a parameter"),
        (lambda x: x * 1j, "real numbers, not 1j"),
        (lambda x: np.sum(x), r"cannot use numpy\.sum"),
        (lambda x: nb.softmax(x), "cannot use softmax"),
        (lambda x: np.spacing(x), "cannot use spacing"),
        (lambda x: x & x, "take comparisons"),
        (lambda x: x.astype(int), "cannot convert to int64"),
        (lambda x: None, "must return a number"),
        (lambda x: [x], "must return a number"),
    ],
)
def test_what_a_formula_cannot_do_is_explained(f, message):
    with pytest.raises(TypeError, match=f"^<lambda>: .*{message}"):
        nb.elementwise(f)(X)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (3, "must be a Python function"),
        (lambda: 1, "one or more positional"),
        (lambda *x: 1, "one or more positional"),
        (lambda x, out: 1, "named out"),
        (lambda x, mode="fast": 1, "default of mode must be a number"),
    ],
)
def test_a_function_of_the_wrong_form_is_refused(f, message):
    with pytest.raises(TypeError, match=f"^elementwise: .*{message}"):
        nb.elementwise(f)


def test_a_hand_derived_backward_serves_wherever_the_op_is_used():
    op = rounding()
    assert_close(op.backward(ALPHA, X, ALPHA), (ALPHA * np.tanh(X), 0 * X))
    outer = nb.elementwise(lambda x: 3 * op(x))
    for f in lambda x: 3 * op(x, ALPHA).sum(), lambda x: outer(x).sum():
        assert_close(nb.grad(f)(X), 3 * np.tanh(X))
        assert_close(nb.jit(nb.grad(f))(X), 3 * np.tanh(X))
    assert_close(nb.grad(nb.grad(outer))(0.3), 3 / np.cosh(0.3) ** 2)


def test_a_backward_may_be_defined_late_and_call_its_own_op():
    op = nb.elementwise(lambda x: np.exp(x))
    assert_close(op.backward(ALPHA, X), ALPHA * np.exp(X))

    @op.define_backward
    def backward(grad, x):
        return op.backward(grad, x) + op(x)

    assert backward is op.backward
    assert_close(backward(ALPHA, X), (ALPHA + 1) * np.exp(X))


def test_a_backward_gives_a_gradient_for_each_parameter():
    op = nb.elementwise(lambda a, b: a * b)
    op.define_backward(lambda grad, a, b: grad)
    with pytest.raises(TypeError, match="_backward: it must give a gradient for each of 2 parameters, not 1"):
        op(X, X)


def test_compiled_code_takes_an_op_with_its_defaults():
    @numba.njit
    def both(x):
        return gates(x)[0], mish.backward(x, x)

    x = np.float32(X)
    assert_close(both(x), (gates(x)[0], mish.backward(x, x)))


def test_a_backward_has_a_gradient_for_each_item_of_its_grad():
    assert_gradient_is_the_slope(lambda g, x: weighted(gates.backward((None, g), x, ALPHA)), ALPHA, X)


def test_derivatives_go_on():
    assert_close(nb.grad(nb.grad(nb.grad(snake)))(0.7), -4 * np.sin(1.4))


def test_jit_fuses_an_op_with_its_neighbours():
    op = nb.elementwise(lambda x: x * nb.exp(1.0))  # first used under jit, with an op of a constant

    def loss(x, alpha):
        return (snake(op(x), alpha) * gates(x)[1]).sum()

    jitted = nb.jit(nb.value_and_grad(loss, (0, 1)))
    jitted(X, ALPHA)
    assert_close(jitted(ALPHA, 2 * ALPHA), nb.value_and_grad(loss, (0, 1))(ALPHA, 2 * ALPHA))
    assert re.search(r"snake.*gates|gates.*snake", jitted.explain(X, ALPHA))


def test_threads_may_race_to_the_first_call():
    op = nb.elementwise(lambda x: x * np.tanh(np.logaddexp(x, 0)))
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda x: op.backward(x, x), [X] * 8):
            assert_close(found, mish.backward(X, X))


def test_an_op_that_can_be_imported_pickles_by_name():
    assert pickle.loads(pickle.dumps((mish, mish.backward))) == (mish, mish.backward)
    assert copy.deepcopy(mish) is mish


def assert_rounds(op):
    assert_close(op(X, step=ALPHA), np.rint(X / ALPHA) * ALPHA)
    assert_close(op.backward(ALPHA, X, ALPHA), (ALPHA * np.tanh(X), 0 * X))
    assert str(inspect.signature(op)) == "(x, step=0.5, *, out=None)"


def test_any_other_op_pickles_by_value():
    assert_rounds(pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(rounding())))))


def test_a_pickle_of_format_1_opens():
    """It holds `rounding`'s op, a sum of our backwards, and `test_formulas.chosen` with NumPy's values."""
    stored = Path(__file__).with_name("elementwise_1.pickle").read_bytes()
    op, backwards, chosen, arguments, expected = pickle.loads(stored)
    assert_rounds(op)
    assert backwards.record.gradients == ("x",)
    np.testing.assert_allclose(chosen(*arguments), expected, 1e-13)


def test_a_pickle_of_a_later_format_is_refused():
    with pytest.raises(ValueError, match=r"newer numbaops.*upgrade"):
        restore(PICKLE_FORMAT + 1, *rounding().__reduce__()[1][1:])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sine_and_cosine_vectorise_in_a_users_loop(name, dtype):
    f = getattr(scalar, name)

    @numba.njit
    def loop(x, y):
        for i in range(x.size):
            y[i] = f(x[i])

    x, y = np.linspace(-9, 9, 200, dtype=dtype), np.empty(200, dtype)
    x[5] = 1e20  # one lane needs the C library
    loop(x, y)
    assert_close(y, getattr(np, name)(x))
    assert re.search(r"call .*@llvm\.fma\.v\d+f", loop.inspect_llvm(loop.signatures[0]))
