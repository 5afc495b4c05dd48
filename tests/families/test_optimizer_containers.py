"""The optimizers on nested containers: called directly, under `jit`, and inside ``@njit``."""

import copy
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops import reference
from numbaops._compiler.nested import leaves, map_leaves
from numbaops.testing import assert_close

from ..cases import normal, uniform

pytestmark = pytest.mark.xdist_group("optimizers")


class Layer(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray | None


@dataclass
class Model:
    layers: list
    extra: dict


def model(seed=0, shape=None):
    """Two of its arrays have one shape, so that only their keys tell them apart."""
    sides = enumerate([(3, 1500), (3,), (2, 2, 3), (), (), (0, 2)])
    w, b, k, s, t, e = (
        np.array(uniform(*shape or own, low=0.5, high=2, seed=9 * seed + i), "f") for i, own in sides
    )
    return Model([Layer(w, b), Layer(k, None)], {"scale": s, "shift": t, 7: (e,)})


def reordered(tree):
    return Model(tuple(tree.layers), dict(reversed(tree.extra.items())))


def arrays(tree):
    return [x for x in leaves(tree) if x is not None]


STEPS = {
    "sgd": lambda ops, p, g, s, step, lr: ops.sgd_step(p, g, None, lr),
    "momentum": lambda ops, p, g, s, step, lr: ops.sgd_step(p, g, s[0], lr, 0.9, nesterov=True),
    "adam": lambda ops, p, g, s, step, lr: ops.adam_step(p, g, s[0], s[1], step, lr),
    "lamb": lambda ops, p, g, s, step, lr: ops.lamb_step(p, g, s[0], s[1], step, lr),
    "egdd": lambda ops, p, g, s, step, lr: ops.egdd_step(p, g, *s, step, lr),
    "clip": lambda ops, p, g, s, step, lr: ops.clip_grad_norm(p, lr),
}


def runner(how, step):
    def run(*arguments):
        return step(nb, *arguments)

    return nb.jit(run) if how == "jit" else run


@pytest.fixture(params=["direct", "jit"])
def how(request):
    return request.param


@pytest.mark.parametrize("name", STEPS)
def test_nested_containers_follow_the_reference(name, how):
    param, state = model(), [model(2), model(3), model(4), model(5, (1,))]
    expected = [[np.array(x, "d") for x in arrays(tree)] for tree in (param, *state)]
    run = runner(how, STEPS[name])
    for step, lr in (1, 0.3), (2, 0.1):
        grad = model(10 + step)
        found = run(param, reordered(grad), [reordered(state[0]), *state[1:]], step, lr)
        wanted = STEPS[name](reference, expected[0], arrays(grad), expected[1:], step, lr)
        assert found is None if wanted is None else found == pytest.approx(wanted, rel=1e-5)
    assert_close(arrays([param, state]), [np.array(x, "f") for x in arrays(expected)])


@pytest.mark.parametrize("name", ["adam", "clip"])
def test_nested_containers_on_the_gpu(name, how, gpu):
    host = [model(seed, (2,)) for seed in range(4)]
    p, g, m, v = device = map_leaves(lambda x: x if x is None else nb.to_device(x), host)
    runner(how, STEPS[name])(p, reordered(g), [m, reordered(v)], 2, 0.1)
    STEPS[name](nb, host[0], host[1], host[2:], 2, 0.1)
    assert_close(list(map(nb.to_numpy, arrays(device))), arrays(host))


def test_a_step_takes_what_grad_returns(how):
    def descend(ops, params):
        grads = ops.grad(lambda p: sum((x * x).sum() for x in arrays(p)))(params)
        norm = ops.clip_grad_norm(grads, 1.0)
        ops.sgd_step(params, grads, lr=0.5)
        return norm

    params = {"a": Layer(np.float32([3]), None), "b": [np.float32([[4]])]}
    assert runner(how, descend)(params) == 10
    assert_allclose(np.concatenate(arrays(params), None), [2.7, 3.6], rtol=1e-6)


def test_a_dict_of_tensors_is_updated(torch):
    params = [{"w": torch.ones(2, requires_grad=True)}]
    nb.sgd_step(params, [{"w": torch.ones(2)}], lr=0.25)
    assert params[0]["w"].tolist() == [0.75, 0.75]


def test_keys_match_as_they_do_in_a_dict():
    params = {"w": np.float32([1]), 1: np.float32([1])}
    nb.sgd_step(params, {np.int64(1): np.float32([2]), np.str_("w"): np.float32([3])}, lr=1.0)
    assert params == {"w": -2, 1: -1}


def with_extra(tree, **changes):
    return Model(tree.layers, tree.extra | changes)


@pytest.mark.parametrize(
    ("name", "corrupt", "error", "message"),
    [
        (
            "grad",
            lambda x: with_extra(x, bias=x.extra[7]),
            ValueError,
            r"grad.extra\['bias'\] is given, but par",
        ),
        ("m", lambda x: Model(x.layers, {}), ValueError, r"param.extra\['scale'\] is given, but m.extra\["),
        (
            "v",
            lambda x: Model(x.layers[:1], x.extra),
            ValueError,
            "v.layers has 1 arrays, but param.layers has 2",
        ),
        ("grad", vars, TypeError, "grad must be a dataclass, as param is, not a dict"),
        ("m", lambda x: Model(x.layers, [*x.extra.values()]), TypeError, "m.extra must be a dict, .* a list"),
        ("m", lambda x: None, TypeError, "m must be a dataclass, as param is, not None"),
        ("grad", lambda x: with_extra(x, shift={}), TypeError, r"grad.extra\['shift'\] must be an array"),
        ("grad", lambda x: with_extra(x, shift=None), TypeError, r"grad.extra\['shift'\] must be an array"),
        ("param", lambda x: with_extra(x, shift=1.0), TypeError, r"param.extra\['shift'\] is written to"),
        (
            "v",
            lambda x: with_extra(x, shift=np.ones(2, "f")),
            ValueError,
            r"v.extra\['shift'\] has shape \(2,\)",
        ),
        ("v", lambda x: with_extra(x, shift=np.ones(())), TypeError, r"v.extra\['shift'\] has dtype float64"),
        ("step", lambda x: 0, ValueError, "step is 0"),
    ],
)
def test_a_mismatch_is_named_and_changes_nothing(name, corrupt, error, message, how):
    given = {"param": model(), "grad": model(1), "m": model(2), "v": model(3), "step": 1, "lr": 0.1}
    before = copy.deepcopy(given)
    with pytest.raises(error, match=f"^adam_step: {message}"):
        runner(how, lambda ops, named: ops.adam_step(**named))(given | {name: corrupt(given[name])})
    assert_array_equal(*(np.concatenate(arrays(tree), None) for tree in (given, before)))


@pytest.mark.parametrize("views", [lambda x: [x, x], lambda x: [x[:3], x[2:]]])
def test_overlapping_parameters_are_refused(views, how):
    x = np.ones(5, np.float32)
    with pytest.raises(ValueError, match=r"^sgd_step: param\[.\] and param\[.\] overlap"):
        runner(how, lambda ops, x, g: ops.sgd_step(views(x), views(g)))(x, np.ones(5, np.float32))
    assert_array_equal(x, 1)


def test_under_jit_all_parameters_are_one_step():
    run = runner("jit", STEPS["adam"])
    program = run.compile(model(), model(1), [model(2), model(3)], 1, 0.1).specialization.program
    assert [step.label for step in program.steps] == ["adam_step"]


def sparse_step(param, grad, rows):
    nb.sgd_step(param, grad, lr=1.0, rows=rows)


@pytest.mark.parametrize("wrap", [nb.jit, numba.njit])
def test_sparse_gradients_among_dense_ones(wrap):
    step, params = wrap(sparse_step), ((np.zeros(2, "f"),), np.zeros(3, "f"))
    grads = (np.float32([1, 2]),), np.float32([3, 4])
    with pytest.raises(IndexError, match=r"^sgd_step: rows holds 3"):
        step(params, grads, (None, np.array([0, 3])))
    step(params, grads, (None, np.array([2, 2])))
    assert_array_equal(np.concatenate(arrays(params)), [-1, -2, 0, 0, -7])


@pytest.mark.parametrize("dtypes", ["fd", "ee", ""])
def test_under_jit_other_dtypes_give_the_direct_bits(dtypes):
    def train(ops, params, grads, lr):
        norm = ops.clip_grad_norm(grads, lr)
        ops.sgd_step(params, grads, lr=lr)
        return norm

    found = []
    for how in "direct", "jit":
        params, grads = ([normal(5, seed=seed).astype(dtype) for dtype in dtypes] for seed in range(2))
        found.append([runner(how, train)(params, grads, 0.3), *params, *grads])
    assert_close(*found, 0, 0)


@numba.njit
def clipped_adam(param, grad, m, v):
    norm = nb.clip_grad_norm(grad, 1.0)
    nb.adam_step(param, grad, m, v, 2, 0.1)
    return norm


def tuples(seed):
    w, b, k, _, _, e = arrays(model(seed))
    return (Layer(w, b), Layer(k[0], None)), (e,)


def test_nested_tuples_in_njit_have_the_direct_bits():
    ours, theirs = ([tuples(seed) for seed in range(4)] for _ in range(2))
    assert clipped_adam(*ours) == clipped_adam.py_func(*theirs)
    assert_close(arrays(ours), arrays(theirs), 0, 0)


def test_a_fault_late_in_a_tuple_changes_nothing():
    param, grad, m, v = (tuples(seed) for seed in range(4))
    for layer, message in [
        (Layer(np.ones((3, 2), "f"), None), r"v\[0\]\[1\]\[0\] has shape \(3, 2\)"),
        (Layer(m[0][0].weight[0, :6].reshape(2, 3), None), r"v\[0\]\[1\]\[0\] overlaps another array"),
    ]:
        with pytest.raises(ValueError, match=f"^adam_step: {message}"):
            clipped_adam(param, grad, m, ((v[0][0], layer), v[1]))
    assert_close(arrays([param, m]), arrays([tuples(0), tuples(2)]), 0, 0)


X = np.ones(2, np.float32)


@pytest.mark.parametrize(
    ("param", "grad", "rows", "error", "message"),
    [
        ((X, X), (X,), None, ValueError, "grad has 1 arrays, but param has 2"),
        ((X,), X, None, TypeError, "grad must be a list or a tuple, as param is, not an array"),
        ((X,), ((X,),), None, TypeError, r"grad\[0\] must be a real array, not a tuple"),
        ((X,), (None,), None, TypeError, r"grad\[0\] must be a real array, not None"),
        ((X, 1.0), (X, X), None, TypeError, r"param\[1\] must be a real array, not float64"),
        ((X, np.ones(2)), (X, X), None, TypeError, r"param\[1\] has dtype float64, but in compiled code"),
        ((X,), (X,), (X,), TypeError, r"rows\[0\] must hold integers"),
    ],
)
def test_njit_names_a_mismatch_of_types(param, grad, rows, error, message):
    with pytest.raises(error, match=f"^sgd_step: {message}"):
        numba.njit(sparse_step)(param, grad, rows)
