"""Derive the polynomials of `numbaops.scalar`, and write them to ``_lang/maths/coefficients.py``.

Each fit is near-minimax. Lawson's iteration reweights a least-squares fit until its error
equioscillates; a denominator is made linear by dividing by the previous one. The coefficients are
then rounded one at a time, so that those still free absorb each rounding. The degree is the least
that meets the fit's budget. Run ``python tools/fit_coefficients.py``.
"""

import decimal
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

OUTPUT = Path(__file__).parents[1] / "numbaops" / "_lang" / "maths" / "coefficients.py"
POINTS = 160
ITERATIONS = 25
mp.mp.dps = decimal.getcontext().prec = 90


class Fit(NamedTuple):
    """An approximation of `function` on an interval. Pairs are for float32 and float64."""

    name: str
    meaning: str
    function: Callable[[Any], Any]
    weight: Callable[[Any], Any]  # turns an error of the fit into a relative error of the result
    low: float
    high: tuple[float, float]
    budget: tuple[float | None, float | None]  # in units of roundoff; None where it is not used
    rational: tuple[bool, bool] = (False, False)
    surplus: int = 0  # extra coefficients for the numerator of a ratio that grows without bound


def erfcx(a: Any) -> Any:
    return mp.erfc(a) * mp.exp(a * a)


def atanh_tail(z: Any) -> Any:
    return (2 * mp.atanh(mp.sqrt(z) / 2) / mp.sqrt(z) - 1) / z


def of_root(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda z: function(mp.sqrt(z))


def erfinv_ratio(w: Any) -> Any:
    """``erfinv(x) / x`` where ``w = -log(1 - x²)``."""
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def erfinv_tail(s: Any) -> Any:
    """``erfcinv(exp(-s²)) - s``."""
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) + s * s, s) - s


def gammaln_ratio(u: Any) -> Any:
    return mp.loggamma(1 + u) / (u * (u - 1))


def stirling_rest(x: Any) -> Any:
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


def of_inverse_root(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda z: function(1 / mp.sqrt(z))


DIGAMMA_ZERO = mp.findroot(mp.digamma, 1.5)
HALF_LN2 = 0.3467  # with room for a quotient that was rounded the other way
# fmt: off
FITS = [
    Fit("EXP", "exp(r) = 1 + r P(r)", lambda r: mp.expm1(r) / r, lambda r: r / mp.exp(r),
        -HALF_LN2, (HALF_LN2, HALF_LN2), (1.7, 1)),
    Fit("EXPM1", "expm1(r) = r + r² P(r)", lambda r: (mp.expm1(r) - r) / r**2, lambda r: r * r / mp.expm1(r),
        -HALF_LN2, (HALF_LN2, HALF_LN2), (0.4, 0.4)),
    Fit("HALF_EXP2", "2^f / 2 = 1/2 + f P(f)", lambda f: (2**f - 1) / (2 * f), lambda f: 2 * f / 2**f,
        -0.5, (0.5, 0.5), (1.7, 1)),
    Fit("COTH", "r coth(r/2) = 2 + z P(z), z = r²", of_root(lambda r: (r * mp.coth(r / 2) - 2) / r**2),
        of_root(lambda r: r**3 / 2), 0, (HALF_LN2**2, HALF_LN2**2), (0.3, 0.3)),
    Fit("TANH", "tanh(r) = r + r z P(z), z = r²", of_root(lambda r: (mp.tanh(r) - r) / r**3), lambda z: z,
        0, (HALF_LN2**2 / 4, HALF_LN2**2 / 4), (1.1, 1)),
    Fit("LOG", "log(1 + f) = f + f² P(f)", lambda f: (mp.log1p(f) - f) / f**2, lambda f: f * f / mp.log1p(f),
        -0.25, (0.5, 0.5), (0.8, None)),
    Fit("LOG_UNIT", "log(1 + t) = t + t² P(t)", lambda t: (mp.log1p(t) - t) / t**2,
        lambda t: t * t / mp.log1p(t), 0, (1, 1), (0.8, None)),
    Fit("ATANH", "2 atanh(u/2) = u + u z P(z), z = u²", atanh_tail, lambda z: z,
        0, (0.1601, 0.1601), (0.05, 0.05)),
    Fit("ATANH_UNIT", "the same, up to u = 2/3", atanh_tail, lambda z: z, 0, (0.4445, 0.4445), (None, 0.5)),
    Fit("SIN", "sin(r) = r + r z P(z), z = r²", of_root(lambda r: (mp.sin(r) - r) / r**3),
        of_root(lambda r: r**3 / mp.sin(r)), 0, (2.49, 2.49), (0.5, 0.5)),
    Fit("SINPI", "sin(πr) = r P(z), z = r²", of_root(lambda r: mp.sinpi(r) / r),
        of_root(lambda r: r / mp.sinpi(r)), 0, (1 / 16, 1 / 16), (1, 1)),
    Fit("COSPI", "cos(πr) = 1 + z P(z), z = r²", of_root(lambda r: (mp.cospi(r) - 1) / r**2),
        of_root(lambda r: r * r / mp.cospi(r)), 0, (1 / 16, 1 / 16), (1, 1)),
    Fit("ERF", "-log(erfc(a)) = a + a R(a)", lambda a: -mp.log(mp.erfc(a)) / a - 1,
        lambda a: a * mp.erfc(a) / mp.erf(a), 0, (4, 6), (0.8, 0.5), (False, True)),
    Fit("ERFC", "exp(-a²) / erfc(a) = 1 + a (√π - R(a))", lambda a: mp.sqrt(mp.pi) - (1 / erfcx(a) - 1) / a,
        lambda a: a * erfcx(a), 0, (10.5, 28), (0.3, 0.3), (True, True)),
    Fit("NORMAL_TAIL", "log2(2 Φ(-a)) = a R(a)", lambda a: mp.log(2 * mp.ncdf(-a), 2) / a,
        lambda a: a * mp.ln2 / (1 + 2 * a * a), 0, (14.5, 39), (0.9, 0.8), (True, True), surplus=2),
    Fit("MILLS", "Φ(-a) exp(a²/2) = 1/2 + a R(a)", lambda a: (erfcx(a / mp.sqrt(2)) - 1) / (2 * a),
        lambda a: a / max(0.5, 0.4 * a - 0.2), 0, (15, 39), (1.5, 1.5), (True, True)),
    Fit("TAN", "tan(r) = r + r z P(z), z = r²", of_root(lambda r: (mp.tan(r) - r) / r**3),
        of_root(lambda r: r**3 / mp.tan(r)), 0, (0.625, 0.625), (0.5, 0.5)),
    Fit("ARCSIN", "arcsin(s) = s + s z P(z), z = s²", of_root(lambda s: (mp.asin(s) - s) / s**3),
        lambda z: 2 * z, 0, (0.25, 0.25), (0.5, 0.5)),
    Fit("ARCTAN", "arctan(t) = t + t z P(z), z = t²", of_root(lambda t: (mp.atan(t) - t) / t**3),
        of_root(lambda t: t**3 / mp.atan(t)), 0, (1, 1), (0.5, 0.5)),
    Fit("SINH", "sinh(r) = r + r z P(z), z = r²", of_root(lambda r: (mp.sinh(r) - r) / r**3), lambda z: z,
        0, (HALF_LN2**2, HALF_LN2**2), (0.5, 0.5)),
    Fit("COSH", "cosh(r) = 1 + z P(z), z = r²", of_root(lambda r: (mp.cosh(r) - 1) / r**2), lambda z: 2 * z,
        0, (HALF_LN2**2, HALF_LN2**2), (0.5, 0.5)),
    Fit("CBRT", "cbrt(1 + f) = 1 + f P(f), to half the digits", lambda f: (mp.cbrt(1 + f) - 1) / f,
        lambda f: f / mp.cbrt(1 + f), -0.25, (0.5, 0.5), (2**9, 2**23)),
    Fit("ERFINV", "erfinv(x) = x + x P(w - 5/2), w = -log(1 - x²)", lambda t: erfinv_ratio(t + 2.5) - 1,
        lambda t: 1 / erfinv_ratio(t + 2.5), -2.5, (2.5, 2.5), (0.6, 0.6)),
    Fit("ERFINV_TAIL", "erfcinv(exp(-s²)) = s + R(s)", erfinv_tail, lambda s: 1 / s,
        2.38, (10.2, 27.3), (0.4, 0.4), (True, True)),
    Fit("INVERSE_MILLS", "exp(-a²/2) / Φ(-a) = 2 + a (5/2 + R(a))",
        lambda a: (2 / erfcx(a / mp.sqrt(2)) - 2) / a - 2.5, lambda a: a * erfcx(a / mp.sqrt(2)) / 2,
        0, (14.5, 39), (0.3, 0.3), (True, True)),
    Fit("GAMMALN", "gammaln(1 + u) = u (u - 1) (1/2 + R(u + 1/2))", lambda v: gammaln_ratio(v - 0.5) - 0.5,
        lambda v: 1 / gammaln_ratio(v - 0.5), 0, (2.5, 2.5), (0.4, 0.4), (True, True)),
    Fit("STIRLING", "gammaln(x) = (x - 1/2) log(x) - x + log(2π)/2 + P(z) / x, z = 1/x²",
        of_inverse_root(lambda x: x * stirling_rest(x)), of_inverse_root(lambda x: 1 / (x * mp.loggamma(x))),
        0, (1 / 9, 1 / 9), (0.3, 0.3)),
    Fit("DIGAMMA", "digamma(x₀ + d) = d (7/8 + R(d)), where x₀ is its positive zero",
        lambda d: mp.digamma(DIGAMMA_ZERO + d) / d - 0.875, lambda d: d / mp.digamma(DIGAMMA_ZERO + d),
        -0.462, (1.539, 1.539), (0.4, 0.4), (True, True)),
    Fit("DIGAMMA_TAIL", "digamma(x) = log(x) - 1/(2x) + z P(z), z = 1/x²",
        of_inverse_root(lambda x: x * x * (mp.digamma(x) - mp.log(x) + 0.5 / x)),
        of_inverse_root(lambda x: 1 / (x * x * mp.digamma(x))), 0, (1 / 9, 1 / 9), (0.3, 0.3)),
    Fit("COTPI", "π cot(πr) = 1/r + r P(z), z = r²",
        of_root(lambda r: (mp.pi * mp.cot(mp.pi * r) - 1 / r) / r), of_root(lambda r: r * min(1, 3 * r)),
        0, (0.25, 0.25), (0.5, 0.5)),
]
# fmt: on


def solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Gauss-Jordan elimination on decimals. The matrix is positive definite, so needs no pivots."""
    rows = np.column_stack([matrix, right])
    for i in range(len(rows)):
        pivot = rows[i] / rows[i, i]
        rows = rows - np.outer(rows[:, i], pivot)
        rows[i] = pivot
    return rows[:, -1]


def sample(fit: Fit, high: float) -> list[np.ndarray]:
    """The abscissae, values and weights at Chebyshev nodes, as decimals."""
    nodes = [
        fit.low + (high - fit.low) * mp.sinpi(mp.mpf(i + 0.5) / (2 * POINTS)) ** 2 for i in range(POINTS)
    ]
    columns = nodes, map(fit.function, nodes), (abs(fit.weight(x)) for x in nodes)
    return [np.array([Decimal(str(value)) for value in column]) for column in columns]


def approximate(samples: list[np.ndarray], above: int, below: int, dtype: Any) -> tuple[np.ndarray, float]:
    """`above` coefficients of the numerator, `below` of the denominator after its 1, and the error."""
    x, y, weight = samples
    powers = np.column_stack([x**k for k in range(max(above, below + 1))])
    basis = np.column_stack([powers[:, :above], -y[:, None] * powers[:, 1 : below + 1]])
    emphasis = denominator = np.full(POINTS, Decimal(1))
    for _ in range(ITERATIONS):
        weighted = basis.T * (emphasis * (weight / denominator) ** 2)
        matrix, right = weighted @ basis, weighted @ y
        terms = solve(matrix, right)
        denominator = 1 + powers[:, 1 : below + 1] @ terms[above:]
        emphasis = emphasis * abs((basis @ terms - y) * weight / denominator)
        emphasis /= emphasis.sum()
    order = np.argsort([*range(above), *range(1, below + 1)], kind="stable")
    for done, index in enumerate(order, 1):
        terms[index] = Decimal(float(dtype(float(terms[index]))))
        fixed, free = order[:done], order[done:]
        terms[free] = solve(
            matrix[np.ix_(free, free)], right[free] - matrix[np.ix_(free, fixed)] @ terms[fixed]
        )
    denominator = 1 + powers[:, 1 : below + 1] @ terms[above:]
    error = max(abs((basis @ terms - y) * weight / denominator)) if min(denominator) > 0 else np.inf
    return terms, float(error) / float(np.finfo(dtype).epsneg)


def table(fit: Fit, index: int, dtype: Any) -> list[str]:
    """The source lines of the shortest approximation that meets the budget."""
    budget = fit.budget[index]
    if budget is None:
        return []
    samples = sample(fit, fit.high[index])
    for count in range(2, 32):
        below = (count - fit.surplus) // 2 if fit.rational[index] else 0
        terms, error = approximate(samples, count - below, below, dtype)
        if error <= budget:
            print(f"{fit.name} {dtype.__name__}: {count} coefficients, error {error:.2f}")
            parts = [terms[: count - below]] + [[1, *terms[count - below :]]] * bool(below)
            lines = [f"    {np.finfo(dtype).bits}: (  # error {error:.2f}"]
            for part in parts:
                lines += ["        (", *(f"            {dtype(float(c))!s}," for c in part), "        ),"]
            return [*lines, "    ),"]
    raise ArithmeticError(f"{fit.name} cannot meet its budget in {dtype.__name__}")


HEADER = '''"""Near-minimax coefficients, written by ``tools/fit_coefficients.py``. Do not edit.

A table maps a float's width to a numerator and, for a ratio R, a denominator, lowest power first.
Errors are relative to the final result, in units of roundoff (2⁻²⁴ or 2⁻⁵³).
"""

Table = dict[int, tuple[tuple[float, ...], ...]]'''


def main() -> None:
    lines = [HEADER]
    for fit in FITS:
        tables = table(fit, 0, np.float32) + table(fit, 1, np.float64)
        lines += ["", f"# {fit.meaning}", f"{fit.name}: Table = {{", *tables, "}"]
    OUTPUT.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
