"""Under `value_and_grad`, programs that write to arrays and their views mean what they mean in NumPy."""

import copy
import dataclasses
from collections import OrderedDict, defaultdict

import numpy as np
import pytest
from hypothesis import given, settings

import numbaops as nb
from numbaops._autodiff.libraries import NUMPY
from numbaops._autodiff.tape import ops
from numbaops.testing import assert_close

from ..cases import normal
from . import assert_gradient_is_the_slope, weighted
from .programs import programs

X = normal(3, 4)
LARGE = 20_000  # too large to be copied


@settings(max_examples=400)
@given(programs())
def test_a_random_program_gives_numpys_value_and_its_slope(program):
    x = X.copy(order=program.order)
    value, _ = nb.value_and_grad(program)(x)
    np.testing.assert_array_equal(x, X)
    np.testing.assert_allclose(value, program(x.copy(order="K")), 1e-12, 1e-12)
    assert_gradient_is_the_slope(lambda x: program(x.copy(order=program.order)), x)


@settings(max_examples=40)
@given(programs())
def test_a_random_program_has_second_derivatives(program):
    assert_gradient_is_the_slope(lambda x: weighted(nb.grad(program)(x.copy(order=program.order))), X)


def _integrate(s):
    s = s * 1
    position, velocity = s[:1], s[1:]
    position += 0.1 * velocity
    return (s**2).sum()


def _aliased(x):
    z = y = x * 2
    y += x
    return (z * z).sum()


def _centered_by_a_helper(x):
    def center(a):
        a -= a.mean()

    y = np.exp(x)
    center(y)
    return (y * y).sum()


def _filled_by_pairs(x):
    y = np.empty((2, 2), like=x)
    y[0], y[1] = (x[0], 2.0), (x[0] * x[1], x[1])
    np.multiply(y, y, out=y)
    return nb.exp(y[0], out=y[1]).sum() + y.sum()


def _scalars_are_not_written_to(x):
    first = kept = x[0]
    first += x[1]
    return first * kept + x[0]


def _reused_constant(x):
    y, t = 0.0, np.zeros(1)
    for _ in range(3):
        y = y + x * t
        t += 1
    return y.sum()


def _edited_indices(x):
    values, indices = nb.topk(x, 1)
    indices[...] = 0
    return values.sum()


def _edited_constant_copy(x):
    y = np.exp(x)
    z = y * y
    held = nb.stop_gradient(y if hasattr(y, "storage") else y.copy())
    held += 1
    return z.sum()


def _filled_loop(x):
    y, total = np.zeros((3, 2), like=x), x[0]
    for i in range(3):
        y[i] = y[i - 1] * x[1] + total
        total += y[i, 1]
    return total


@pytest.mark.parametrize(
    "f",
    [
        _integrate,
        _aliased,
        _centered_by_a_helper,
        _filled_loop,
        _filled_by_pairs,
        _scalars_are_not_written_to,
        _reused_constant,
        _edited_indices,
        _edited_constant_copy,
        lambda x: (copy.deepcopy({"w": x})["w"] ** 2).sum(),
        lambda x: (copy.copy(x) * x).sum(),
    ],
)
def test_a_write_means_what_it_means_in_numpy(f):
    x = np.array([0.5, 0.75])
    assert_close(nb.value_and_grad(f)(x)[0], f(x.copy()))
    assert_gradient_is_the_slope(f, x)


def test_a_write_through_a_view_reaches_its_base():
    assert nb.value_and_grad(_integrate)(np.ones(2))[0] == pytest.approx(2.21)


def test_writes_work_on_a_gpu(gpu):
    def f(x):
        y = np.zeros_like(x)
        y[1:] = x[:-1] * x[1:]
        y.T[0] += x[:, 1]
        return nb.squared_norm(y)

    assert_close(nb.to_numpy(nb.grad(f)(nb.to_device(X))), nb.grad(f)(X))


def test_an_array_of_constants_still_works_with_any_function():
    def f(x):
        mask = np.zeros_like(x)
        np.fill_diagonal(mask, 2)
        nb.axpy(1.0, np.ones((3, 4)), mask)
        return (x * np.arctan(mask)).sum() + mask.prod() + float(mask[0, 0])

    assert_close(nb.grad(f)(X), np.arctan(2 * np.eye(3, 4) + 1))


@pytest.mark.parametrize("other", [np.ones(3, bool), np.ones(3, np.int8), np.ones(3, np.int64), np.True_])
def test_booleans_and_integers_promote_as_in_numpy(other):
    x = np.ones(3, np.float32)
    for f in (lambda x: x * other), (lambda x: np.where(x > 0, x, other)), (lambda x: x * (x > 0)):
        assert nb.vjp(f, x)[0].dtype == f(x).dtype


@pytest.mark.parametrize("make", [np.copy, np.asfortranarray, lambda x: np.broadcast_to(x[:1], x.shape)])
@pytest.mark.parametrize("place", [(0, 0), (0, LARGE // 3), (0, -1)])
def test_a_change_of_one_element_of_a_large_constant_is_detected(make, place):
    constant = make(np.ones((2, LARGE + 1)))

    def f(x):
        y = x * constant
        (constant if constant.base is None else constant.base)[place] = -1
        return y.sum()

    with pytest.raises(RuntimeError, match="multiply: b was changed in place"):
        nb.grad(f)(1.0)


def test_a_large_constant_may_change_if_the_backward_does_not_read_it():
    noise = np.ones(LARGE)

    def f(x):
        y = x + noise
        noise[:] = 2
        return y.sum()

    assert nb.grad(f)(1.0) == LARGE


@pytest.mark.parametrize("size", [3, LARGE])
def test_what_an_ops_pullback_saved_cannot_be_changed(size):
    x, grad = normal(size), np.ones(size)
    expected = nb.tanh_backward(grad, x)
    overwritten = x.copy()
    assert_close(nb.vjp(nb.tanh, overwritten, out=overwritten)[1](grad), expected)

    (_, indices), pullback = nb.vjp(nb.topk, x, 1)
    indices[:] = np.argmin(x)
    assert pullback((np.ones(1), None))[np.argmax(x)] == 1

    for op, edit in (
        (nb.softmax, lambda x, y: y),
        (nb.tanh, lambda x, y: x),
        (lambda x: x * x, lambda x, y: x),
    ):
        argument = x.copy()
        y, pullback = nb.vjp(op, argument)
        expected = pullback(x)
        edit(argument, y)[...] *= 2
        try:
            assert_close(pullback(x), expected)
        except RuntimeError as error:
            assert "changed in place" in str(error)


def test_the_result_of_vjp_is_the_callers_to_edit():
    y, pullback = nb.vjp(lambda x: nb.softmax(x), X)
    expected = pullback(X)
    y[...] = 0
    assert_close(pullback(X), expected)


def test_a_users_pair_may_reuse_its_buffers():
    result, gradient = np.empty(2), np.empty(2)
    square = nb.differentiable(
        lambda x: np.multiply(x, x, out=result), lambda grad, x: np.multiply(2 * x, grad, out=gradient)
    )
    assert_close(nb.grad(lambda x: (square(x) * square(x)).sum())(X[0, :2]), 4 * X[0, :2] ** 3)


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


@dataclasses.dataclass(frozen=True)
class Layer:
    w: np.ndarray


@pytest.mark.parametrize(
    ("tree", "get"),
    [
        (OrderedDict(w=X), lambda p: p["w"]),
        (defaultdict(list, w=X), lambda p: p["w"]),
        (Attributes(w=X), lambda p: p.w),
        (Layer(X), lambda p: p.w),
    ],
)
def test_containers_keep_their_class(tree, get):
    gradient = nb.grad(lambda p: (get(p) * get(p)).sum())(tree)
    assert type(gradient) is type(tree) and get(tree) is X
    assert_close(get(gradient), 2 * X)


@pytest.mark.parametrize("x", [[np.ma.masked_less(X, 0)], X.view(np.matrix)])
def test_an_argument_whose_class_changes_its_meaning_is_refused(x):
    with pytest.raises(TypeError, match=r"mask|matrix"):
        nb.grad(lambda x: nb.sum(x[0]))(x)


@pytest.mark.parametrize("start", [lambda a: a, lambda a: a.T, lambda a: a[::-1, 1:]])
@pytest.mark.parametrize(
    "view",
    [np.rot90, np.atleast_3d, lambda a: np.vsplit(a, [1])[1], lambda a: a.diagonal(), lambda a: a.real],
)
def test_any_view_of_a_new_array_sees_later_writes(view, start):
    def f(x):
        a = np.zeros_like(x)
        seen = view(start(a))
        a += x * x
        return weighted(seen)

    assert_gradient_is_the_slope(f, X)
    assert_close(nb.jit(nb.value_and_grad(f))(X), (f(X), nb.grad(f)(X)))


def test_a_write_through_any_view_reaches_the_new_array():
    def f(x):
        a = np.zeros_like(x)
        np.fill_diagonal(a, 2)
        np.fliplr(a)[0] = x[1]
        return weighted(a * x)

    assert_gradient_is_the_slope(f, X)


def _rows(x):
    return sum((x[i] * x[i]).sum() for i in range(len(x)))


def _picked_rows(x):
    return sum((x[[i, i]] * 2).sum() for i in range(len(x)))


def _recurrence(x):
    y = np.zeros_like(x)
    for i in range(len(x)):
        y[i] = y[i - 1] * 0.5 + x[i]
        y[i][::2] *= 0.5
    return y.sum()


@pytest.mark.parametrize("f", [_rows, _picked_rows, _recurrence])
def test_a_loop_over_rows_makes_a_fixed_number_of_whole_arrays(f, monkeypatch):
    x, sizes = normal(200, 10), []

    def counted(function):
        def call(*args, **kwargs):
            result = function(*args, **kwargs)
            sizes.append(np.size(result))
            return result

        return call

    for owner, name in (NUMPY, "full"), (NUMPY, "duplicate"), (ops, "add"):
        monkeypatch.setattr(owner, name, counted(getattr(owner, name)))
    assert_gradient_is_the_slope(f, x)
    assert 1 <= sizes.count(x.size) <= 5


@pytest.mark.parametrize("name, value", [("shape", (2, 2)), ("dtype", np.int64)])
def test_a_traced_array_keeps_its_shape_and_dtype(name, value):
    with pytest.raises(AttributeError, match=f"the {name} of a traced array cannot be assigned"):
        nb.grad(lambda x: setattr(x * 1, name, value))(np.ones(4))
