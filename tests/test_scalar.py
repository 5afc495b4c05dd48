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
from scipy import special

from numbaops import scalar
from numbaops._compiler.value import I32
from numbaops._lang import maths
from numbaops._lang.maths.gamma import Polygamma
from numbaops._lang.tracing import formula

L = np.longdouble
PI = L("3.14159265358979323846264338327950288")
POINTS = 20_000
pytestmark = pytest.mark.skipif(np.finfo(L).nmant < 63, reason="the truth needs an extended long double")
both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def by_mpmath(function, x, where, elsewhere):
    """For the functions that NumPy and SciPy lack in long double."""

    def one(value):
        with mp.workprec(80):
            numerator, denominator = value.as_integer_ratio()
            return L(str(function(mp.mpf(numerator) / denominator)))

    result = np.array(np.broadcast_to(elsewhere, x.shape), L)
    result[where] = [one(value) for value in x[where]]
    return result


def erfc(x):
    easy = np.where(np.isnan(x), x, np.where(abs(x) < 1, 1 - 2 * x / np.sqrt(PI), 2 * (x < 0)))
    return by_mpmath(mp.erfc, x, (abs(x) > 1e-7) & (x > -7) & (x < 30), easy)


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


def refined(y, residual):
    """A step of Newton's method on ``erf(y)``, which doubles the digits of SciPy's inverse."""
    return np.where(np.isfinite(y), y - residual(y) * np.sqrt(PI) / 2 * np.exp(y * y), y)


def erfcinv(x):
    def tail(rest):  # SciPy halves its argument, which loses the last bit of a subnormal one
        y = -special.ndtri_exp(np.log(rest / 2).astype(float)).astype(L) / np.sqrt(L(2))
        return refined(y, lambda y: np.where(y < 0.5, erf(y) - (1 - rest), rest - erfc(y)))

    return np.copysign(tail(np.minimum(x, 2 - x)), 1 - x)


def erfinv(x):
    series = np.sqrt(PI) / 2 * x * np.polyval([127 / L(40320), 7 / L(480), 1 / L(12), 1], PI * x * x)
    return np.where(abs(x) < 5e-3, series, np.copysign(erfcinv(1 - abs(x)), x))


def hazard(x):
    """``φ(x) / Φ(x)``."""
    far = -x / np.polyval(np.array([-945, 105, -15, 3, -1, 1], L), x**-2)
    return by_mpmath(lambda x: mp.npdf(x) / mp.ncdf(x), x, abs(x) < 140, np.where(x > 0, 0, far))


def log_ndtr(x):
    left = -x * x / 2 - np.log(np.sqrt(2 * PI) * hazard(x))
    return np.where(x < 0, left, np.log1p(-erfc(x / np.sqrt(L(2))) / 2))


def is_regular(x):
    return np.isfinite(x) & ((x > 0) | (x != np.floor(x)))


def gammaln(x):
    return by_mpmath(lambda x: mp.loggamma(x).real, x, is_regular(x), special.gammaln(x.astype(float)))


def digamma(x):
    def reflected(x):  # mpmath would take a step for each integer up to 0
        return mp.digamma(x) if x > 0 else mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x)

    return by_mpmath(reflected, x, is_regular(x), special.digamma(x.astype(float)))


def trigamma(x):
    a = np.where(x < 0, 1 - x, x)
    bernoulli = [L(int(p)) / int(q) for p, q in map(mp.bernfrac, range(16, -1, -2))]
    y = a + 20
    positive = sum((a + k) ** -2 for k in range(20)) + np.polyval(bernoulli, y**-2) / y + y**-2 / 2
    return np.where(x < 0, (PI / sinpi(x)) ** 2 - positive, positive)


IN_NUMPY = "arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh exp exp2 expm1 floor log log10 \
    log1p log2 rint sign sin sinh sqrt tan tanh"
TRUTH = {
    **{name: getattr(np, name) for name in IN_NUMPY.split()},
    "erf": erf,
    "erfc": erfc,
    "erfinv": erfinv,
    "erfcinv": erfcinv,
    "gammaln": gammaln,
    "digamma": digamma,
    "log_ndtr": log_ndtr,
    "logit": lambda x: np.where(abs(x - 0.5) < 0.25, 2 * np.arctanh(2 * x - 1), np.log(x) - np.log1p(-x)),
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
    "erfinv_slope": lambda x: np.sqrt(PI) / 2 * np.exp(erfinv(x) ** 2),
    "erfcinv_slope": lambda x: -np.sqrt(PI) / 2 * np.exp(erfcinv(x) ** 2),
    "digamma_slope": trigamma,
    "log_ndtr_slope": hazard,
    "logit_slope": lambda x: np.where((x < 0) | (x > 1), np.nan, 1 / abs(x * (1 - x))),
    "arcsin_slope": lambda x: 1 / np.sqrt((1 - x) * (1 + x)),
    "arctan_slope": lambda x: 1 / (1 + x * x),
    "arcsinh_slope": lambda x: 1 / np.hypot(1, x),
    "arccosh_slope": lambda x: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1)),
    "exp2_slope": lambda x: np.exp2(x) * np.log(L(2)),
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
ZERO_AT_ZERO = "arcsin arcsinh arctan arctanh cbrt ceil erf erfinv expm1 floor log1p rint sin sinh sqrt \
    tan tanh"
REFLECTED = {"gammaln", "digamma"}
JUDGED_BY_MPMATH = REFLECTED | {"erf", "erfc", "gelu", "gelu_slope", "log_ndtr", "log_ndtr_slope"}
JUDGED_BY_MPMATH |= {"erfinv", "erfinv_slope", "erfcinv", "erfcinv_slope"}
BINARY = {*"arctan2 floor_divide fmod hypot logaddexp maximum minimum power remainder xlogy".split()}


def as_binary(name):
    if name in ("sinpi", "cospi"):
        return lambda a, b: maths.sincospi(a)[name == "cospi"]
    function = name if isinstance(name, Polygamma) else getattr(maths, name)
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
    if name in REFLECTED:  # the terms of the reflection formula cancel: the bound is 8 ULP of those
        floor = np.where(x < 0, 2 * np.maximum(abs(TRUTH[name](1 - x.astype(L))), 1), 0)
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
@pytest.mark.parametrize("name", ZERO_AT_ZERO.split())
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
        *[(name, 1, 0) for name in ("log", "arccos", "arccosh", "gammaln", "erfcinv")],
        ("gammaln", 2, 0),
        ("logit", 0.5, 0),
        ("cosh", 0, 1),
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


@both_dtypes
def test_powers_and_their_inverses_are_exact(dtype):
    info = np.finfo(dtype)
    n = np.arange(info.minexp - info.nmant, info.maxexp)
    assert (evaluate("exp2", n.astype(dtype)) == np.ldexp(dtype(1), n)).all()
    n = range(int(info.nmant / np.log2(5)) + 1)
    assert (evaluate("log10", np.array([float(10**k) for k in n], dtype)) == n).all()
    roots = np.arange(-255, 256, dtype=dtype) / 8
    assert (evaluate("cbrt", roots * roots * roots) == roots).all()


@both_dtypes
@pytest.mark.parametrize(("name", "zero"), [("gammaln", 1), ("gammaln", 2), ("digamma", 1.4616321449683623)])
def test_positive_zeros_keep_their_digits(name, zero, dtype):
    x = (zero + np.arange(-20, 21) * np.finfo(dtype).eps * 2).astype(dtype)
    with mp.workprec(200):
        truth = [L(str(getattr(mp, name.replace("gammaln", "loggamma"))(float(value)))) for value in x]
    assert ulps(evaluate(name, x), np.array(truth)).max() <= 4


@both_dtypes
@pytest.mark.parametrize("order", [2, 3, 8])
def test_polygamma_is_accurate_at_higher_orders(order, dtype):
    rng = np.random.default_rng(order)
    x = np.concatenate([np.exp(rng.uniform(-5, 9, 60)), rng.uniform(-6, 0, 30)]).astype(dtype)
    truth = by_mpmath(lambda x: mp.polygamma(order, x), x.astype(L), is_regular(x), np.nan)
    floor = np.where(x < 0, int(mp.factorial(order)) * 2.0 ** (order + 1), 0)  # either pole's term, midway
    assert ulps(evaluate(Polygamma(order), x), truth, floor).max() <= 4 * (order + 1)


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


@both_dtypes
@pytest.mark.parametrize("name", ["fmod", "remainder", "floor_divide"])
def test_division_with_a_remainder_matches_numpy(name, dtype):
    a, b = pairs(dtype)
    multiples = b * np.rint(np.exp(np.random.default_rng(4).uniform(0, 40, len(b)))).astype(dtype)
    a, b = np.concatenate([a, multiples, np.nextafter(multiples, 0)]), np.tile(b, 3)
    results, expected = evaluate(name, a, b), getattr(np, name)(a, b)
    np.testing.assert_array_equal(results, [expected] * 2)
    assert (np.signbit(results) == np.signbit(expected))[:, ~np.isnan(expected)].all()


@both_dtypes
@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("arctan2", np.arctan2),
        ("hypot", np.hypot),
        ("xlogy", lambda a, b: np.where((a == 0) & (b == b), 0, a * np.log(b))),
    ],
)
def test_functions_of_two_numbers_are_within_the_contract(name, function, dtype):
    a, b = pairs(dtype)
    results, truth = evaluate(name, a, b), function(a.astype(L), b.astype(L))
    assert ulps(results, truth).max() <= 4
    assert (np.signbit(results) == np.signbit(truth))[:, ~np.isnan(truth)].all()


def test_integers_become_float64():
    assert scalar.exp(1) == pytest.approx(np.e, rel=1e-15)
    assert scalar.power(2, -2) == 0.25
    assert isinstance(scalar.maximum(1, 2), float)
    assert isinstance(scalar.floor(3), float)


@pytest.mark.slow
def test_the_portable_vector_code_passes_too():
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    assert subprocess.run([sys.executable, "-m", "pytest", "-q", __file__], env=environment).returncode == 0
