"""Under `jit`, NumPy's expressions keep their dtypes and values, on every kind of array."""

import numpy as np
import pytest

import numbaops as nb

from ..cases import integers, normal
from .checks import assert_same, check

BIG = np.array([[2**62 + 1, 2**62 + 3, -(2**62) - 1], [2**53 + 1, -1, 2**62 + 2]])
SPECIAL = np.array([0.0, -0.0, 1.0, -1.0, 2.5, 1e-30, np.inf, -np.inf, np.nan], np.float32)


def evaluated(source):
    return eval(f"lambda a, b=None: ({source})", {"np": np, "nb": nb})


def executed(source):
    scope = {"np": np, "nb": nb}
    exec(f"def f(a, b, i):\n    {source}", scope)
    return scope["f"]


MOVES = "a.T, a[::-1, 1:], a[0, 1], np.concatenate([a, b]), a[[2, 0]], np.pad(a, 1), a.T.reshape(-1)"
MOVES += ", np.ones_like(a)"


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, np.uint8, np.int64, np.bool_])
@pytest.mark.parametrize(
    "source",
    [
        MOVES,
        "np.pad(a, 1, 'reflect'), a[np.eye(3, 4) > 0], np.take_along_axis(a, np.array([[1], [0], [3]]), 1)",
        "a + b, a * b, a * 2, a * 0.5, a / b, np.maximum(a, b), abs(a), a ** 3, np.where(a > b, a, b)",
        "a.sum(), a.sum(0), a.mean(1), a.max(0), a.argmin(), a.cumsum(1), a.any(0), a.all(), a @ b.T",
        "a.astype(np.float32), a.astype(np.int32), a.astype(bool), a.astype(np.float16)",
        "nb.relu(a), a == 0.1",
    ],
)
def test_an_expression_has_numpys_dtypes_and_values(source, dtype):
    a, b = ((3 * normal(3, 4, seed=seed)).clip(0 if dtype is np.uint8 else None) for seed in (0, 1))
    a[0, 0] = 0.1
    check(evaluated(source), a.astype(dtype), b.astype(dtype))


@pytest.mark.parametrize("dtype", [np.int8, np.uint64])
def test_integers_divide_and_shift_as_in_numpy(dtype):
    a, b = (x.astype(dtype) for x in np.meshgrid([-128, -7, -1, 0, 1, 7, 127], [-1, 0, 1, 3, 64, 100]))
    check(
        evaluated(
            "a // b, a % b, a << b, a >> b, a & b, ~a, -a, a - b, np.sign(a), a < 300, np.clip(a, 1, 5)"
        ),
        a,
        b,
    )


def test_large_integers_are_exact():
    source = "a.sum(), a.cumsum(1), a.max(), a.min(0), a.argmax(1), np.take_along_axis(a, b, 1), a[b[0]]"
    check(evaluated(source), BIG, np.array([[1, 0], [2, 0]]))


def test_scalars_stay_scalars():
    f = evaluated("a * 2, a + b, -b, b // 2, b / 2, np.sqrt(b), a > b")
    for a in np.float32(1.5), np.array(1.5), 1.5, np.int64(4):
        check(f, a, 3)


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0)])
def test_arrays_may_be_empty(shape):
    f = evaluated(
        "a * 2, a.sum(), a.sum(0), a.T @ a, np.concatenate([a, a]), nb.grad(lambda a: (a * a).sum())(a)"
    )
    check(f, np.ones(shape))


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int64])
@pytest.mark.parametrize(
    "source",
    [
        "return a[i], a[:, i], a[i, i], a[i[0]], a[None, i, ..., 1], a[i[:, None], i], a[..., i[0], :]",
        "a[i] = b[:3]; b[:, i[0]] = 1",
        "a[i, :, i] += 1; b[b > 0] = 0",
        "v = a.T[1:]; a[0] = b[1]; v[[0, 1]] = b.T[:2]; return v * 2",
    ],
)
def test_indices_may_be_run_time_values(source, dtype):
    a, b = ((9 * normal(4, 3, 5, seed=seed)).astype(dtype) for seed in (0, 1))
    f = executed(source)
    jitted = nb.jit(f)
    for indices in [0, 1, 2], [-1, 2, 2]:
        check(f, a, b, np.array(indices), jitted=jitted)


def test_gradients_pass_through_run_time_indices():
    def loss(a, i):
        b = a * 2
        b[i] = a[i[::-1]] ** 2
        b[b > 1] = 0.5
        return (b[:, i] * b[i[0], 0]).sum()

    check(nb.value_and_grad(loss), normal(4, 3), integers(5, high=3))


@pytest.mark.parametrize(
    "source",
    [
        "a * 0, a - a, a / a, a * 1, a + 0, 0 / a, a * np.inf, np.maximum(a, b), np.minimum(a, np.nan)",
        "a ** 0, a ** 1, a ** 2, a ** 3, a ** -1, a ** 0.5, 1 ** a, 0 ** a",
        "nb.multiply(a, b).sum(1), nb.mean(a + b, 0), nb.exp(a * b) - nb.exp(a), a * b + b",
        "1 / (a * 0.0), 1 / (a * -0.0), 1 / (np.zeros_like(a) - np.zeros_like(b))",
    ],
)
def test_no_rewrite_changes_a_result_at_infinities_and_nan(source):
    a, b = np.meshgrid(SPECIAL, SPECIAL)
    f = evaluated(source)
    with np.errstate(all="ignore"):
        results, pullback = nb.vjp(f, a, b)
        grads = tuple(map(np.ones_like, results))
        expected = results, pullback(grads)

    def both(a, b):
        results, pullback = nb.vjp(f, a, b)
        return results, pullback(tuple(map(np.ones_like, results)))

    assert_same(nb.jit(both)(a, b), expected)


def test_a_fused_mean_of_huge_values_is_finite():
    for x in np.full(40, 3e38, np.float32), np.full(40, 1e308):
        assert_same(nb.jit(lambda x: (-x).mean())(x), -x[0])
