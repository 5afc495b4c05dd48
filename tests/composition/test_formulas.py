"""All that a user's formula may call has NumPy's value, and derivatives that are its slopes.

One op holds every function, and its first argument chooses among them with `where`. So there are few kernels
to compile, and each function is also an untaken branch, outside its domain, for all the others.
"""

import pickle

import numpy as np
import pytest
from scipy import special

import numbaops as nb
from numbaops import reference, scalar
from numbaops._dispatch.records import OPS
from numbaops._lang.expressions.numpy_functions import UFUNCS

from ..devices import through_device

pytestmark = pytest.mark.xdist_group("formulas")

BITWISE = "bitwise_and", "bitwise_or", "bitwise_xor", "invert"


def of_ufunc(name):
    ufunc = getattr(np, name, None) or getattr(special, name)

    def f(a, b):
        y = ufunc(*((a > 0, b > 0) if name in BITWISE else (a, b))[: ufunc.nin])
        return y[0] + 3 * y[1] if ufunc.nout == 2 else y

    return f


def of_op(module, name, count):
    return lambda a, b: getattr(module, name)(*(a, b)[:count])


NUMPY = {name: of_ufunc(name) for name in UFUNCS} | {
    "operators": lambda a, b: (2 - a) * +b / (1 + abs(a)) + a % 2 + 7 // b + divmod(b, 3)[1],
    "powers": lambda a, b: a**2 + a**-1 + a**3 + b**4 + a**0 + b**7 + 2**a + abs(b) ** 0.5,
    "where": lambda a, b: np.where((a > 0) & ~(b > 1), np.sqrt(a), np.where(b, 2, 3) * b),
    "masks": lambda a, b: (a > 0) * b + (a < b).astype(float) + (b > 0).astype(a.dtype),
    "clip": lambda a, b: np.clip(a, -1, b) + np.clip(b, None, 0.5) + a.clip(min=0.2),
    "round": lambda a, b: np.round(a) + np.around(b, 1) + a.round(-1),
    "sinc": lambda a, b: np.sinc(a) + np.sinc(b / 20),
    "like": lambda a, b: np.zeros_like(a) + np.ones_like(a) * np.full_like(a, 3) * np.real(b),
}
ELEMENTWISE = {record.name: record for record in OPS.values() if record.forward.formula}
OURS = {name: len(record.forward.arrays) for name, record in ELEMENTWISE.items() if name != "where"}
FUNCTIONS = {name: (f, f) for name, f in NUMPY.items()} | {
    **{f"nb.{name}": (of_op(nb, name, n), of_op(reference, name, n)) for name, n in OURS.items()},
    "nb.where": (lambda a, b: nb.where(a > b, a, 2 * b), lambda a, b: np.where(a > b, a, 2 * b)),
    "nb.gelu tanh": (lambda a, b: nb.gelu(a, "tanh"), lambda a, b: reference.gelu(a, "tanh")),
    "nb.clip bounds": (lambda a, b: nb.clip(a, -1, b), lambda a, b: np.minimum(np.maximum(a, -1), b)),
    "scalar.elu": (scalar.elu, lambda a, b: np.where(a > 0, a, b * np.expm1(a))),
    "scalar.leaky_relu": (scalar.leaky_relu, lambda a, b: np.where(a > 0, a, b * a)),
}
ROWS = {name: k for k, name in enumerate(FUNCTIONS)}


@nb.elementwise
def chosen(row, a, b):
    y = 0.0
    for k, (f, _) in enumerate(FUNCTIONS.values()):
        y = np.where(row == k, f(a, b), y)
    return y


def table(a, b, dtype=np.float64):
    """The op's arguments, with a row for each function."""
    return [np.array(x, dtype) for x in np.broadcast_arrays(np.arange(len(ROWS))[:, None], a, b)]


def truth(_, a, b):
    with np.errstate(all="ignore"):
        return np.array(
            [f(x, y) for (_, f), x, y in zip(FUNCTIONS.values(), np.float64(a), np.float64(b))], float
        )


def slopes(f, row, a, b, step=1e-6):
    with np.errstate(invalid="ignore"):
        return [
            (f(row, a + i * step, b + j * step) - f(row, a - i * step, b - j * step)) / (2 * step)
            for i, j in np.eye(2)
        ]


def assert_rows_agree(actual, expected, rtol, atol=0.0, where=True):
    with np.errstate(over="ignore"):
        wrong = ~np.isclose(actual, expected.astype(actual.dtype), rtol, atol, equal_nan=True) & where
    assert {
        name: (actual[k][wrong[k]], expected[k][wrong[k]]) for name, k in ROWS.items() if wrong[k].any()
    } == {}


# No kink or jump is within a step of these.
A, B = (
    x.ravel() for x in np.meshgrid([-3.31, -0.83, -0.17, 0.041, 0.61, 1.37, 4.19], [-2.23, -0.39, 0.73, 1.91])
)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 4e-6), (np.float64, 1e-14)])
def test_values_are_numpys(dtype, rtol):
    arguments = table(A, B, dtype)
    assert_rows_agree(chosen(*arguments), truth(*arguments), rtol, rtol / 10)


def test_special_values_are_numpys():
    points = [0.0, -0.0, 1.0, -1.0, 2.5, 1e-30, -1e-30, 710.0, -1e200, np.inf, -np.inf, np.nan]
    arguments = table(*(x.ravel() for x in np.meshgrid(points, points)))
    is_ufunc = np.array([name in UFUNCS for name in ROWS])[:, None]
    found, expected, a, b = chosen(*arguments), truth(*arguments), arguments[1][0], arguments[2][0]
    # Where both arguments are poles, beta has no limit, and the sign of SciPy's infinity is arbitrary.
    both_poles = (a <= 0) & (a == np.floor(a)) & (b <= 0) & (b == np.floor(b))
    expected[ROWS["beta"], both_poles] = abs(expected[ROWS["beta"], both_poles])
    beside_one = ((a == 710) & (b == 1)) | ((a == 1) & (b == 710))  # SciPy is off by 1.2e-12 there
    expected[ROWS["beta"], beside_one] = 1 / 710
    assert_rows_agree(found, expected, 1e-12, where=is_ufunc)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 2e-5), (np.float64, 1e-6)])
def test_derivatives_are_the_slopes_of_numpys_values(dtype, rtol):
    arguments = table(A, B, dtype)
    _, *gradients = chosen.backward(np.ones_like(arguments[0]), *arguments)
    defined = np.isfinite(truth(*arguments))
    assert defined.any(axis=1).all()
    for gradient, slope in zip(gradients, slopes(truth, *map(np.float64, arguments))):
        assert_rows_agree(gradient, slope, rtol, rtol / 10, defined & np.isfinite(slope))


def test_small_slopes_keep_their_digits():
    arguments = table(1e-4, 1e-20, np.float32)
    da = chosen.backward(np.ones_like(arguments[0]), *arguments)[1][:, 0]
    np.testing.assert_allclose(da[[ROWS["cosh"], ROWS["sinc"]]], [1e-4, -(np.pi**2) / 3 * 1e-4], 1e-5)


def row_of(name, a, b, dtype=np.float32):
    """One function's value and its two slopes."""
    arguments = table(a, b, dtype)
    _, da, db = chosen.backward(np.ones_like(arguments[0]), *arguments)
    return [y[ROWS[name]] for y in (chosen(*arguments), da, db)]


def test_scipys_functions_keep_their_digits_where_a_plain_formula_would_not():
    a, b = np.array([1e7, 3e4, 50.0]), np.array([1.5, 2e4, -0.25])
    y, da, _ = row_of("betaln", a, b)
    np.testing.assert_allclose(y, special.betaln(a, b), 2e-6)
    np.testing.assert_allclose(da, special.digamma(a) - special.digamma(a + b), 1e-5)
    np.testing.assert_allclose(row_of("ndtri", [1e-30], 0)[0], special.ndtri(1e-30), 1e-6)
    a, b = np.float32([3.000001, 1e-30]), np.float32([3, 1e30])
    np.testing.assert_allclose(row_of("rel_entr", a, b)[0], special.rel_entr(np.float64(a), b), 1e-6)


def test_rgamma_has_a_slope_at_the_poles_of_gamma():
    y, slope, _ = row_of("rgamma", [0, -1, -2, -3], 0, np.float64)
    np.testing.assert_allclose([y, slope], [[0, 0, 0, 0], [1, -1, 2, -6]], 1e-14)


def test_our_ops_have_their_own_slopes_at_kinks():
    a, b = np.array([0.0, 0.0, 1.0, -1.0]), np.array([0.0, 2.0, 1.0, -1.0])
    _, *gradients = chosen.backward(np.ones((len(ROWS), 4)), *table(a, b))
    for name in "abs", "sign", "relu", "leaky_relu", "elu", "maximum", "minimum", "power", "xlogy":
        expected = getattr(nb, name).backward(np.ones(4), *(a, b)[: OURS[name]])
        found = [gradient[ROWS[f"nb.{name}"]] for gradient in gradients[: OURS[name]]]
        np.testing.assert_array_equal(found, np.atleast_2d(expected), name)


def test_second_derivatives_are_the_slopes_of_the_first():
    def first(row, a, b):
        _, da, db = chosen.backward(np.ones(row.shape), row, a, b)
        return da + 2 * db

    row, a, b = table(A, B)
    second = nb.vjp(lambda a, b: first(row, a, b), a, b)[1](np.ones(row.shape))
    for gradient, slope in zip(second, slopes(first, row, a, b)):
        assert_rows_agree(gradient, slope, 1e-6, 1e-7, np.isfinite(truth(row, a, b) + slope))


def test_every_function_survives_a_pickle():
    copy = pickle.loads(pickle.dumps(nb.elementwise(chosen.__wrapped__)))
    assert copy is not chosen and copy.record is chosen.record


def test_every_function_runs_on_a_gpu(gpu):
    arguments = table(A[::5], B[::5], np.float32)
    assert_rows_agree(through_device(chosen)(*arguments), truth(*arguments), 4e-6, 4e-7)
