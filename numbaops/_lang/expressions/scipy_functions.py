"""The ufuncs of `scipy.special` on symbols. Each is a primitive, or is written in primitives."""

import math
from collections.abc import Callable
from typing import Any

from .. import maths
from ..maths import exp, floor, gammaln, log, log1p, rint
from ..maths.gamma import BERNOULLI
from ..primitives import copysign, select

_STIRLING_FROM = 10.0  # seven terms of the series then suffice for float64


def _is_pole(x: Any) -> Any:
    return (x <= 0) & (x == floor(x))


def _minus_one_to(n: Any) -> Any:
    return select(floor(0.5 * n) == 0.5 * n, 1.0, -1.0)


def _sign_between_poles(x: Any) -> Any:
    return select(x < 0, _minus_one_to(floor(x)), 1.0)


def _gammasgn(x: Any) -> Any:
    is_undefined = _is_pole(x) | (x != x)
    return select(x == 0, copysign(1.0, x), select(is_undefined, math.nan, _sign_between_poles(x)))


def _rgamma(x: Any) -> Any:
    """On the left this is ``sin(πx) Γ(1 - x) / π``, which has a slope at the poles of Γ."""
    is_left, nearest = x < 0.5, rint(x)
    logarithm = gammaln(select(is_left, 1 - x, x))
    sine = _minus_one_to(nearest) * maths.sin(math.pi * (x - nearest)) * (1 / math.pi)
    root = exp(0.5 * logarithm)  # Γ(1 - x) overflows before the product does
    left = select(_is_pole(x) & (root == math.inf) | (x == -math.inf), 0.0, sine * root * root)
    return select(is_left, left, exp(-logarithm))


def _stirling_rest(x: Any) -> Any:
    """``gammaln(x) - (x - 1/2) log(x) + x - log(2π) / 2``."""
    inverse, total = 1 / x, 0.0
    for j in range(7, 0, -1):
        total = total * (inverse * inverse) + float(BERNOULLI[j - 1] / (2 * j * (2 * j - 1)))
    return total * inverse


def _log_and_sign_of_beta(a: Any, b: Any) -> tuple[Any, Any]:
    low, high = select(a < b, a, b), select(a < b, b, a)
    # Where a pole of Γ(a + b) cancels that of Γ(a), B(a, b) = (-1)^b B(1 - a - b, b).
    cancels = _is_pole(low) & (high > 0) & _is_pole(a + b) & (high == floor(high)) & (low > -(2.0**31))
    sign = select(cancels, _minus_one_to(high), 1.0)
    a = select(cancels, 1 - low - high, low)
    low, high, total = select(a < high, a, high), select(a < high, high, a), a + high
    # gammaln(high) - gammaln(total) would cancel for large arguments, so the series are subtracted by hand.
    leading = select(high == math.inf, 0.0, low - (high - 0.5) * log1p(low / high))
    by_series = leading - low * log(total) + (_stirling_rest(high) - _stirling_rest(total))
    is_large = (high > _STIRLING_FROM) & (total > _STIRLING_FROM)
    y = gammaln(low) + select(is_large, by_series, gammaln(high) - gammaln(total))
    sign *= _sign_between_poles(low) * _sign_between_poles(high) * _sign_between_poles(total)
    is_infinite = _is_pole(low) | _is_pole(high)
    return select(is_infinite, math.inf, y), select(is_infinite, 1.0, sign)


def _beta(a: Any, b: Any) -> Any:
    logarithm, sign = _log_and_sign_of_beta(a, b)
    return sign * exp(logarithm)


def _xlog1py(a: Any, b: Any) -> Any:
    return select((a == 0) & ((b <= -1) | (b == math.inf)), 0.0, a * log1p(b))


def _rel_entr(a: Any, b: Any) -> Any:
    """``a log(a / b)``, where the quotient may be near 1, or out of range."""
    ratio = a / b
    far = select((ratio > 1e-30) & (ratio < 1e30), log(ratio), log(a) - log(b))
    y = a * select((ratio > 0.5) & (ratio < 2), log1p((a - b) / b), far)
    is_outside = ((a < 0) | (b < 0)) & (a == a) & (b == b)
    return select(is_outside, math.inf, select((a == 0) & (b == b), 0.0, y))


UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: getattr(maths, name) for name in "erf erfc erfinv erfcinv gammaln log_ndtr logit xlogy".split()},
    "expit": maths.sigmoid,
    "log_expit": maths.log_sigmoid,
    "psi": maths.digamma,
    "exp10": lambda x: maths.power(10.0, x),
    "ndtr": lambda x: 0.5 * maths.erfc(x * -math.sqrt(0.5)),
    "ndtri": lambda p: maths.erfcinv(2 * p) * -math.sqrt(2),
    "gamma": lambda x: _gammasgn(x) * exp(gammaln(x)),
    "gammasgn": _gammasgn,
    "rgamma": _rgamma,
    "beta": _beta,
    "betaln": lambda a, b: _log_and_sign_of_beta(a, b)[0],
    "xlog1py": _xlog1py,
    "entr": lambda x: select(x < 0, -math.inf, -maths.xlogy(x, x)),
    "rel_entr": _rel_entr,
}
"""By the ufunc's name, which for `digamma` is ``psi``. Each takes symbols."""
