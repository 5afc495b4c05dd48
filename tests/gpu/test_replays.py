"""A call is recorded once and then replayed, and a jitted function is one graph."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numbaops as nb
from numbaops._dispatch.function import Function
from numbaops._ops.optimizers import steady
from numbaops.testing import assert_close

from ..cases import cast, normal, only_if
from ..devices import leaves, mapped


def on_device(tree):
    return mapped(lambda x: nb.to_device(x) if isinstance(x, np.ndarray) else x, tree)


def single(*shape, seed=0):
    return normal(*shape, seed=seed).astype(np.float32)


@only_if(lambda case: any(isinstance(x, np.ndarray) for x in leaves(case.example)))
def test_in_steady_state_a_call_allocates_and_uploads_nothing(libcuda, monkeypatch, case):
    monkeypatch.setattr("tests.emulator.kernels.Launch._in_both_orders", lambda self, arrays, run: run())
    arguments = on_device(cast(case.example, np.float32))
    grad = on_device(case.gradient_for(cast(case.example, np.float32))) if case.backward else None
    for _ in range(8 if case.updates else 3):  # a table holds addresses, which take a few calls to settle
        libcuda.reset()
        case.op(**arguments), case.backward and case.backward(grad, **arguments)
    assert libcuda.calls["allocation"] == libcuda.calls["upload"] == 0


def test_a_replay_runs_no_front_and_reads_the_arrays_that_it_is_given(gpu, monkeypatch):
    kept = [nb.avg_pool2d(nb.to_device(single(2, 3, 6, 6)), 2)]
    x, expected = single(2, 3, 6, 6, seed=1), nb.avg_pool2d(single(2, 3, 6, 6, seed=1), 2)
    monkeypatch.setattr(Function, "converting", None)
    assert_close(nb.avg_pool2d(nb.to_device(x), 2), expected)
    assert_close(kept[0], nb.avg_pool2d(single(2, 3, 6, 6), 2))


def test_a_new_seed_needs_no_new_recording(gpu, monkeypatch):
    x, seeds = nb.to_device(single(70)), [(1, 0), (2**63 - 1, 5), (2**64 - 1, 2**63)]
    jitted, expected = nb.jit(nb.dropout), [nb.dropout(single(70), 0.5, *pair) for pair in seeds]
    nb.dropout(x, 0.5, 7, 7), jitted(x, 0.5, 7, 7)
    with pytest.raises(ValueError, match="dropout: seed"):
        jitted(x, 0.5, -1, 7)
    monkeypatch.setattr("numbaops._runtime.cuda.Recording", None)
    assert_close([nb.dropout(x, 0.5, *pair) for pair in seeds], expected, 0, 0)
    assert_close([jitted(x, 0.5, *pair) for pair in seeds[:2]], expected[:2], 0, 0)


def test_an_optimizer_checks_its_arrays_once_and_keeps_none_alive(gpu, monkeypatch):
    host = [{"w": single(5, 3, seed=k) ** 2, "b": single(6, seed=k) ** 2} for k in range(4)]
    arrays = [{name: nb.to_device(x) for name, x in group.items()} for group in host]
    for count in range(1, 5):
        nb.adam_step(*host, count, 0.1 / count), nb.lamb_step(*host, count)
    for count in range(1, 5):
        nb.adam_step(*arrays, count, 0.1 / count), nb.lamb_step(*arrays, count)
        monkeypatch.setattr("numbaops._ops.optimizers.arguments._described", None)
    assert_close([list(group.values()) for group in arrays], [list(group.values()) for group in host])
    alive = weakref.ref(arrays.pop()["w"])
    gc.collect()
    assert alive() is None


def test_the_tables_that_are_kept_are_bounded(gpu, monkeypatch):
    monkeypatch.setattr(steady, "MOST_ARRAYS", 4)
    x, *grads = [nb.to_device(np.ones(3, np.float32)) for _ in range(7)]
    for grad in grads:
        nb.sgd_step(x, grad, None, 0.5)
    assert len(steady._tables) == 3 and nb.to_numpy(x).tolist() == [-2.0] * 3


def test_a_gradient_that_is_copied_is_copied_at_each_step(gpu):
    x = nb.to_device(np.ones(3, np.float32))
    for _ in range(3):
        nb.sgd_step(x, x, None, 0.5)
    assert nb.to_numpy(x).tolist() == [0.125] * 3


def test_equal_numbers_that_differ_are_not_confused(gpu):
    x = nb.to_device(np.ones(2, np.float32))
    assert [np.signbit(nb.to_numpy(nb.multiply(x, zero))[0]) for zero in (0.0, -0.0, 0)] == [
        False,
        True,
        False,
    ]


def test_a_replay_allows_for_how_out_overlaps_the_inputs(gpu):
    for start in 10, 0, 1, 10, 2, 0:
        host = np.arange(20, dtype=np.float32)
        x = nb.to_device(host)
        target = x[start : start + 8]
        assert nb.negative(x[:8], out=target) is target
        np.negative(host[:8], out=host[start : start + 8])
        assert_array_equal(nb.to_numpy(x), host)


def test_what_is_saved_from_out_serves_a_backward_that_is_not_replayed(gpu, monkeypatch):
    x, out = nb.to_device(single(3, 4)), nb.to_device(np.zeros((3, 4), np.float32))
    _, saved = nb.softmax_forward(x, out=out)
    monkeypatch.setattr("numbaops._dispatch.gpu_calls.replayed", lambda *_: None)
    assert_close(nb.softmax_backward(x, x, saved=saved), nb.softmax_backward(single(3, 4), single(3, 4)))


def test_a_capture_that_is_spoilt_loses_nothing(libcuda, monkeypatch):
    monkeypatch.setattr(type(libcuda), "cuGraphInstantiate", lambda *_: (901, None))
    assert_close(nb.jit(nb.softmax)(nb.to_device(single(3, 4))), nb.softmax(single(3, 4)))


def test_a_replay_checks_indices_before_it_writes(gpu):
    table, out = nb.to_device(single(4, 3)), nb.to_device(np.zeros((2, 3), np.float32))
    nb.embedding(nb.to_device(np.array([1, 2])), table, out=out)
    with pytest.raises(IndexError, match="embedding: ids holds 4"):
        nb.embedding(nb.to_device(np.array([0, 4])), table, out=out)
    assert_array_equal(nb.to_numpy(out), single(4, 3)[1:3])


def test_threads_replay_one_recording_at_once(gpu):
    def work(k):
        x = nb.to_device(np.full(5, k, np.float32))
        return [nb.to_numpy(nb.negative(x))[0] for _ in range(20)]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(4))) == [[-k] * 20 for k in range(4)]


def step(table, w, m, v, ids, labels, lr, count):
    def loss(w):
        hidden = nb.dropout(nb.embedding(ids, table), 0.25, count)
        return nb.cross_entropy(nb.linear(hidden, w), labels)

    value, grad = nb.value_and_grad(loss)(w)
    nb.adam_step(w, grad, m, v, count, lr)
    return value


def state():
    return [single(7, 4), single(5, 4), np.zeros((5, 4), np.float32), np.zeros((5, 4), np.float32)]


IDS, LABELS = np.array([6, 0, 3]), np.array([1, 4, 0])


def test_a_training_step_is_one_graph_and_one_wait_after_it(libcuda):
    jitted, expected = nb.jit(step), state()
    arguments = on_device([*state(), IDS, LABELS])
    for count in range(1, 13):
        libcuda.reset()
        loss = jitted(*arguments, 0.1 / count, count)
        queued = [kind for kind, _ in libcuda.queued]
        assert_close(loss, step(*expected, IDS, LABELS, 0.1 / count, count))
    assert queued == ["graph", "download", "synchronize"]
    assert libcuda.calls["allocation"] == libcuda.calls["instantiation"] == 0
    assert_close(arguments[:4], expected)


def test_a_graph_is_not_captured_again_while_nothing_changes(libcuda):
    f, x = nb.jit(lambda x, scale: nb.softmax(x @ x.T * scale)), nb.to_device(single(3, 4))
    gc.collect()  # blocks that came back to the pool later would change the addresses
    for _ in range(4):
        libcuda.reset()
        y = f(x, 2.0)
    assert list(libcuda.queued) == [("graph", 1)] and not libcuda.calls["capture"]
    assert_close(y, nb.softmax(single(3, 4) @ single(3, 4).T * 2))
    assert_close(f(x, 3.0), nb.softmax(single(3, 4) @ single(3, 4).T * 3))


@pytest.mark.parametrize(
    ("ids", "labels", "message"),
    [(IDS + 100, LABELS, "embedding: ids holds 106"), (IDS, LABELS + 1, "cross_entropy.*: target holds 5")],
)
def test_a_bad_index_stops_the_graph_and_is_reported_as_without_jit(gpu, ids, labels, message):
    jitted, arrays = nb.jit(step), on_device(state())
    with pytest.raises(IndexError, match=message):
        jitted(*arrays, *on_device([ids, labels]), 0.1, 1)
    assert_close(arrays, state(), 0, 0)
    assert_close(jitted(*arrays, *on_device([IDS, LABELS]), 0.1, 1), step(*state(), IDS, LABELS, 0.1, 1))


def test_cublas_spoils_neither_the_report_nor_an_argument(gpu):
    @nb.jit
    def f(w, table, ids):
        rows = nb.embedding(ids + 1, table)
        w[...] = (rows @ table.T @ table).T @ rows

    @nb.jit
    def g(table, ids):
        return nb.embedding(ids + 1, table) @ table.T @ table @ table.T

    w, table, ids = on_device([single(4, 4), single(7, 4), IDS])
    for call in (lambda: f(w, table, ids)), lambda: g(table, ids):
        with pytest.raises(IndexError, match="ids holds 7"):
            call()
    assert_array_equal(nb.to_numpy(w), single(4, 4))


def test_a_step_in_python_runs_at_every_call(gpu):
    seen = []
    doubled = nb.differentiable(lambda x: seen.append(nb.to_numpy(x)[0]) or nb.add(x, x), None)
    f = nb.jit(lambda x: nb.tanh(doubled(x + 1)))
    for value in 1.0, 2.0:
        assert_close(f(nb.to_device(np.full(3, value))), np.tanh(np.full(3, 2 * value + 2)))
        assert seen[-1] == value + 1
