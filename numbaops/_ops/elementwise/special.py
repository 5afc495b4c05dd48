"""The special functions of probability and statistics, with SciPy's names."""

from ..._lang import Number, maths
from .define import builtin, builtin_backward

__all__ = [
    "digamma",
    "digamma_backward",
    "erf",
    "erf_backward",
    "erfc",
    "erfc_backward",
    "erfinv",
    "erfinv_backward",
    "gammaln",
    "gammaln_backward",
    "log_ndtr",
    "log_ndtr_backward",
    "logit",
    "logit_backward",
]


@builtin
def erf(x: Number) -> Number:
    """The error function, ``2/√π ∫₀ˣ exp(-t²) dt``.

    Examples
    --------
    >>> erf([0.0, 10.0])
    array([0., 1.])
    """
    return maths.erf(x)


@builtin_backward(erf)
def erf_backward(grad: Number, x: Number) -> Number:
    """The gradient of `erf`: ``dx = grad * 2/√π exp(-x²)``."""
    return grad * maths.erf_slope(x)


@builtin
def erfc(x: Number) -> Number:
    """The complementary error function, ``1 - erf(x)``, accurate for large `x`.

    Examples
    --------
    >>> erfc([0.0, -10.0])
    array([1., 2.])
    """
    return maths.erfc(x)


@builtin_backward(erfc)
def erfc_backward(grad: Number, x: Number) -> Number:
    """The gradient of `erfc`: ``dx = -grad * 2/√π exp(-x²)``.

    That is the slope of `erf`, negated.
    """
    return -grad * maths.erf_slope(x)


@builtin
def erfinv(x: Number) -> Number:
    """The inverse of `erf`: ±inf at ±1, and NaN beyond.

    Examples
    --------
    >>> erfinv([0.0, erf(2.0), 1.0])
    array([ 0.,  2., inf])
    """
    return maths.erfinv(x)


@builtin_backward(erfinv)
def erfinv_backward(grad: Number, x: Number) -> Number:
    """The gradient of `erfinv`: ``dx = grad * √π/2 exp(erfinv(x)²)``.

    From ``x = erf(y)``, the slope is ``1 / erf'(y)``.
    """
    return grad * maths.erfinv_slope(x)


@builtin
def gammaln(x: Number) -> Number:
    """``log|Γ(x)|``, where ``Γ(n + 1) = n!``.

    It is inf at zero and the negative integers. As in SciPy, -inf gives -inf.

    Examples
    --------
    >>> np.exp(gammaln([1.0, 5.0]))
    array([ 1., 24.])
    """
    return maths.gammaln(x)


@builtin_backward(gammaln)
def gammaln_backward(grad: Number, x: Number) -> Number:
    """The gradient of `gammaln`: ``dx = grad * digamma(x)``.

    The slope is ``Γ'(x) / Γ(x)``, which defines `digamma`.
    """
    return grad * maths.digamma(x)


@builtin
def digamma(x: Number) -> Number:
    """``Γ'(x) / Γ(x)``, the derivative of `gammaln`.

    It is -inf at 0, inf at -0, and NaN at the negative integers.

    Examples
    --------
    >>> digamma([1.0]) / np.euler_gamma
    array([-1.])
    """
    return maths.digamma(x)


@builtin_backward(digamma)
def digamma_backward(grad: Number, x: Number) -> Number:
    """The gradient of `digamma`: ``dx = grad * Σ 1 / (x + k)²``.

    The sum is over ``k = 0, 1, ...``. It comes term by term from
    ``digamma(x) = -γ + Σ (1 / (k + 1) - 1 / (x + k))``, and is inf at the poles.
    """
    return grad * maths.digamma_slope(x)


@builtin
def log_ndtr(x: Number) -> Number:
    """``log(Φ(x))``, where Φ is the standard normal distribution function.

    It is accurate in both tails, where Φ itself would round to 0 or 1.

    Examples
    --------
    >>> log_ndtr([0.0, -100.0]).round(3)
    array([-6.930000e-01, -5.005524e+03])
    """
    return maths.log_ndtr(x)


@builtin_backward(log_ndtr)
def log_ndtr_backward(grad: Number, x: Number) -> Number:
    """The gradient of `log_ndtr`: ``dx = grad * φ(x) / Φ(x)``.

    ``φ = Φ'`` is the density. The quotient tends to ``-x`` on the left, where both of its terms underflow.
    """
    return grad * maths.log_ndtr_slope(x)


@builtin
def logit(x: Number) -> Number:
    """``log(x / (1 - x))``, the inverse of `sigmoid`. NaN outside [0, 1].

    Examples
    --------
    >>> logit([0.0, 0.5, 1.0])
    array([-inf,   0.,  inf])
    """
    return maths.logit(x)


@builtin_backward(logit)
def logit_backward(grad: Number, x: Number) -> Number:
    """The gradient of `logit`: ``dx = grad / (x (1 - x))``.

    The slope of ``log(x) - log(1 - x)`` is ``1 / x + 1 / (1 - x)``.
    """
    return grad * maths.logit_slope(x)
