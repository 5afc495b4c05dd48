"""The scalar functions and their slopes keep their error bounds, on one lane and on vectors."""

import functools
import itertools
import os
import subprocess
import sys

import mpmath as mp
import numba
import numpy as np
import pytest

from numbaops import scalar
from numbaops._compiler.value import I32
from numbaops._lang import maths
from numbaops._lang.tracing import formula

L = np.longdouble
PI = L("3.14159265358979323846264338327950288")
POINTS = 20_000
pytestmark = pytest.mark.skipif(np.finfo(L).nmant < 63, reason="the truth needs an extended long double")
both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def erfc(x):
    """From mpmath, since NumPy and SciPy have none for long doubles."""

    def one(value):
        with mp.workprec(80):
            numerator, denominator = value.as_integer_ratio()
            return L(str(mp.erfc(mp.mpf(numerator) / denominator)))

    result = np.where(np.isnan(x), x, np.where(abs(x) < 1, 1 - 2 * x / np.sqrt(PI), 2 * (x < 0)))
    hard = (abs(x) > 1e-7) & (x > -7) & (x < 30)
    result[hard] = [one(value) for value in x[hard]]
    return result


def erf(x):
    series = (
        2 / np.sqrt(PI) * x * sum((-x * x) ** k / L(int(mp.factorial(k)) * (2 * k + 1)) for k in range(16))
    )
    return np.where(abs(x) < 0.5, series, 1 - erfc(x))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def finite(x):
    return np.clip(x, -1e4, 1e4)


def cubic(x, factor=1):
    return np.sqrt(8 / PI) * (finite(x) + factor * L("0.044715") * finite(x) ** 3)


def sinpi(x):
    return np.sin(PI * (x - np.rint(x))) * (-1) ** np.rint(x)


TRUTH = {
    **{name: getattr(np, name) for name in "exp expm1 log log1p log2 sin cos tanh arctanh sqrt sign".split()},
    "erf": erf,
    "erfc": erfc,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.where(x > 0, x, 0.75 * x),
    "elu": lambda x: np.where(x > 0, x, 0.75 * np.expm1(x)),
    "sigmoid": sigmoid,
    "log_sigmoid": lambda x: -np.logaddexp(0, -x),
    "softplus": lambda x: np.logaddexp(0, x),
    "silu": lambda x: np.maximum(x, -1e4) * sigmoid(x),
    "gelu": lambda x: np.maximum(x, -1e4) * erfc(-x / np.sqrt(L(2))) / 2,
    "gelu_tanh": lambda x: np.maximum(x, -1e4) * sigmoid(cubic(x)),
    "exp_nonpositive": np.exp,
    "log1p_unit": np.log1p,
    "sinpi": sinpi,
    "cospi": lambda x: sinpi(0.5 - abs(x)),
    "tanh_slope": lambda x: np.cosh(x) ** -2,
    "slope_beside_tanh": lambda x: np.cosh(x) ** -2,
    "arctanh_slope": lambda x: 1 / ((1 - x) * (1 + x)),
    "erf_slope": lambda x: 2 / np.sqrt(PI) * np.exp(-x * x),
    "log1p_slope": lambda x: 1 / (1 + x),
    "rsqrt_slope": lambda x: -0.5 / (x * np.sqrt(x)),
    "sigmoid_slope": lambda x: sigmoid(x) * sigmoid(-x),
    "log_sigmoid_slope": lambda x: sigmoid(-x),
    "softplus_slope": sigmoid,
    "sigmoid_beside_softplus": sigmoid,
    "silu_slope": lambda x: sigmoid(x) * (1 + finite(x) * sigmoid(-x)),
    "elu_slope": lambda x: np.where(x > 0, 1, 0.75 * np.exp(x)),
    "gelu_slope": lambda x: erfc(-x / np.sqrt(L(2))) / 2 + finite(x) * np.exp(-x * x / 2) / np.sqrt(2 * PI),
    "gelu_tanh_slope": lambda x: sigmoid(cubic(x)) * (1 + cubic(x, 3) * sigmoid(-cubic(x))),
}
DOMAINS = {"exp_nonpositive": (-np.inf, 0), "log1p_unit": (0, 1), "sinpi": (-2, 2), "cospi": (-2, 2)}
CONDITION_OF_NEGATIVE_TAIL = {
    "gelu": lambda x: finite(x) ** 2,
    "gelu_tanh": lambda x: -cubic(x, 3),
    "gelu_tanh_slope": lambda x: -cubic(x, 3),
}
ZEROS_OF_SLOPES = {"silu_slope": -1.278, "gelu_slope": -0.752, "gelu_tanh_slope": -0.752}
JUDGED_BY_MPMATH = {"erf", "erfc", "gelu", "gelu_slope"}
BINARY = {"power", "logaddexp", "maximum", "minimum"}


def as_binary(name):
    if name in ("sinpi", "cospi"):
        return lambda a, b: maths.sincospi(a)[name == "cospi"]
    function = getattr(maths, name)
    return function if name in BINARY | {"leaky_relu", "elu", "elu_slope"} else lambda a, b: function(a)


@functools.cache
def compiled(name):
    function = as_binary(name)

    @formula
    def both_forms(a, b):
        vector = function(a.broadcast(), b.broadcast())
        last = I32(vector.llvm.type.count - 1)
        return function(a, b), vector.holding(vector.builder.extract_element(vector.llvm, last))

    @numba.njit
    def run(a, b, one_lane, vector):
        for i in range(len(a)):
            one_lane[i], vector[i] = both_forms(a[i], b[i])

    return run


def evaluate(name, a, b=0.75):
    """Two rows of results: from the one-lane form and from the vector form."""
    results = np.empty((2, len(a)), a.dtype)
    compiled(name)(a, np.full_like(a, b), *results)
    return results


def special_values(dtype):
    info = np.finfo(dtype)
    edges = [info.smallest_subnormal, info.tiny, 1 - info.epsneg, 1 + info.eps, np.log(info.max), info.max]
    values = np.array([0, 0.5, 0.75, 1, 1.5, 2, 3, 2**info.nmant + 1, np.inf, np.nan, *edges], dtype)
    return np.concatenate([values, -values])


def whole_range(dtype, count, seed=0):
    rng = np.random.default_rng(seed)
    underflow = -np.log(float(np.finfo(dtype).smallest_subnormal))
    widths = 0.4, 1, 3, 10, 1.1 * np.sqrt(2 * underflow), 1.1 * underflow
    parts = [rng.uniform(-width, width, count) for width in widths]
    parts.append(np.exp(rng.uniform(-40, 35, count)) * rng.choice([-1, 1], count))
    parts.append(rng.choice([-1, 1], count) + rng.normal(size=count) * np.exp(rng.uniform(-37, 0, count)))
    parts.append(np.rint(np.exp(rng.uniform(0, 30, count))) * np.pi / 2)
    patterns = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
    return np.concatenate([*parts, patterns[~np.isnan(patterns)], special_values(dtype)], dtype=dtype)


def ulps(results, truth, floor=0):
    """The error in units of the last place of the truth, or of `floor` where that is larger."""
    info = np.finfo(results.dtype)
    rounded = truth.astype(results.dtype)
    magnitude = np.clip(np.maximum(abs(truth), floor), info.tiny, info.max)
    error = abs(results - truth) / np.ldexp(L(info.eps), np.frexp(magnitude)[1] - 1)
    same_special = ~np.isfinite(rounded) & ((results == rounded) | (np.isnan(results) & np.isnan(rounded)))
    return np.where(same_special, 0, np.where(np.isnan(error), np.inf, error))


def worst_error(name, dtype, count):
    """The largest error in ULP, less what the contract excuses, and the argument that has it."""
    x = whole_range(dtype, count)
    low, high = DOMAINS.get(name, (-np.inf, np.inf))
    x = x[~((x < low) | (x > high))]
    # Near a zero the bound is 4 ULP of 1, which is 8 ULP of 1/2.
    floor = 0.5 * (abs(x - ZEROS_OF_SLOPES.get(name, np.nan)) < 0.5)
    error = ulps(evaluate(name, x), TRUTH[name](x.astype(L)), floor).max(axis=0)
    if name in CONDITION_OF_NEGATIVE_TAIL:
        error /= 1 + np.where(x < 0, CONDITION_OF_NEGATIVE_TAIL[name](x.astype(L)), 0)
    return float(error.max()), x[error.argmax()]


@pytest.fixture(autouse=True)
def _quiet_special_values():
    with np.errstate(all="ignore"):
        yield


def test_every_function_has_a_truth():
    assert set(maths.__all__) == (set(TRUTH) - {"sinpi", "cospi"}) | BINARY | {"sincospi"}
    assert set(scalar.__all__) <= set(maths.__all__)


@both_dtypes
@pytest.mark.parametrize("name", TRUTH)
def test_error_is_within_the_contract(name, dtype):
    error, x = worst_error(name, dtype, POINTS // 25 if name in JUDGED_BY_MPMATH else POINTS)
    assert error <= (8 if "slope" in name else 4), f"at {x!r}"


@both_dtypes
@pytest.mark.parametrize("name", ["expm1", "log1p", "sin", "tanh", "arctanh", "erf", "sqrt"])
def test_zero_keeps_its_sign(name, dtype):
    results = evaluate(name, np.array([0.0, -0.0], dtype))
    assert (results == 0).all() and (np.signbit(results) == [False, True]).all()


@both_dtypes
@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        *[(name, -np.inf, 0) for name in ("silu", "gelu", "gelu_tanh", "exp_nonpositive", "sigmoid")],
        *[(name, -np.inf, 0) for name in ZEROS_OF_SLOPES],
        *[(name, np.inf, 1) for name in ("sigmoid", "tanh", "erf", *ZEROS_OF_SLOPES)],
        *[(name, 0, 1) for name in ("exp", "exp_nonpositive", "cos", "erfc", "tanh_slope")],
        *[(name, 0, 0.5) for name in ("sigmoid", *ZEROS_OF_SLOPES)],
        *[("exp_nonpositive", mask, 0) for mask in (-1e4, -1e9, np.finfo(np.float32).min)],
        ("log", 1, 0),
        ("log2", 1024, 10),
        ("softplus", 100, 100),
    ],
)
def test_landmarks_are_exact(name, x, expected, dtype):
    assert (evaluate(name, np.array([x], dtype)) == expected).all()


@both_dtypes
@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "erf", "sigmoid"])
def test_bounded_functions_never_pass_one(name, dtype):
    assert np.nanmax(abs(evaluate(name, whole_range(dtype, POINTS)))) == 1


def pairs(dtype):
    a, b = whole_range(dtype, POINTS // 4, seed=1), whole_range(dtype, POINTS // 4, seed=2)
    rng = np.random.default_rng(3)
    special = np.array(list(itertools.product(special_values(dtype), repeat=2))).T
    others = (
        rng.choice(b, len(a)),
        np.rint(rng.normal(0, 5, len(a))),
        rng.uniform(-80, 80, len(a)) / np.log(a),
    )
    return np.concatenate([a, a, a, special[0]]), np.concatenate([*others, special[1]], dtype=dtype)


@both_dtypes
def test_power_matches_numpy(dtype):
    a, b = pairs(dtype)
    results, truth = evaluate("power", a, b), np.power(a.astype(L), b.astype(L))
    condition = np.nan_to_num(abs(np.log(abs(truth))), posinf=0).clip(0, 800)
    assert (ulps(results, truth) <= 4 + condition / 4).all()
    assert (np.signbit(results) == np.signbit(truth))[:, ~np.isnan(truth)].all()


@both_dtypes
def test_small_integer_powers_are_exact(dtype):
    a, b = np.array(list(itertools.product(range(-12, 13), range(5))), dtype).T.copy()
    assert (evaluate("power", a, b) == a.astype(int) ** b.astype(int)).all()


@both_dtypes
def test_logaddexp_is_accurate_relative_to_its_terms(dtype):
    a, b = pairs(dtype)
    truth = np.logaddexp(a.astype(L), b.astype(L))
    top = np.maximum(a, b)
    # Rounding a - b changes the second term by its condition number, |a - b|.
    second = np.nan_to_num((truth - top) * (1 + abs(a.astype(L) - b)))
    assert ulps(evaluate("logaddexp", a, b), truth, np.maximum(abs(top), second)).max() <= 4


@both_dtypes
@pytest.mark.parametrize("name", ["maximum", "minimum"])
def test_extrema_match_numpy(name, dtype):
    a, b = pairs(dtype)
    np.testing.assert_array_equal(evaluate(name, a, b), [getattr(np, name)(a, b)] * 2)


def test_integers_become_float64():
    assert scalar.exp(1) == pytest.approx(np.e, rel=1e-15)
    assert scalar.power(2, -2) == 0.25
    assert isinstance(scalar.maximum(1, 2), float)


@pytest.mark.slow
def test_the_portable_vector_code_passes_too():
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    assert subprocess.run([sys.executable, "-m", "pytest", "-q", __file__], env=environment).returncode == 0
