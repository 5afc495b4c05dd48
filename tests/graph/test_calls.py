"""Calling a jitted function: its arguments, results, errors, cache and reports."""

import collections
import copy
import dataclasses
import pickle
import re
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import numbaops as nb
from numbaops._graph.jitted import MOST_PROGRAMS

from ..cases import normal
from .checks import assert_same, check, counted

X, Y = normal(3, 4), normal(3, 4, seed=1)
Pair = collections.namedtuple("Pair", "a b")


@dataclasses.dataclass
class Layer:
    w: np.ndarray
    name: str = "layer"


@nb.jit
def doubled(x):
    return x * 2


def _tripled(x, factor=3):
    return x * factor


class Model:
    @nb.jit(static_argnums=0)
    def forward(self, x):
        return x * 2


# Arguments and results


def test_containers_go_in_and_come_out():
    def f(tree, *rest, scale):
        pair, (layer,) = tree["pair"], tree["list"]
        total = pair.a * scale + rest[0]
        return {"pair": Pair(total, None), "layer": Layer(layer.w * pair.b, layer.name)}, [True, "text", 1.5]

    jitted, traces = counted(f)
    for x, y in (X, Y), (Y, X):
        tree = collections.OrderedDict(pair=Pair(x, 2.0), list=[Layer(y)])
        assert_same(jitted(tree, y, scale=3), f(tree, y, scale=3))
    assert len(traces) == 1


def test_the_order_of_keys_and_keywords_does_not_mix_up_arrays():
    f = nb.jit(lambda d, a, b: (d["a"] - d["b"], a - b))
    assert_same(f({"a": X, "b": Y}, a=X, b=Y), (X - Y, X - Y))
    assert_same(f({"b": X, "a": Y}, b=X, a=Y), (Y - X, Y - X))


def test_an_attribute_that_is_not_a_field_is_static():
    first, second = Layer(X), Layer(X)
    first.scale, second.scale = 2, 3
    f = nb.jit(lambda layer: layer.w * layer.scale)
    assert_same((f(first), f(second)), (2 * X, 3 * X))
    second.scale = Y
    with pytest.raises(TypeError, match=r"a Layer .* not one of its fields"):
        f(second)


def test_numbers_are_run_time_values():
    def f(x, lr, step, seed):
        return nb.dropout(x, 0.5, seed + step) * lr / (1 - 0.9**step), step + 1, lr * 2, step > 1

    jitted, traces = counted(f)
    for numbers in (0.1, 1, 7), (0.25, 2, 2**40):
        check(f, X.astype(np.float32), *numbers, jitted=jitted)
    assert len(traces) == 1
    with pytest.raises(ValueError, match=r"^dropout: seed"):
        jitted(X.astype(np.float32), 0.1, 1, -5)


def test_a_run_time_option_may_have_to_lie_beyond_a_static_one():
    check(lambda x, high: nb.clip(x, 0.75, high), X, 1.0)


def test_a_static_value_is_keyed_by_type_and_value():
    f, traces = counted(lambda x, s: (x * 2, repr(s)), static_argnums=1)
    values = 1, True, 1.0, 0.0, -0.0, (1,), (True,), "1", None, float("nan")
    with pytest.warns(RuntimeWarning, match="traced"):
        assert [f(X, s)[1] for s in values * 2] == list(map(repr, values * 2))
    assert len(traces) == len(values)


@pytest.mark.parametrize(
    "options", [{"static_argnums": 1}, {"static_argnums": [-1]}, {"static_argnames": "axis"}]
)
def test_a_static_argument_may_come_by_position_or_by_name(options):
    f = nb.jit(lambda x, axis=0: x.sum(axis), **options)
    assert_same((f(X), f(X, 1), f(X, axis=1)), (X.sum(0), X.sum(1), X.sum(1)))


def test_arguments_that_cannot_be_traced_are_named():
    with pytest.raises(TypeError, match="shape is static, so it must be hashable"):
        nb.jit(lambda x, shape: x, static_argnums=1)(X, [1])
    with pytest.raises(TypeError, match=r"p\['rng'\] is a Generator.*static_argnums"):
        nb.jit(lambda p: p)({"rng": np.random.default_rng()})
    with pytest.raises(TypeError, match="x has dtype complex128"):
        doubled(X + 1j)
    with pytest.raises(TypeError, match="mask"):
        doubled(np.ma.masked_less(X, 0))
    with pytest.raises(ValueError, match="static_argnames holds 'axis'"):
        nb.jit(_tripled, static_argnames="axis")


@pytest.mark.parametrize(
    "f",
    [
        lambda x, n: x.reshape(n, -1),
        lambda x, n: x.sum(n),
        lambda x, n: nb.softmax(x, axis=n),
        lambda x, n: x[:n],
        lambda x, n: x if n > 0 else -x,
        lambda x, n: [x for _ in range(n)],
        lambda x, n: np.zeros(n, like=x),
        lambda x, n: np.zeros(n),
        lambda x, n: np.ones((n, 2)),
        lambda x, n: np.arange(n),
        lambda x, n: np.concatenate([x, x], n),
        lambda x, n: nb.topk(x, n),
    ],
)
def test_a_run_time_value_cannot_be_a_shape_an_axis_or_a_condition(f):
    with pytest.raises(TypeError, match="static_argnums"):
        nb.jit(f)(X, 1)
    check(f, X, 1, jitted=nb.jit(f, static_argnums=1))


def _read_only(x):
    return np.broadcast_to(x, x.shape)


def _unaligned(x):
    return np.frombuffer(bytearray(1) + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def _strided(x):
    return np.repeat(x[::-1], 2, 1)[::-1, ::2]


@pytest.mark.parametrize("arranged", [np.asfortranarray, _strided, _unaligned, _read_only])
def test_arguments_may_have_any_layout(arranged):
    assert_same(doubled(arranged(X)), 2 * X)
    target, step = arranged(X.copy()), nb.jit(lambda w, g: w.__isub__(g))
    if arranged is _read_only:
        with pytest.raises(ValueError, match="w is written to, but it is read-only"):
            step(target, Y)
    else:
        assert step(target, Y) is target
        assert_same(target, X - Y)


def test_a_later_call_never_overwrites_an_earlier_result():
    def f(w, x):
        old = w.copy()
        w += x
        y = w * 2
        return old, y, y.copy(), w + 0, np.ones(3), np.zeros_like(x)

    jitted, w = nb.jit(f), X.copy()
    first = jitted(w, Y)
    kept = copy.deepcopy(first)
    second = jitted(w, X)
    assert_same(first, kept)
    arrays = [*first, *second, w]
    assert not any(np.shares_memory(a, b) for k, a in enumerate(arrays) for b in arrays[:k])


def test_a_result_that_hides_arrays_in_an_object_is_refused():
    for f in (lambda x: types.SimpleNamespace(y=x * 2)), (lambda x: (x * k for k in range(2))):
        with pytest.raises(TypeError, match="must be returned in tuples"):
            nb.jit(f)(X)


# Writes


def _swapped(a, b):
    a[...], b[...] = b.copy(), a.copy()


def _shifted(a, b):
    a[1:] = a[:-1]
    b[:, ::-1] += b


def _transposed(a, b):
    a[:, :3] = a[:, :3].T * 2
    b -= b.mean(0)


def _by_ops(a, b):
    assert nb.tanh(a, out=a) is a
    nb.axpy(2.0, a, b)
    nb.softmax(b[0], out=a[1])
    return np.multiply(a, b, out=b)


def _alike(a, b):
    a[...] = b[...] = a * b


@pytest.mark.parametrize("f", [_swapped, _shifted, _transposed, _by_ops, _alike])
def test_writes_reach_the_arguments(f):
    check(f, X, Y)


def test_overlapping_arguments_mean_what_they_do_in_numpy():
    def f(a, b):
        a += 1
        return b * 2

    x = X.copy()
    with pytest.warns(RuntimeWarning, match="overlaps"):
        assert_same(nb.jit(f)(x[1:], x[:2]), 2 * (X[:2] + np.array([[0], [1]])))


def test_a_change_of_a_container_is_refused():
    with pytest.raises(TypeError, match="changes the container p"):
        nb.jit(lambda p: p.update(w=p["w"] * 2))({"w": X})


# Errors


@pytest.mark.parametrize(
    "pick", [lambda w, i: nb.embedding(i, w), lambda w, i: w[i], lambda w, i: nb.cross_entropy(w[:2], i)]
)
def test_a_bad_index_raises_at_replay_and_later_writes_do_not_happen(pick):
    def f(w, other, indices):
        new = other * 2
        picked = pick(w, indices)
        other[...] = new
        return picked

    jitted, good, bad, other = nb.jit(f), np.array([0, 2]), np.array([0, 9]), Y.copy()
    check(f, X, Y, good, jitted=jitted)
    with pytest.raises(IndexError) as plain:
        f(X, other, bad)
    with pytest.raises(IndexError, match="9") as replayed:
        jitted(X, other, bad)
    assert str(replayed.value) == str(plain.value) or "axis 0" in str(plain.value)  # NumPy's own wording
    assert_same(other, Y)
    check(f, Y, X, good, jitted=jitted)


def test_an_error_while_tracing_points_to_the_users_line():
    def f(x):
        return nb.matmul(x, x)

    with pytest.raises(ValueError, match=r"^matmul") as caught:
        nb.jit(f)(X)
    assert f"{__file__}:{f.__code__.co_firstlineno + 1}: return nb.matmul(x, x)" in caught.value.__notes__[0]
    assert_same(nb.relu(X), np.maximum(X, 0))


def test_a_traced_array_that_is_kept_is_refused():
    kept = []
    nb.jit(kept.append)(X)
    for use in nb.relu, np.asarray, doubled, nb.jit(lambda _: kept[0] + 1):
        with pytest.raises(TypeError, match="kept after"):
            use(kept[0] if use in (nb.relu, np.asarray, doubled) else X)


# Nesting and threads


def _loss(x):
    return (np.tanh(x) * x).sum()


def _pulled(f):
    return lambda x: nb.vjp(f, x)[1](1.0)


def _summed(f):
    return lambda x: f(x).sum()


@pytest.mark.parametrize("derivative", [nb.grad, _pulled])
def test_it_nests_with_itself_and_with_derivatives(derivative):
    jit, first, second = nb.jit, derivative(_loss)(X), nb.grad(_summed(nb.grad(_loss)))(X)
    for f in jit(derivative(_loss)), derivative(jit(_loss)), jit(jit(derivative(jit(_loss)))):
        assert_same(f(X), first)
    for f in jit(derivative(_summed(jit(derivative(_loss))))), derivative(_summed(jit(derivative(_loss)))):
        assert_same(f(X), second)


def test_an_inner_function_may_close_over_traced_arrays():
    def loss(w):
        return nb.jit(lambda x: x * w)(Y).sum()

    assert_same((nb.grad(loss)(X), nb.jit(nb.grad(loss))(X)), (Y, Y))


def test_many_threads_share_one_trace_and_get_their_own_results_and_errors():
    def f(x, indices):
        return nb.embedding(indices, nb.softmax(x * 2)) * 2

    jitted, traces = counted(f)

    def work(seed):
        x, indices = normal(50, 40, seed=seed), np.array([seed, 1])
        expected = f(x, indices)  # not recorded, even while another thread traces
        for _ in range(100):
            assert_same(jitted(x, indices), expected)
            with pytest.raises(IndexError, match=str(100 + seed)):
                jitted(x, np.array([100 + seed, 1]))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert len(traces) == 1


# The cache, and the rest


def test_it_keeps_a_bounded_number_of_programs_and_warns_once():
    f = nb.jit(lambda scale, batch: batch["x"] * scale)
    with pytest.warns(RuntimeWarning, match=r"batch\['x'\] was a float64 array of shape") as caught:
        for length in range(2, MOST_PROGRAMS + 8):
            assert_same(f(2.0, {"x": np.ones(length)}), np.full(length, 2.0))
    assert [warning.filename for warning in caught] == [__file__]
    assert len(f._programs) == MOST_PROGRAMS


def test_it_can_be_switched_off(monkeypatch):
    monkeypatch.setenv("NUMBAOPS_DISABLE_JIT", "1")
    assert nb.jit(lambda x: type(x))(X) is np.ndarray


def test_a_compiled_function_checks_its_shapes():
    native = doubled.compile(X)
    assert_same(native(Y), 2 * Y)
    with pytest.raises(ValueError, match=r"x is .* \(4, 3\)"):
        native(X.T)
    with pytest.raises(TypeError, match="float32"):
        native(X.astype(np.float32))


def test_reports_list_the_steps_and_change_nothing():
    @nb.jit
    def step(w, x):
        w -= np.tanh(x) * 2
        return nb.softmax(w)

    w = X.copy()
    text, timed = step.explain(w, Y), step.profile(w, Y)
    assert re.search(
        r"2 steps.* arena of [\d,]+ bytes\n.*fused\[tanh, multiply, subtract\].*\n.*softmax", text
    )
    assert len(re.findall(r"\d+\.\d\d µs .*=", timed)) == 2
    assert_same(w, X)


def test_it_can_be_pickled():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert pickle.loads(pickle.dumps(Model.forward)) is Model.forward
    f = nb.jit(_tripled, static_argnames="factor")
    f(X)
    assert_same(pickle.loads(pickle.dumps(f))(X, 4), 4 * X)
    assert_same(Model().forward(X), 2 * X)


def test_a_list_of_run_time_indices_gets_a_named_error():
    with pytest.raises(TypeError, match=r"^<lambda>: "):
        nb.jit(lambda x, i, j: x[[i, j]])(np.ones(3), 0, 1)
