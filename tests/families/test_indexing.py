from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops import reference

from ..core.scripts import run


@pytest.mark.parametrize("k", [1, 3, 16, 17, 70])
def test_topk_takes_nan_first_and_breaks_ties_by_position(ops, k):
    values = np.float32([np.inf, -np.inf, 0.0, -0.0, 1, 2, np.nan])
    x = np.random.default_rng(k).choice(values, (4, 75), p=[0.02, 0.3, 0.2, 0.2, 0.15, 0.1, 0.03])
    x[0], x[1] = -np.inf, np.nan
    for got, want in zip(ops.topk(x, k), reference.topk(x, k)):
        assert_array_equal(got, want)


def hard_lines(length):
    rng, ramp = np.random.default_rng(0), np.arange(length)
    special = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-44, 3e38], length)
    lines = rng.normal(size=length), ramp, -ramp, 0 * ramp, ramp % 7, special, 1 + ramp % 999 * 2.0**-23
    return np.array(
        [*lines, np.where(ramp % 500, -ramp, np.nan), rng.choice([-1, 1], length) * 2.0 ** (ramp % 99)]
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("length", "k"), [(257, 17), (3001, 100), (3001, 1600), (3001, 3001), (70_000, 2)])
def test_topk_selects_from_sorted_tied_and_non_finite_lines(dtype, length, k):
    x = dtype(hard_lines(length))
    for array, axis in (x, 1), (x.T.reshape(1, length, -1), 1):
        for got, want in zip(nb.topk(array, k, axis), reference.topk(array, k, axis)):
            assert_array_equal(got, want)


@pytest.mark.parametrize("k", [17, 70])
def test_the_gpu_selects_in_several_rounds(gpu, monkeypatch, k):
    monkeypatch.setattr("numbaops._algorithms.selection.cuda.LEAST_CHUNK", 1)
    x = np.float32(hard_lines(1130)[[0, 4, 5, 6]].T)
    assert_array_equal(nb.to_numpy(nb.topk(nb.to_device(x), k, 0)[1]), reference.topk(x, k, 0)[1])


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads the peak memory from /proc")
def test_selecting_a_few_needs_no_memory_for_the_rest():
    printed = run(
        """
        def peak_megabytes():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024

        def select(x):
            nb.topk(x, 100), nb.topk(x, 5), nb.topk(x.reshape(-1, 2), 5, 0), nb.hardest_examples(x, 100)
            return peak_megabytes()

        x = np.arange(10**7, dtype=np.float32)
        few, many = select(x[: 2**18]), select(x)
        control = x.copy()
        print(many - few, peak_megabytes() - many)
        """
    )
    growth, control = map(float, printed.split())
    assert growth < 4
    assert control > 16  # the measurement does see an array of the line's size


def test_a_tie_in_topk_sends_the_gradient_to_the_first(ops):
    assert_array_equal(ops.topk_backward((np.float32([5]), None), np.float32([1, 2, 2]), 1), [0, 5, 0])


def test_changing_topks_indices_cannot_make_its_backward_write_outside():
    (_, indices), pullback = nb.vjp(nb.topk, np.float32([1, 2, 3]), 2)
    indices[0] = 2**40
    assert_array_equal(pullback((np.float32([1, 1]), None)), [0, 1, 1])


def test_repeated_picks_add_up_without_stalling():
    grad = np.float32([2**24] + [1] * 2**14)
    dx = nb.take_along_axis_backward(grad, grad[:2], np.full(grad.size, -1), 0)
    assert_allclose(dx, [0, 16793600], rtol=2e-6)


def test_take_along_axis_broadcasts_in_five_dimensions(ops):
    x = np.arange(24, dtype=np.float32).reshape(2, 1, 3, 2, 2)
    indices = np.array([2, -3, 1, 1]).reshape(1, 2, 2, 1, 1)
    assert_array_equal(ops.take_along_axis(x, indices, 2), np.take_along_axis(x, indices, 2))


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int64, np.bool_])
def test_one_hot_has_the_dtype_that_is_asked_for(ops, dtype):
    assert_array_equal(
        ops.one_hot(np.array([1, 0]), 2, dtype), np.array([[0, 1], [1, 0]], dtype), strict=True
    )
