"""Each pass of `jit`, alone."""

import functools
import itertools
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import numbaops as nb
from numbaops._graph import fusion, planning, products
from numbaops._graph.graph import FULL, MAP
from numbaops._graph.loops import with_sums_finished
from numbaops._graph.lowering import IDENTITY, lower
from numbaops._graph.simplify import simplified, without_dead_nodes, without_repeats
from numbaops._graph.steps import Loop
from numbaops._graph.tracing import Trace
from numbaops._graph.views import allocate
from numbaops._runtime import arena

from ..cases import normal
from .checks import check

X = np.zeros((4, 6))


def graph_of(f, *arrays):
    trace = Trace("f", False)
    with trace.active():
        given = [trace.argument(f"x{k}", x, False) for k, x in enumerate(arrays)]
        trace.graph.outputs = [y.read() for y in f(*given) or ()]
        trace.graph.updates = {k: x.read() for k, x in enumerate(given) if x.storage.version}
    return trace.finish()


def names(graph):
    return [node.arguments[0] if node.op == MAP else node.name for node in graph.nodes]


def lowered(f, *arrays):
    return lower(simplified(graph_of(f, *arrays))).steps


def labels(steps):
    return [step.label for step in steps]


# Simplifying


def test_dead_nodes_go_but_writes_stay():
    def f(x):
        np.exp(x)
        x *= 2

    assert names(without_dead_nodes(graph_of(f, X))) == [FULL, "multiply"]


def test_repeated_work_is_done_once():
    graph = graph_of(lambda x: [nb.softmax(np.exp(x)), nb.softmax(np.exp(x)), nb.softmax(np.exp(x), 0)], X)
    graph = without_repeats(graph)
    assert names(graph) == ["exp", "softmax", "softmax"]
    assert graph.outputs[0] is graph.outputs[1] is not graph.outputs[2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zeros_of_either_sign_stay_apart(dtype):
    graph = simplified(graph_of(lambda x: [x * 0.0, x * -0.0, x * 0.0], X.astype(dtype)))
    assert names(graph).count(FULL) == 2


# Lowering


def test_views_and_constants_take_no_step():
    steps = lowered(lambda x: [x.T[::2, ::-1][None] * np.ones((1, 3, 4), like=x) + 2], X)
    assert set(labels(steps)) <= {"add", "copy"} and len(steps[0].inputs) == 1
    assert steps[0].inputs[0].memory.slot == 0


def test_a_routine_gets_a_dense_copy_once():
    assert labels(lowered(lambda x: [nb.softmax(x.T), nb.log_softmax(x.T)], X)).count("copy") == 1


def test_a_loop_of_writes_assembles_its_array_once():
    def f(x):
        y = np.zeros_like(x)
        for i in range(len(x)):
            y[i] = np.tanh(y[i - 1] + x[i])
        return [y]

    assert all(step.shape == X.shape[1:] for step in lowered(f, X))


# Fusion


def test_a_chain_and_the_sum_that_ends_it_are_one_loop_with_no_temporary():
    (loop,) = fusion.fuse_loops(lowered(lambda x, b: [(np.tanh(x + b) * x).sum(0)], X, X[0]))
    assert loop.label == "add, tanh, multiply, sum"
    assert [len(loop.inputs), len(loop.outputs)] == [2, 1]


@pytest.mark.parametrize("use", [lambda y: y[::-1], lambda y: y.sum(0), lambda y: nb.softmax(y)])
def test_a_loop_never_joins_one_that_needs_its_other_elements(use):
    def f(x):
        y = np.exp(x)
        return [y * use(y)]

    steps = labels(fusion.fuse_loops(lowered(f, X)))
    assert steps[0].startswith("exp") and steps[-1] == "multiply"


def test_a_long_chain_is_cut_into_loops_of_bounded_size():
    def f(x):
        for _ in range(400):
            x = x * x
        return [x]

    sizes = [len(loop.expression.instructions) for loop in fusion.fuse_loops(lowered(f, X))]
    assert sum(sizes) == 400 and len(sizes) == 3 and max(sizes) <= fusion.MOST_INSTRUCTIONS


@pytest.mark.parametrize("shape", [(3, 4, 5), (3, 70, 1100), (2, 3, 17000)])
def test_sums_over_different_axes_share_a_loop(shape):
    def f(x):
        y = x * x
        return y.mean(0), y.mean(1), y.mean(2), y.mean((0, 2)), y.mean()

    assert len(fusion.fuse_loops(lowered(f, np.zeros(shape)))) == 1
    check(f, normal(*shape))


def test_fused_sums_are_stored_by_a_processor_without_masked_stores():
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    test = f"{__file__}::{test_sums_over_different_axes_share_a_loop.__name__}"
    assert subprocess.run([sys.executable, "-m", "pytest", "-q", test], env=environment).returncode == 0


def test_fused_sums_have_the_same_bits_on_any_number_of_threads():
    x, before, found = normal(3, 300, 1100).astype(np.float32), nb.get_num_threads(), []
    try:
        for threads in 1, 2, 5:
            nb.set_num_threads(threads)
            found.append(nb.jit(lambda x: [(x * x).sum(axis) for axis in (None, 0, 1, 2)])(x))
    finally:
        nb.set_num_threads(before)
    np.testing.assert_equal(found[1:], found[:-1])


# Planning


def planned(f, *arrays):
    return planning.in_place(with_sums_finished(fusion.fused(lowered(f, *arrays))))


def test_an_argument_is_updated_where_it_lies():
    def f(w, g):
        w -= 2 * g
        g[1] = 0

    steps = planned(f, X, X)
    assert [step.shape for step in steps] == [X.shape, X.shape[1:]]
    assert planning.place(steps) == 0


def test_an_argument_that_is_still_read_is_written_last():
    def f(w):
        w[...] = w * w[::-1]

    assert labels(planned(f, X)) == ["multiply", "copy"]


def test_a_training_steps_gradients_take_the_place_of_its_activations():
    def loss(weights, x):
        return nb.sum(functools.reduce(lambda h, w: nb.relu(nb.linear(h, w)), weights, x))

    def step(weights, x):
        nb.sgd_step(weights, nb.grad(loss)(weights, x), lr=0.1)

    weights, x = [np.zeros((128, 196)), np.zeros((128, 128)), np.zeros((4, 128))], np.zeros((32, 196))
    arena = re.search(r"arena of ([\d,]+) bytes", nb.jit(step).explain(weights, x))[1].replace(",", "")
    assert int(arena) < sum(w.nbytes for w in weights) + 2 * np.zeros((32, 128)).nbytes


def test_a_chain_of_routines_needs_two_temporaries():
    def f(x):
        for _ in range(10):
            x = nb.softmax(x)
        return [x]

    large = np.zeros((100, 100))
    assert 2 * large.nbytes <= planning.place(planned(f, large)) < 2.1 * large.nbytes


@given(st.lists(st.tuples(st.integers(1, 3000), st.lists(st.integers(0, 99), max_size=3)), max_size=40))
def test_arrays_that_live_at_once_never_share_memory(described):
    arrays, steps = [], []
    for size, sources in described:
        inputs = [arrays[k % len(arrays)] for k in sources if arrays]
        arrays.append(allocate((size,), np.dtype(np.uint8), False))
        steps.append(Loop("step", (size,), IDENTITY, inputs, arrays[-1:], [1.0]))
    size, lives = planning.place(steps), planning.lifetimes(steps)
    assert all(m.offset % arena.ALIGNMENT == 0 and m.offset + m.size <= size for m in lives)
    for a, b in itertools.combinations(lives, 2):
        if lives[a][0] <= lives[b][1] and lives[b][0] <= lives[a][1]:
            assert a.offset + a.size <= b.offset or b.offset + b.size <= a.offset


# Products


@pytest.mark.parametrize(
    "source, expected",
    [
        ("a @ b * 0.3", ["scaled matmul"]),
        ("-2 * (a @ b)", ["scaled matmul"]),
        ("a @ b / 3", ["scaled matmul"]),
        ("3 / (a @ b)", ["matmul", "divide"]),
        ("a @ b * 0", ["matmul", "multiply"]),
        ("a @ b / 1e-320", ["matmul", "divide"]),
        ("(c := a @ b) + c * 2", ["matmul", "multiply", "add"]),
    ],
)
@pytest.mark.parametrize("shapes", [((2, 4, 6), (2, 6, 5)), ((3, 40), (40,)), ((70, 2, 2), (2, 2))])
def test_a_product_takes_its_constant_factor(source, expected, shapes):
    f, (a, b) = eval(f"lambda a, b: [{source}]"), [normal(*shape) for shape in shapes]
    a.flat[0] = np.inf
    assert labels(lower(products.with_scales_in_products(graph_of(f, a, b))).steps) == expected
    check(f, a, b)


def test_a_small_layers_bias_gets_a_sum_of_its_own():
    def f(grad, x, weight, bias):
        return nb.linear_backward(grad, x, weight, bias)

    for inputs, expected in (6, ["sum_to", "linear_backward"]), (products.SMALL_WEIGHT, ["linear_backward"]):
        arrays = normal(4, 3), normal(4, inputs), normal(3, inputs), normal(3)
        assert names(products.with_biases_summed_apart(graph_of(f, *arrays))) == expected
        check(f, *arrays)


@pytest.mark.parametrize("layers, copies", [(3, 0), (9, 1)])
def test_a_weight_that_many_layers_share_is_transposed_once(layers, copies):
    def f(x, weight):
        return [functools.reduce(nb.linear, [weight] * layers, x)]

    arrays = normal(4, 6), normal(6, 6) / 3
    steps = lower(products.with_shared_weights_transposed(graph_of(f, *arrays))).steps
    assert labels(steps) == ["copy"] * copies + ["linear"] * layers
    check(f, *arrays)


# Tiny arrays, and transposed results


def test_a_tiny_array_that_is_stacked_and_taken_apart_stays_in_scalars():
    def f(state):
        for _ in range(3):
            position, speed = state
            state = state + 0.1 * np.stack([speed, -np.sin(position)])
        return [state]

    assert {step.shape for step in lowered(f, np.ones(2))} == {()}
    check(f, normal(2))
    check(nb.grad(lambda state: (f(state)[0] ** 2).sum()), normal(2))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int32, np.bool_])
def test_an_array_of_scalars_has_views_writes_and_broadcasts(dtype):
    def f(a, b):
        grid = np.stack([a, b, a[::-1]], 1)
        early = grid.T.copy()
        grid[1, ::2] = b[0]
        b[1] = grid[0, 2]
        wide = np.broadcast_to(grid[:, None], (2, 5, 3))
        return grid * a[:, None], early.reshape(-1)[1:4], grid[:1, 1:2], wide * wide, grid.max(1), grid[:0]

    check(f, np.array([3, 0]).astype(dtype), np.array([0, 5]).astype(dtype))


def test_a_transposed_outer_product_is_computed_in_its_final_order():
    def f(a, b):
        return [(a[:, :, None] * b[:, None, :]).transpose(2, 0, 1)]

    assert labels(fusion.fused(lowered(f, np.ones((5, 4)), np.ones((5, 4))))) == ["multiply"]
    check(f, normal(5, 4), normal(5, 4, seed=1))
    check(lambda a, b: (a[:, None] * b)[::-1].T, normal(20), normal(20, seed=1))
