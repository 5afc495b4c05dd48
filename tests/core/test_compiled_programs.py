"""What `jit`'s ``compile`` gives, called from Python and inside ``@njit``."""

import copy
import gc
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numbaops as nb
from numbaops._compiler.host import IS_ARM, IS_X86

from .test_float_mode import in_mode

pytestmark = pytest.mark.xdist_group("compiled programs")


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def accumulate(totals, x, rate):
    (total,), count = totals
    total += rate * x
    count += 1
    return total, Pair(x * rate, total[0, 1]), None, 7


def state():
    return (np.zeros((2, 3), np.float32),), np.zeros((), np.int64)


@pytest.fixture(scope="module")
def step():
    return nb.jit(accumulate).compile(state(), floats(2, 3), 0.5)


@numba.njit
def call(function, *args):
    return function(*args)


def test_a_loop_updates_in_place_and_gets_fresh_results(step):
    @numba.njit
    def loop(totals, x):
        rate, results = 1, []  # an integer at first, as Numba infers types
        for _ in range(3):
            results.append(step(totals, x, rate))
            rate *= 0.5
        return results

    totals, x = state(), floats(2, 3)
    for k, (total, pair, *constants) in enumerate(loop(totals, x)):
        assert np.shares_memory(total, totals[0][0]) and constants == [None, 7]
        assert_array_equal(pair.first, x / 2**k)
        assert pair.second == 2 - 0.5**k
    assert_array_equal(totals[0][0], 1.75 * x)
    assert totals[1] == 3


def test_a_wrong_shape_or_an_overlap_changes_nothing(step):
    totals = state()
    with pytest.raises(ValueError, match=r"^accumulate: x has shape \(3, 2\), but .* for shape \(2, 3\)"):
        call(step, totals, floats(3, 2), 1.0)
    with pytest.raises(ValueError, match=r"^accumulate: an argument that it writes to overlaps"):
        call(step, totals, totals[0][0], 1.0)
    assert totals[1] == 0
    assert call(step, totals, floats(2, 3), 2.0)[1].second == 2


def test_strided_arguments_may_interleave_but_not_overlap(step):
    memory, count = floats(2, 7), np.zeros((), np.int64)
    expected = memory.copy()
    expected[:, 0:6:2] += memory[:, 1:6:2]
    call(step, ((memory[:, 0:6:2],), count), memory[:, 1:6:2], 1.0)
    with pytest.raises(ValueError, match="overlaps another array"):
        call(step, ((memory[:, 0:6:2],), count), memory[:, 2::2], 1.0)
    assert_array_equal(memory, expected)


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((state(), np.ones((2, 3)), 1.0), TypeError, r"x is array\(float64, 2d, C\), but .* a float32 array"),
        ((state(), floats(6), 1.0), TypeError, r"x is array\(float32, 1d, C\), but .* shape \(2, 3\)"),
        ((state(), 1.0, 1.0), TypeError, "x is float64, but"),
        ((state(), floats(2, 3), floats(1)), TypeError, "rate is array.* for a Python float"),
        ((state()[:1], floats(2, 3), 1.0), TypeError, "totals is .* for a tuple of 2"),
        ((state(), floats(2, 3)), TypeError, "it was compiled for 3 arguments, not 2"),
        (
            (((read_only(floats(2, 3)),), state()[1]), floats(2, 3), 1.0),
            ValueError,
            r"totals\[0\]\[0\] is written",
        ),
    ],
)
def test_a_wrong_type_is_named(step, arguments, error, message):
    with pytest.raises(error, match=f"^accumulate: {message}"):
        call(step, *arguments)


STRIDED = floats(4)[::2]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: {"y": x}, "it returns a dict"),
        (lambda x: np.sin, "it returns a ufunc"),
        (lambda x: x.astype(np.float16), "it returns float16"),
        (lambda x: STRIDED[:], "it closes over STRIDED, which is strided"),
    ],
)
def test_what_njit_cannot_do_is_named(function, message):
    with pytest.raises(TypeError, match=f"^<lambda>: {message}"):
        call(nb.jit(function).compile(floats(2)), floats(2))


def test_named_tuples_must_have_the_same_fields():
    swapped = NamedTuple("Swapped", [("second", np.ndarray), ("first", np.ndarray)])  # noqa: UP014
    first = nb.jit(lambda pair: pair.first).compile(Pair(floats(2), floats(2)))
    with pytest.raises(TypeError, match=r"pair is .* for the fields \('first', 'second'\)"):
        call(first, swapped(floats(2), floats(2)))


def test_numbers_keep_their_types_and_must_fit():
    same = nb.jit(lambda *numbers: numbers).compile(1, np.int8(1), np.float32(1), 1.0, 2**63)
    assert call(same, -(2**62), -128, 0.1, 0.1, 5) == (-(2**62), -128, np.float32(0.1), 0.1, 5)
    with pytest.raises(ValueError, match="argument 1 does not fit in int8"):
        call(same, 1, 128, 0.1, 0.1, 5)
    with pytest.raises(ValueError, match="argument 4 does not fit in uint64"):
        call(same, 1, 1, 0.1, 0.1, -1)


def test_static_arguments_are_checked_or_left_out():
    def head(x, shape, flips, name):
        return (x[::-1] if flips else x)[: shape[0]]

    x = floats(4)
    native = nb.jit(head, static_argnums=1, static_argnames="name").compile(x, (2,), True, name=np.sin)
    for found in call(native, x, (2,), True), call(native, x, True), native(x, True):
        assert_array_equal(found, [3, 2])
    with pytest.raises(ValueError, match=r"^head: shape\[0\] is 3, but it was compiled for 2"):
        call(native, x, (3,), True)


def test_an_ops_error_comes_through_and_the_program_still_works():
    table = floats(3, 2)
    look_up = nb.jit(lambda rows: nb.embedding(rows, table)).compile(np.array([0]))
    with pytest.raises(IndexError, match=r"^embedding: ids holds 3"):
        call(look_up, np.array([3]))
    table += 1  # what it closes over is read at every call
    assert_array_equal(call(look_up, np.array([2])), [[5, 6]])


@pytest.mark.skipif(not (IS_X86 or IS_ARM), reason="needs x86 or Arm")
def test_the_callers_floating_point_mode_changes_nothing(step):
    tiny = np.full((2, 3), 1e-40, np.float32)
    call(step, state(), tiny, 1.0)
    with in_mode("flush"):
        found = call(step, state(), tiny, 1.0)[0]
    assert_array_equal(found, tiny)


def test_the_threads_of_a_prange_share_a_program():
    scaled = nb.jit(lambda x, rate: x * rate).compile(floats(3), 1.0)

    @numba.njit(parallel=True)
    def scale_rows(x):
        for i in numba.prange(len(x)):
            x[i, 0] = scaled(x[i], i)[1]

    scale_rows(x := np.ones((5000, 3), np.float32))
    assert_array_equal(x[:, 0], np.arange(5000))


def test_code_outlives_the_function_and_what_that_closes_over():
    def make():
        weights, examples = floats(1 << 16), [floats(1 << 16)]
        native = nb.jit(lambda xs: xs[0] * weights).compile(examples)
        examples.append(floats(2))  # no later change of the examples matters
        caller = numba.njit("f4[::1](f4[::1])")(lambda x: native((x,)))
        native = None
        return caller

    caller = make()
    gc.collect()
    nb.release_memory()
    assert_array_equal(caller(np.ones(1 << 16, np.float32)), floats(1 << 16))


def test_a_copy_has_a_program_of_its_own(step):
    twin = copy.deepcopy(nb.jit(accumulate).compile(state(), floats(2, 3), rate=0.5))
    gc.collect()
    assert twin(state(), floats(2, 3), rate=2.0)[1].second == 2


def test_under_another_jit_it_runs_at_every_call(step):
    totals, x = state(), floats(2, 3)
    outer = nb.jit(lambda totals: step(totals, x, 1.0)[1])
    assert [outer(totals).second for _ in range(2)] == [1, 2]


SECOND = None


def test_numba_declines_to_cache_a_caller_whose_program_would_be_gone(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(globals(), "SECOND", nb.jit(lambda x: x[1]).compile(floats(3)))
    inner = numba.njit(cache=True)(lambda x: SECOND(x))
    outer = numba.njit(cache=True)(lambda x: inner(x))
    with pytest.warns(numba.NumbaWarning, match="Cannot cache") as caught:
        assert outer(floats(3)) == 1
    assert len(caught) == 2 and not list(tmp_path.rglob("*.nbc"))
